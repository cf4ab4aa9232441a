"""The daemon's everyday life: settings, windows, schedule, reload, and what it tells systemd."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from acts import LEFT, assert_named, parse_burns, perf_samples
from compose import folded
from daemons import ALWAYS, seconds
from harness import SOURCE, needs_root, perf_sample_count, run, tacho, tacho_json, wait_for

pytestmark = needs_root

TOUCH_PAGES = """
import mmap, sys, time
print(flush=True)
sys.stdin.readline()
for _ in range(400):
    mmap.mmap(-1, 5 * mmap.PAGESIZE).write(bytes(5 * mmap.PAGESIZE))
    time.sleep(0.001)
print(flush=True)
sys.stdin.readline()
"""


def page_faults(pid):
    """The kernel's own count, once the process has gone to sleep."""
    def fields():
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().split()

    wait_for(lambda: fields()[2] == "S", "the workload to wait")
    return int(fields()[9]) + int(fields()[11])


def test_shipped_settings_are_valid():
    checked = tacho_json("daemon", "--check", "--config", SOURCE / "config" / "tacho.conf")
    assert checked["recordings"] == ["always"]


def test_drop_ins_apply_in_order_and_errors_name_their_place(daemons):
    daemon = daemons(ALWAYS + "[Recording other]\n")
    drop_ins = daemon.folder / "tacho.conf.d"
    drop_ins.mkdir()
    (drop_ins / "20-b.conf").write_text("[Recording always]\nEnabled=no\n")
    (drop_ins / "10-a.conf").write_text("[Recording always]\nEnabled=yes\n")
    (drop_ins / "30-c.conf.bak").write_text("rubbish")
    check = ("daemon", "--check", "--config", daemon.config)
    assert tacho_json(*check)["recordings"] == ["other"]

    (drop_ins / "40-d.conf").write_text("\n[Recording other]\nFrequncy=9\n")
    assert tacho(*check, status=1).stderr == (
        f"tacho: {drop_ins}/40-d.conf:3: unknown setting 'Frequncy'; did you mean 'Frequency'?\n")

    (drop_ins / "40-d.conf").write_text(f"[Recording other]\nWindow={'x' * 100_000}\n")
    assert tacho(*check, status=1).stderr.endswith("write it like 500ms, 1.5s or 1h 30min\n")

    (drop_ins / "40-d.conf").write_text("[Recording other]\nEvent=cpu-clok\n")
    assert "40-d.conf:1: [Recording other]" in tacho(*check, status=1).stderr


def test_no_sample_is_lost_or_doubled_by_a_cut_or_by_sigterm(daemons, spawn, path):
    child = spawn(sys.executable, "-c", TOUCH_PAGES, stdin=-1, stdout=-1, bufsize=0)
    child.stdout.readline()
    before = page_faults(child.pid)

    faults = f"Event=page-faults\nPeriod=1\nStacks=none\nPID={child.pid}\n"
    daemon = daemons(f"[Recording always]\n{faults}Window=100ms\n[Recording long]\n{faults}")
    daemon.start()
    child.stdin.write(b"\n")
    child.stdout.readline()
    expected = page_faults(child.pid) - before
    dumped = daemon.json("dump", "--since", "1h", "-o", path)
    daemon.stop()

    assert expected >= 2000 and len(daemon.windows()) >= 4
    assert sum(tacho_json("info", window)["samples"] for window in daemon.windows()) == expected
    assert [perf_sample_count(window) for window in daemon.windows("long")] == [expected]
    assert dumped["samples"] == perf_sample_count(path) == expected
    assert not list(daemon.store.glob("*/*.journal"))


def test_dump_holds_exactly_its_span_and_consumes_nothing(daemons, path):
    daemon = daemons(ALWAYS.replace("199", "997")).start()
    run(LEFT, "burn", 100)
    since, earliest = time.time(), time.monotonic()
    burns = parse_burns(run(LEFT, "burn", 150, "rename", "later", "burn", 150).stdout)
    latest, until = time.monotonic(), time.time()
    run(LEFT, "burn", 100)
    before = daemon.wait_for_windows(1)

    dumped = daemon.json("dump", "--since", f"@{since}", "--until", f"@{until}", "-o", path)
    samples = perf_samples(path)
    assert_named(samples, burns)
    assert earliest - 0.05 < samples[0].time and samples[-1].time < latest + 0.05
    assert (dumped["samples"], dumped["gaps"]) == (len(samples), [])
    assert seconds(dumped["start"]) == pytest.approx(since, abs=0.002)
    assert seconds(dumped["end"]) == pytest.approx(until, abs=0.002)
    assert set(before) <= set(daemon.windows())
    assert path.stat().st_mode & 0o077 == 0

    piped = daemon.tacho("dump", "--since", f"@{since}", "--until", f"@{until}", "-o", "-",
                         text=False)
    assert piped.stdout == path.read_bytes()

    refused = daemon.tacho("dump", "--since", "2d", "--until", "1d", "-o", path, status=1)
    assert "has nothing from" in refused.stderr and piped.stdout == path.read_bytes()
    assert "did you mean 'always'" in daemon.tacho(
        "dump", "--recording", "alway", "--since", "1s", "-o", path, status=1).stderr


def test_dump_reports_pauses_and_restarts(daemons, path):
    daemon = daemons().start()
    since = time.time()
    assert daemon.json("pause")["recordings"] == [{"name": "always", "state": "paused"}]
    time.sleep(0.3)
    daemon.tacho("reload")
    assert daemon.recording()["state"] == "paused"
    daemon.tacho("resume", "always")
    daemon.stop()
    time.sleep(0.3)
    daemon.start()

    gaps = daemon.json("dump", "--since", f"@{since}", "-o", path)["gaps"]
    assert [gap["ended_by"] for gap in gaps] == ["the recording was resumed after a pause",
                                                 "the daemon started"]
    assert all(gap["seconds"] >= 0.3 for gap in gaps)
    assert "until the daemon started" in daemon.tacho("dump", "--since", "1h", "-o", path).stderr


def test_dump_across_a_reboot_gives_a_file_for_each_boot(daemons, tmp_path):
    daemon = daemons()
    (tmp_path / "id").write_text("0badb007-0000-4000-8000-000000000000\n")
    daemon.start("unshare", "--mount", "sh", "-c",
                 f'mount --bind {tmp_path}/id /proc/sys/kernel/random/boot_id && exec "$@"', "sh")
    run(LEFT, "burn", 50)
    daemon.stop()
    daemon.start()
    run(LEFT, "burn", 50)

    last = daemon.json("dump", "--since", "1h", "-o", tmp_path / "a.perf.data")
    [earlier] = last["earlier_boots"]
    assert earlier["file"] == str(tmp_path / "a.boot-0badb007.perf.data")
    assert earlier["end"] <= last["start"] and earlier["boot_id"] != last["boot_id"]
    for file in (earlier, last):
        assert perf_sample_count(file["file"]) == file["samples"] > 0

    piped = daemon.tacho("dump", "--since", "1h", "-o", "-", status=1)
    assert "holds 2 boots" in piped.stderr


def test_windows_are_cut_by_schedule_and_by_size(daemons):
    daemon = daemons("[Recording turns]\nStacks=none\nEvery=1s\nFor=400ms\n"
                     "[Recording sized]\nStacks=none\nFrequency=10000\nCompress=no\n"
                     "Window=1h\nWindowSize=64K\n").start()
    run(LEFT, "burn", 300)
    daemon.wait_for_windows(2, "turns")
    wait_for(lambda: daemon.windows("sized"), "a window that is cut by its size")

    listed = daemon.json("list", "--recording", "turns")["windows"]
    turn = [window for window in listed if window["state"] == "finished"][1]
    assert seconds(turn["start"]) % 1 < 0.4
    assert 0.39 < seconds(turn["end"]) - int(seconds(turn["start"])) < 1
    assert daemon.windows("sized")[0].stat().st_size >= 64 << 10

    dump = daemon.json("dump", "--recording", "turns", "--since", "1h", "-o", daemon.folder / "out")
    assert any("Every=" in (gap["ended_by"] or "") for gap in dump["gaps"])


def test_a_process_keeps_its_name_after_its_main_thread(daemons, path):
    daemon = daemons().start()
    pid = run("sh", "-c", f"{LEFT} rename server leave burn 1500 >/dev/null & echo $!; "
              "while kill -0 $!; do :; done").stdout.strip()
    daemon.tacho("dump", "--since", "1h", "-o", path)
    rows = tacho_json("report", "--process", pid, "--by", "process", path)["events"][0]["rows"]
    assert rows[0]["name"] == "server" and "sh" not in [row["name"] for row in rows]


def test_unit_is_followed_across_a_restart(cgroup, daemons, path):
    daemon = daemons(ALWAYS + "Unit=tacho-test\n").start()
    burns = []
    for _ in range(2):
        folder, _ = cgroup("tacho-test.service")
        burns += parse_burns(run("sh", "-c", f"echo $$ >{folder}/cgroup.procs; exec {LEFT} burn 100"
                                 ).stdout)
        daemon.wait_for_windows(1)
        folder.rmdir()
    run(LEFT, "burn", 50)

    daemon.tacho("dump", "--since", "1h", "-o", path)
    assert {sample.tid for sample in perf_samples(path)} == {burn.tid for burn in burns}


def test_recording_of_a_process_ends_with_it(daemons, spawn):
    child = spawn("sleep", "600")
    daemon = daemons(f"{ALWAYS}PID={child.pid}\n[Recording typo]\nPID=4194303\n").start()
    child.kill()
    daemon.wait_for_state("ended")

    typo = daemon.json("status", status=1)["recordings"][1]
    assert (typo["state"], typo["next_start"]) == ("failing", None)
    assert "no process 4194303" in typo["last_error"]

    daemon.configure(f"Labels=a=b\n{ALWAYS}PID={child.pid}\n[Recording typo]\nPID=4194303\n")
    assert daemon.json("reload")["restarted"] == ["always", "typo"]
    assert [each["state"] for each in daemon.json("status")["recordings"]] == ["ended", "ended"]


def test_reload_restarts_only_what_changed_and_survives_mistakes(daemons):
    quiet = "[Recording quiet]\nStacks=none\nFrequency=9\n"
    daemon = daemons(ALWAYS + quiet + "[Recording old]\nStacks=none\n").start()
    good = ALWAYS.replace("199", "99") + quiet + "KeepFor=1d\n[Recording new]\nStacks=none\n"
    daemon.configure(good + "[Daemon]\nStateDirectory=/nonexistent\n")
    assert daemon.json("reload") == {
        "started": ["new"], "restarted": ["always"], "stopped": ["old"], "unchanged": ["quiet"],
        "need_restart": ["StateDirectory"]}

    for mistake in ("Frequency=fast", "Event=cpu-clok", "CPUs=8000"):
        daemon.configure(f"{good}[Recording always]\n{mistake}\n[Recording extra]\nStacks=none\n")
        assert "last good settings stay" in daemon.tacho("reload", status=1).stderr
        assert [(each["name"], each["state"], each["frequency"])
                for each in daemon.json("status")["recordings"]] == [
            ("always", "recording", 99), ("quiet", "recording", 9), ("new", "recording", 997)]

    daemon.configure(good.replace("Frequency=99", "Frequency=49"))
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.recording()["frequency"] == 49, "SIGHUP to reload")
    assert not daemon.windows("quiet"), "its first window was never interrupted"


def test_second_daemon_is_refused(daemons):
    first = daemons().start()
    for shared in (f"Socket={first.socket}", f"StateDirectory={first.store}"):
        second = daemons(shared)
        assert "another daemon" in tacho("daemon", "--config", second.config, status=1).stderr
    first.wait_for_windows(1)
    first.tacho("status")


def test_start_waits_for_a_socket_that_a_dying_daemon_still_holds(daemons):
    daemon = daemons()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(daemon.socket))
        listener.listen()
        listener.settimeout(30)
        daemon.launch()
        listener.accept()[0].close()
    daemon.wait_for_windows(1)


def test_start_waits_for_a_store_that_a_dying_daemon_still_holds(daemons):
    daemon = daemons()
    daemon.store.mkdir()
    lock = os.open(daemon.store, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    daemon.launch()
    wait_for(daemon.socket.exists, "the daemon to take the socket")
    time.sleep(0.1)
    os.close(lock)
    daemon.wait_for_windows(1)


def test_retention_spans_restarts_and_leaves_other_files_alone(daemons):
    daemon = daemons().start()
    old = daemon.wait_for_windows(2)
    daemon.stop()

    shelf = daemon.store / "always"
    shutil.copytree(shelf, daemon.store / "backup")
    (shelf / "20200101T000000.000Z.perf.data").write_text("only named like a window")
    (shelf / "20200101T000001.000Z.perf.data").symlink_to(daemon.config)
    shutil.copy2(old[0], shelf / "keep.perf.data")
    others = set(daemon.store.glob("*/*")) - set(shelf.glob(f"{old[0].name[:4]}*"))

    daemon.configure(ALWAYS.replace("always", "Always") + "KeepFor=500ms\n")
    daemon.start()
    wait_for(lambda: not any(window.exists() for window in old), "old windows to expire")
    assert others <= set(daemon.store.glob("*/*"))


def test_store_of_ten_thousand_windows(daemons):
    daemon = daemons("[Recording always]\nEvent=page-faults:u\nStacks=none\nPID=1\n").start()
    daemon.stop()
    [model] = daemon.windows()
    for minute in range(1, 10_000):
        name = time.strftime("%Y%m%dT%H%M%S.000Z.perf.data", time.gmtime(time.time() - 60 * minute))
        os.link(model, model.with_name(name))
    windows = daemon.windows()
    each = -(-model.stat().st_size // 4096) * 4096

    daemon.start().tacho("pause")
    assert [window["path"] for window in daemon.json("list")["windows"]][:10_000] == [
        str(window) for window in windows]

    for window in windows[:10]:
        window.unlink()
    wait_for(lambda: daemon.recording()["windows"] == 9991, "the store to notice rm")
    oldest = time.gmtime(seconds(daemon.status()["store"]["oldest"]))
    assert windows[10].name.startswith(time.strftime("%Y%m%dT%H%M%S", oldest))

    daemon.configure(f"MaxUse={100 * each}\n")
    daemon.tacho("reload")
    wait_for(lambda: daemon.status()["store"]["size"] <= 100 * each, "MaxUse= to apply")
    assert daemon.windows()[-96:-1] == windows[-95:] and len(daemon.windows()) <= 100


@pytest.mark.parametrize("folder_mode, file_mode", [(0o755, 0o600), (0o750, 0o640)])
def test_windows_are_never_world_readable(daemons, folder_mode, file_mode):
    daemon = daemons()
    daemon.store.mkdir()
    daemon.store.chmod(folder_mode)
    daemon.start(umask=0).stop()
    assert daemon.windows()[0].stat().st_mode & 0o777 == file_mode
    assert (daemon.store / "always").stat().st_mode & 0o007 == 0


def test_socket_activation_and_notifications(daemons):
    daemon = daemons()
    with socket.socket(socket.AF_UNIX) as passed, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        passed.bind(str(daemon.socket))
        passed.listen()
        supervisor.bind(str(daemon.folder / "notify"))
        supervisor.settimeout(30)

        def expect(*wanted):
            wanted = set(wanted)
            while wanted:
                wanted -= set(supervisor.recv(4096).decode().split("\n"))

        daemon.launch("sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh",
                      stdin=passed, env={**os.environ, "WATCHDOG_USEC": "400000",
                                         "NOTIFY_SOCKET": str(daemon.folder / "notify")})
        expect("READY=1", "STATUS=always: recording")
        expect("WATCHDOG=1")
        daemon.tacho("reload")
        expect("RELOADING=1", "READY=1")
        daemon.process.terminate()
        expect("STOPPING=1")

    assert daemon.process.wait(60) == 0 and daemon.socket.exists()


def test_the_end_of_summer_time_neither_renames_nor_expires_windows(daemons):
    end = time.gmtime(time.time() + 2 + 3600)
    rule = f"{(end.tm_yday + 180) % 365}/0,{end.tm_yday - 1}/{time.strftime('%X', end)}"
    env = {**os.environ, "TZ": f"WINTER0SUMMER,{rule}"}

    began = time.time()
    daemon = daemons(ALWAYS + "KeepFor=30min\n").start(env=env)
    daemon.wait_for_windows(1)
    first = daemon.windows()[0]
    wait_for(lambda: run("date", "+%Z", env=env).stdout == "WINTER\n", "winter")
    daemon.wait_for_windows(2)

    starts = [seconds(path.name.removesuffix(".perf.data")) for path in daemon.windows()]
    assert daemon.windows()[0] == first
    assert began - 1 < starts[0] < starts[-1] < time.time()
    assert run("date", "-d", f"@{began}", "+%Z", env=env).stdout == "SUMMER\n"


def test_tracepoints_alone_load_no_bpf(daemons):
    daemon = daemons("[Recording always]\nEvent=sched:sched_process_exec\nWindow=300ms\n").start()
    daemon.wait_for_windows(3)
    assert daemon.recording()["unwinder"] == "copy"
    assert "bpf" not in run("ls", "-l", f"/proc/{daemon.process.pid}/fd").stdout


@pytest.mark.statistical
def test_slow_unwind_rules_cost_depth_and_not_the_loop(daemons, tmp_path):
    daemon = daemons("[Recording always]\nFrequency=499\nUnwinder=copy\nWindow=1h\n").start()
    work = "/usr/bin/python3", "-c", "import json; json.dumps(list(range(2000000)))"
    pid = daemon.process.pid
    inspector = int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text, "the inspector"))

    os.kill(inspector, signal.SIGSTOP)
    run(*work)
    time.sleep(0.5)
    # Each drain then starts with a backlog, and outlasts its patience at the first rule.
    for _ in range(3):
        os.kill(inspector, signal.SIGCONT)
        os.kill(inspector, signal.SIGSTOP)
        run(*work)
        time.sleep(0.6)
    os.kill(inspector, signal.SIGCONT)

    daemon.tacho("dump", "--since", "1h", "-o", tmp_path / "out")
    info = tacho_json("info", tmp_path / "out")
    assert info["quality"]["stacks_cut"]["behind"] > 0 and info["lost"] == 0


@pytest.mark.statistical
def test_a_long_wait_gets_the_stack_that_the_daemon_was_too_late_for(daemons, spawn, tmp_path):
    daemon = daemons("[Recording always]\nOffCPU=yes\nWindow=1h\n").start()
    pid = daemon.process.pid
    inspector = int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text, "the inspector"))

    os.kill(inspector, signal.SIGSTOP)
    sleeper = spawn(LEFT, "burn", "20", "wait", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE)
    sleeper.stderr.readline()
    time.sleep(1.5)
    os.kill(inspector, signal.SIGCONT)

    daemon.tacho("dump", "--since", "1h", "-o", tmp_path / "out")
    waits = folded("-e", "off-cpu", "--process", "acts-left", tmp_path / "out")
    longest = max(waits, key=waits.get)
    assert ";_start;" in longest and waits[longest] > 1.4e9


@pytest.mark.statistical
def test_lost_samples_are_logged_once(daemons):
    daemon = daemons("[Recording always]\nFrequency=4000\nUnwinder=copy\n").start()
    for _ in range(2):
        daemon.process.send_signal(signal.SIGSTOP)
        run(LEFT, "burn", 300)
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: daemon.recording()["lost"], "the loss to be counted")
        run(LEFT, "burn", 1200)
    assert daemon.log().count("samples were lost") == 1
