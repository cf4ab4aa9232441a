"""The control socket: captures, plain clients, strangers and rude clients."""

import base64
import contextlib
import os
import pty
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from acts import LEFT, assert_named, parse_burns, perf_samples
from daemons import ALWAYS, Daemon
from harness import SOURCE, TACHO, needs_root, perf_sample_count, run, tacho, tacho_json, wait_for

pytestmark = needs_root

GROUP, MEMBER, STRANGER = 61234, 61235, 61236
INTERFACE = (SOURCE / "daemon" / "control" / "io.tacho.control.varlink").read_text()
CHEAP = ["Stacks=none", "Frequency=99"]


@pytest.fixture(scope="module")
def daemon():
    daemon = Daemon(f"AllowGroup={GROUP}\nLabels=site=north role=db\n{ALWAYS}")
    try:
        yield daemon.start()
    finally:
        daemon.remove()


def start_capture(daemon, spawn, path, *arguments, **options):
    running = daemon.status()["captures"]
    client = spawn(TACHO, "capture", "--socket", daemon.socket, "-d", "1h", "-o", path, *arguments,
                   **options)
    wait_for(lambda: daemon.status()["captures"] > running, "the capture to begin")
    return client


def wait_until_idle(daemon):
    wait_for(lambda: not any(daemon.status()[kind] for kind in ("captures", "dumps")), "a rest")


def declared(name):
    """The members of a type, or of a method's reply."""
    body = re.search(rf"(?:type {name} |method {name}\([^)]*\) -> )\(([^)]*)\)", INTERFACE)[1]
    return set(re.findall(r"(\w+):", body))


def file_in(replies):
    return b"".join(base64.b64decode(reply["parameters"].get("data", "")) for reply in replies)


def test_captures_run_side_by_side_and_ctrl_c_keeps_the_file(daemon, spawn, tmp_path):
    ours, terminal = pty.openpty()
    files = [tmp_path / "a", tmp_path / "b"]
    clients = [start_capture(daemon, spawn, files[0], "--label", "role=web", stderr=terminal),
               start_capture(daemon, spawn, files[1], "-z", "-F", "499")]
    burns = parse_burns(run(LEFT, "burn", 100).stdout)

    for client, file in zip(clients, files):
        client.send_signal(signal.SIGINT)
        assert client.wait(60) == 0
        assert_named(perf_samples(file), burns)
    assert sorted(tmp_path.iterdir()) == files
    assert tacho_json("info", files[0])["labels"] == {"role": "web", "site": "north"}
    assert b"capturing: 0 of 3600 s" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(terminal)


def test_capture_to_standard_output(daemon, path):
    path.write_bytes(daemon.tacho("capture", "-d", "50ms", "-o", "-", text=False).stdout)
    assert perf_sample_count(path) == tacho_json("info", path)["samples"]


@pytest.mark.parametrize("arguments, status, words", [
    (["-e", "cpu-clok"], 1, "cpu-clok"),
    (["-p", "4194303"], 1, "no process 4194303"),
    (["-p", ""], 2, "the value is empty"),
    (["-F", "1000000"], 2, "from 1 to 100000"),
    (["-d", "2d"], 1, "at most 1d"),
    (["--metric-tables", "/tmp"], 1, "opens no folder that a client names"),
    (["--socket", "nowhere"], 1, "cannot reach the daemon at nowhere"),
])
def test_refused_capture_leaves_the_old_file(daemon, path, arguments, status, words):
    path.write_text("old")
    refused = daemon.tacho("capture", "-d", "1s", "-o", path, *arguments, status=status,
                           cwd=path.parent)
    assert words in refused.stderr and refused.stderr.count("\n") == 1
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_capture_outlives_its_daemon(daemons, spawn, path, end):
    daemon = daemons("").start()
    client = start_capture(daemon, spawn, path, "--stacks", "none", stderr=-1, text=True)
    run(LEFT, "burn", 50)
    [journal] = path.parent.glob("*.journal")
    wait_for(lambda: tacho_json("info", journal)["samples"], "samples to reach the journal")

    end(daemon)
    assert client.wait(60) == 1 and str(journal) in client.stderr.read()
    tacho("export", "--format", "perf", "-o", path, journal)
    assert perf_sample_count(path) > 0


def test_plain_client_fetches_files(daemon, path):
    with daemon.connect() as connection:
        connection.send("Capture", more=True, duration="1h", settings=["Frequency=5000"])
        progress = connection.receive()["parameters"]["progress"]
        run(LEFT, "burn", 200)
        daemon.call("StopCapture", id=progress["id"])
        captured = connection.replies()

        # As `echo ... | socat` does.
        connection.send("Dump", more=True, since="1h")
        connection.socket.shutdown(socket.SHUT_WR)
        dumped = connection.replies()

    assert set(progress) == declared("Progress") and len(captured) > 2
    for method, replies in (("Capture", captured), ("Dump", dumped)):
        last = replies[-1]["parameters"]
        assert path.write_bytes(file_in(replies)) == last["size"]
        assert perf_sample_count(path) == last["samples"] > 0
        assert set(last) <= declared(method)
    assert set(dumped[-1]["parameters"]["gaps"][0]) == declared("Gap")


def test_replies_are_as_the_interface_says(daemon):
    status, incident = daemon.status(), daemon.call("Trigger", after="0", wait=True)
    for name, value in (("Status", status), ("Cost", status["cost"]), ("Store", status["store"]),
                        ("Recording", status["recordings"][0]), ("Reload", daemon.call("Reload")),
                        ("TriggerStatus", status["triggers"][0]), ("Trigger", incident),
                        ("Window", daemon.call("List", recording="incidents")["windows"][0])):
        assert set(value) == declared(name)


def test_client_that_we_did_not_write(daemon, tmp_path):
    library = Path("/usr/share/gocode")
    if not shutil.which("go") or not (library / "src/github.com/varlink/go").exists():
        pytest.skip("needs golang-go and golang-github-varlink-go-dev")

    environment = {**os.environ, "GO111MODULE": "off", "GOPATH": str(library), "CGO_ENABLED": "0"}
    printed = run("go", "run", SOURCE / "tests/e2e/varlink-client.go", daemon.socket,
                  tmp_path / "file", env=environment).stdout.splitlines()

    methods = re.findall(r"^method (\w+)", INTERFACE, re.M)
    assert printed[:2] == ["org.varlink.service GetInfo GetInterfaceDescription",
                           " ".join(["io.tacho.control", *methods])]
    assert int(printed[2]) == perf_sample_count(tmp_path / "file")


def test_only_root_and_the_group_get_in(daemon):
    # The build folder may be closed to other users.
    program = shutil.copy(TACHO, daemon.folder)

    def status(*identity):
        return run("setpriv", *identity, program, "status", "--socket", daemon.socket, status=None)

    assert status(f"--reuid={MEMBER}", f"--regid={GROUP}", "--clear-groups").returncode == 0
    groups = ",".join(str(gid) for gid in range(GROUP - 500, GROUP + 1))
    assert status(f"--reuid={MEMBER}", f"--regid={MEMBER}", f"--groups={groups}").returncode == 0

    assert daemon.socket.stat().st_mode & 0o777 == 0o660
    for mode in (0o666, 0o660):
        daemon.socket.chmod(mode)
        refused = status(f"--reuid={STRANGER}", f"--regid={STRANGER}", f"--groups={MEMBER}")
        assert refused.returncode == 1 and "AllowGroup=" in refused.stderr and not refused.stdout


@pytest.mark.parametrize("method, parameters, error", [
    ("Nothing", {}, "MethodNotFound"),
    ("org.example.Status", {}, "InterfaceNotFound"),
    ("Status", {"extra": 1}, "InvalidParameter"),
    ("Capture", {}, "InvalidParameter"),
    ("Capture", {"duration": "1s", "settings": [1]}, "InvalidParameter"),
    ("Capture", {"duration": "1s"}, "InvalidRequest"),
    ("Dump", {"more": True, "since": "1s", "until": "2s"}, "InvalidRequest"),
    ("Dump", {"more": True, "since": "1s", "recording": "../always"}, "NoSuchRecording"),
    ("Dump", {"more": True, "since": "1h", "boot_id": "none"}, "NoData"),
    ("Pause", {"recordings": ["always", "other"]}, "NoSuchRecording"),
])
def test_wrong_call_gets_an_error_and_changes_nothing(daemon, method, parameters, error):
    with daemon.connect() as connection:
        assert connection.call(method, **parameters)["error"].endswith(f".{error}")
        assert connection.call("Status")["parameters"]["recordings"][0]["state"] == "recording"


def test_oneway_calls_outlast_their_client(daemons):
    daemon = daemons().start()
    with daemon.connect() as connection:
        connection.socket.sendall(
            b'{"method": "io.tacho.control.Trigger", "oneway": true}\0' * 2 +
            b'{"method": "io.tacho.control.Pause", "oneway": true}\0')
    daemon.wait_for_state("paused")
    assert daemon.status()["triggers"][0]["incidents"] == 2

    with daemon.connect() as connection:
        connection.socket.sendall(b'{"method": "io.tacho.control.List", "oneway": true}\0')
        assert "healthy" in connection.call("Status")["parameters"]


def test_long_listing_needs_several_replies(daemons):
    daemon = daemons(ALWAYS + "Enabled=no\nKeepFor=infinity\n")
    (daemon.store / "always").mkdir(parents=True)
    (daemon.store / "empty").touch()
    for i in range(20_001):
        name = f"always/20200101T0000{i // 1000:02}.{i % 1000:03}Z.perf.data"
        os.link(daemon.store / "empty", daemon.store / name)

    with daemon.start().connect() as connection:
        assert "20001 windows are too many" in str(connection.call("List"))
    assert len(daemon.json("list")["windows"]) == 20_001


def test_only_an_empty_regular_file_may_be_attached(daemon, path):
    path.write_text("precious")
    for fd in (*os.pipe(), os.open(path, os.O_RDWR)):
        with daemon.connect() as connection:
            assert "must be regular" in str(connection.call("Dump", fds=[fd], since="1h"))
            reply = connection.call("Capture", fds=[fd], duration="1h", settings=CHEAP)
            assert "must be regular" in reply["parameters"]["message"]
        os.close(fd)
    assert path.read_text() == "precious"


def test_a_descriptor_stays_with_its_call_in_a_pipeline(daemon, tmp_path):
    with (daemon.connect() as connection, open(tmp_path / "plain", "w+b") as plain,
          open(tmp_path / "packed", "w+b") as packed):
        connection.send("Capture", more=True, duration="200ms", settings=CHEAP)
        connection.pending = connection.socket.recv(1)
        connection.send("Dump", more=True, since="1h")
        connection.send("Dump", fds=[plain.fileno()], since="1h")
        connection.send("Status")
        connection.send("Dump", fds=[packed.fileno()], since="1h", compress=True)
        replies = [connection.replies() for _ in range(5)]
    assert "data" in replies[1][0]["parameters"]
    assert (tmp_path / "plain").stat().st_size == replies[2][0]["parameters"]["size"]
    assert (tmp_path / "packed").stat().st_size == replies[4][0]["parameters"]["size"]


@pytest.mark.parametrize("first", ["Status", "List"])
def test_a_oneway_call_outlasts_one_whose_reply_nobody_reads(daemons, first):
    daemon = daemons().start()
    with daemon.connect() as connection:
        connection.send(first)
        connection.socket.sendall(b'{"method": "io.tacho.control.Pause", "oneway": true}\0')
    daemon.wait_for_state("paused")


def test_an_empty_choice_is_not_everything(daemon, path):
    assert daemon.call("Pause", recordings=[]) == {"recordings": []}
    assert daemon.recording()["state"] == "recording"
    assert daemon.call("List", since="2100-01-01") == {"windows": []}
    assert "did not run" in daemon.tacho("capture", "--unit", "no-such", "-d", "20ms", "-o",
                                         path).stderr


def test_rude_clients_cost_nothing_lasting(daemons, spawn, path):
    daemon = daemons(ALWAYS + "Frequency=10000\nStacks=none\nWindow=1h\n").start()
    run(LEFT, "burn", 500)
    daemon.tacho("dump", "--since", "1h", "-o", path)
    daemon.tacho("pause")

    def sockets_and_files():
        targets = []
        for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(fd))
        return sum(bool(re.search("^socket:|deleted|journal", target)) for target in targets)

    before = sockets_and_files()
    for rubbish in (b"\xff\xfe\0", b"[]\0", b"{}\0", b"\0", b"[" * 100_000 + b"\0", b"x" * 300_000):
        with daemon.connect() as connection:
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.socket.sendall(rubbish)
            assert connection.receive() is None

    with contextlib.ExitStack() as stack:
        def connect():
            return stack.enter_context(daemon.connect())

        flood = connect().socket
        flood.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                flood.send(b'{"method": "io.tacho.control.Status"}\0' * 1000)

        for _ in range(4):
            connect().send("Dump", more=True, since="1h")
        for _ in range(8):
            connect().send("Capture", more=True, duration="1h", settings=CHEAP)
        wait_for(lambda: daemon.status()["captures"] == 8, "the captures to begin")
        refused = daemon.tacho("capture", "-d", "1", "-o", path, status=1)
        assert "under way already" in refused.stderr

        for _ in range(100):
            connect().socket.sendall(b'{"method":')
        assert daemon.status()["dumps"] == 4
        daemon.tacho("resume")
        daemon.tacho("pause")
    wait_until_idle(daemon)

    start_capture(daemon, spawn, path, "--stacks", "none").kill()
    wait_until_idle(daemon)
    wait_for(lambda: sockets_and_files() <= before, "descriptors to be closed")


def test_stalled_dump_blocks_neither_windows_nor_captures_nor_the_end(daemons, path):
    daemon = daemons(ALWAYS + "Frequency=10000\n").start()
    run(LEFT, "burn", 500)
    with daemon.connect() as stalled:
        stalled.send("Dump", more=True, since="1h")
        assert "data" in stalled.receive()["parameters"]

        daemon.wait_for_windows(1)
        daemon.tacho("capture", "-d", "50ms", "-o", path)
        assert daemon.status()["dumps"] == 1
        daemon.stop()


def test_a_group_that_does_not_exist_shows_in_the_status(daemons):
    daemon = daemons("AllowGroup=no-such-group\n").start()
    assert "there is no group 'no-such-group'" in daemon.tacho("status").stdout
    daemon.configure("AllowGroup=0\n")
    daemon.tacho("reload")
    assert daemon.status()["warnings"] == []
