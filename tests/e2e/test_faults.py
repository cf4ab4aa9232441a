"""Each of these causes a fault, and sees the daemon through it."""

import os
import random
import shutil
import struct
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import pytest
from acts import LEFT, assert_named, parse_burns, perf_samples
from daemons import ALWAYS, seconds
from harness import (TACHO, WORKLOADS, needs_root, perf_sample_count, run, tacho, tacho_json,
                     wait_for)

pytestmark = needs_root


@pytest.fixture
def mounts(spawn):
    """A private mount namespace: the command that enters it, and its root as seen from here."""
    holder = spawn("unshare", "--mount", "sh", "-c", "echo; exec sleep 600", stdout=-1)
    holder.stdout.readline()
    return ("nsenter", "--mount", "--target", holder.pid), Path(f"/proc/{holder.pid}/root")


def mount_store(daemon, mounts, *arguments):
    """Returns the mount point. From here on, daemon.store leads into the namespace."""
    enter, root = mounts
    point = daemon.store
    point.mkdir()
    mounted = run(*enter, "mount", *arguments, point, status=None)
    if mounted.returncode != 0:
        pytest.skip(f"this host cannot make the file system: {mounted.stderr}")
    daemon.store = root / point.relative_to("/")
    return point


def fill(path):
    with pytest.raises(OSError, match="No space"), open(path, "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def assert_recovers(daemon):
    wait_for(lambda: daemon.status()["healthy"], "the daemon to recover")
    daemon.wait_for_windows(1)
    daemon.stop()
    assert not list(daemon.store.glob("*/*.journal")) + list(daemon.store.glob("*/*.partial"))
    tacho("verify", *daemon.windows())


def test_kill_9_a_hundred_times(daemons, spawn):
    busy = spawn("sh", "-c", "while :; do :; done")

    def live_and_die(seed):
        # Short windows put kills into their finishing; long ones leave all to the journal.
        daemon = daemons(f"[Recording always]\nEvent=cpu-clock:u\nStacks=none\nPID={busy.pid}\n"
                         f"Window={'100ms' if seed % 4 == 0 else '1h'}\n")
        chance, lives = random.Random(seed), []
        for length in (chance.uniform(2, 3), *(chance.uniform(0, 0.5) for _ in range(4))):
            daemon.start("nice", "-n", "-15")
            born = time.time()
            time.sleep(length)
            lives.append((born, time.time()))
            daemon.kill()

        daemon.start()
        daemon.wait_for_state("recording")
        windows = daemon.call("List", until=f"@{lives[-1][1]}")["windows"]
        daemon.stop()
        return daemon, lives, windows

    with ThreadPoolExecutor(7) as pool:
        outcomes = list(pool.map(live_and_die, range(20)))
    busy.kill()

    for daemon, lives, windows in outcomes:
        assert {window["state"] for window in windows} == {"finished"}, daemon.log()
        assert {file.suffix for file in daemon.store.glob("always/2*")} == {".data"}
        tacho("verify", *daemon.windows())

        spans = [(seconds(window["start"]), seconds(window["end"])) for window in windows]
        assert all(end <= start + 0.002 for (_, end), (start, _) in zip(spans, spans[1:]))
        for born, killed in lives:
            covered = sum(max(0, min(end, killed) - max(start, born)) for start, end in spans)
            assert covered >= killed - born - 2

    recovered = outcomes[1][0].windows()[0]
    assert perf_sample_count(recovered) == tacho_json("info", recovered)["samples"] > 0


def test_a_kill_at_any_batch_gives_jit_code_no_older_name(daemons, spawn, tmp_path):
    def names(size):
        (tmp_path / "cut").write_bytes(journal[:size])
        return Counter({row["name"]: row["self_samples"]
                        for event in tacho_json("report", tmp_path / "cut")["events"]
                        for row in event["rows"]})

    jit = spawn(WORKLOADS / "jit", "sh=read go", "line=fun_a", "burn=1300", "line=fun_b",
                "burn=1300", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    jit_map = Path(jit.stdout.readline().strip())
    daemon = daemons("CPUBudget=100%\n[Recording always]\nEvent=cpu-clock:u\nFrequency=20000\n"
                     f"Stacks=frame-pointers\nPID={jit.pid}\nWindow=1h\n").start()
    daemon.wait_for_state("recording")
    daemon.tacho("dump", "--since", "1min", "-o", tmp_path / "flushed")
    with open(next(daemon.store.glob("always/*.journal")), "rb") as file:
        jit.communicate("\n")
        daemon.stop()
        journal = file.read()
    jit_map.unlink()

    ends = [8]
    while ends[-1] < len(journal):
        ends.append(ends[-1] + 80 + sum(struct.unpack_from("3Q", journal, ends[-1])))
    whole = names(ends[-1])
    assert whole["fun_a"] > 0 and whole["fun_b"] > 0
    assert max(names(end)["fun_a"] for end in ends[3:]) == whole["fun_a"]


def test_full_disk_spares_the_newest_hour(mounts, daemons):
    daemon = daemons("MaxUse=100%\n" + ALWAYS)
    mount_store(daemon, mounts, "-t", "tmpfs", "-o", "size=8M", "tmpfs")
    newest = daemon.start(*mounts[0]).wait_for_windows(1)
    daemon.stop()
    old = newest[0].with_name(time.strftime("%Y%m%dT%H%M%S.000Z.perf.data",
                                            time.gmtime(time.time() - 2 * 86400)))
    shutil.copy(newest[0], old)
    daemon.start(*mounts[0])

    def stays_full():
        fill(daemon.store / "filler")
        return not old.exists() and daemon.recording()["state"] == "failing"

    wait_for(stays_full, "the old window to go, and writing to fail")
    assert "No space left" in daemon.tacho("status", status=1).stdout
    assert daemon.json("dump", "--since", "1h", "-o", daemon.folder / "dump")["size"] > 0
    assert all(window.exists() for window in newest)

    (daemon.store / "filler").unlink()
    assert_recovers(daemon)
    assert sum("always: cannot" in line for line in daemon.log().splitlines()) == 1


def test_journal_waits_for_room_to_be_finished(mounts, daemons):
    daemon = daemons("MaxUse=100%\n" + ALWAYS + "Window=1h\n")
    mount_store(daemon, mounts, "-t", "tmpfs", "-o", "size=8M", "tmpfs")
    daemon.start(*mounts[0])
    run(LEFT, "burn", 100)
    samples = daemon.json("dump", "--since", "1h", "-o", daemon.folder / "dump")["samples"]
    daemon.kill()
    [journal] = daemon.store.glob("always/*.journal")

    fill(daemon.store / "filler")
    daemon.start(*mounts[0]).tacho("pause")
    wait_for(lambda: "kept for later" in (daemon.status()["store"]["error"] or ""), "a complaint")
    assert journal.exists()

    (daemon.store / "filler").unlink()
    wait_for(lambda: not journal.exists(), "the journal to be finished")
    assert perf_sample_count(journal.with_suffix(".perf.data")) >= samples > 0


def test_window_that_cannot_be_removed_does_not_end_retention(mounts, daemons):
    daemon = daemons("MaxUse=100%\n" + ALWAYS)
    mount_store(daemon, mounts, "-t", "tmpfs", "tmpfs")
    kept, *others = daemon.start(*mounts[0]).wait_for_windows(2)
    if run("chattr", "+i", kept, status=None).returncode != 0:
        pytest.skip("this kernel's tmpfs has no immutable files")

    daemon.configure("MaxUse=100%\n" + ALWAYS + "KeepFor=100ms\n")
    daemon.tacho("reload")
    wait_for(lambda: not any(window.exists() for window in others), "the others to expire")
    assert kept.exists() and daemon.status()["healthy"]


def test_read_only_disk(mounts, daemons):
    daemon, (enter, _) = daemons(), mounts
    daemon.start(*enter).wait_for_windows(1)
    run(*enter, "mount", "--bind", "-o", "ro", daemon.store, daemon.store)
    daemon.wait_for_state("failing")
    assert "Read-only" in daemon.recording()["last_error"]
    daemon.tacho("capture", "-d", "50ms", "-o", daemon.folder / "capture")

    run(*enter, "umount", "--lazy", daemon.store)
    wait_for(lambda: daemon.status()["healthy"], "the daemon to recover")
    gaps = daemon.json("dump", "--since", "1h", "-o", daemon.folder / "dump")["gaps"]
    assert "after it had failed" in gaps[-1]["ended_by"]
    assert_recovers(daemon)


def test_a_file_size_limit_is_a_failed_write(path, tmp_path):
    tacho("record", "-o", path, "--", LEFT, "burn", 50)
    for command in [("record", "-d", "50ms"),
                    *(("export", "--format", name, path) for name in ("perf", "html", "folded"))]:
        result = run("prlimit", "--fsize=16", TACHO, *command, "-o", tmp_path / "out", status=1)
        assert "ulimit -f" in result.stderr
        assert list(tmp_path.iterdir()) == [path]


def test_stalled_disk_holds_up_nothing_else(mounts, daemons, tmp_path, path):
    daemon, (enter, _) = daemons("MaxUse=100%\n" + ALWAYS), mounts
    run("mkfs.ext4", "-q", tmp_path / "disk", "16M")
    point = mount_store(daemon, mounts, "-o", "loop", tmp_path / "disk")
    daemon.start(*enter).wait_for_windows(1)

    run(*enter, "fsfreeze", "--freeze", point)
    try:
        burns = parse_burns(run(LEFT, "burn", 200).stdout)
        daemon.tacho("capture", "-d", "700ms", "-o", path)
        daemon.tacho("reload")
        assert daemon.recording()["samples"] > 0
    finally:
        run(*enter, "fsfreeze", "--unfreeze", point)

    daemon.tacho("dump", "--since", "1h", "-o", path)
    assert_named(perf_samples(path), burns)
    assert_recovers(daemon)


def test_removed_store_is_made_again_with_the_open_window(daemons, path):
    daemon = daemons(ALWAYS + "Window=1h\n").start()
    burns = parse_burns(run(LEFT, "burn", 100).stdout)
    wait_for(lambda: daemon.call("List")["windows"], "the window to open")
    run("rm", "-rf", daemon.store, status=None)

    wait_for(daemon.windows, "the open window to be written again")
    daemon.tacho("dump", "--since", "1h", "-o", path)
    assert_named(perf_samples(path), burns)

    second = daemons(f"StateDirectory={daemon.store}")
    assert "another daemon" in tacho("daemon", "--config", second.config, status=1).stderr


def test_recording_is_retried_until_it_has_descriptors(daemons):
    daemon = daemons(ALWAYS + "Enabled=no\nEvery=1s\nFor=900ms\n").start()
    daemon.configure(ALWAYS + "Every=1s\nFor=900ms\n")
    daemon.tacho("pause")
    daemon.tacho("reload")

    limit = ("prlimit", "--pid", daemon.process.pid)
    in_use = len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))
    run(*limit, f"--nofile={in_use + 3}:")
    daemon.tacho("resume")
    daemon.wait_for_state("failing")
    failed = daemon.json("status", status=1)["recordings"][0]
    assert "open files" in failed["last_error"] or "descriptors" in failed["last_error"]
    assert seconds(failed["next_start"]) > seconds(failed["last_error_time"]) + 0.9

    run(*limit, "--nofile=1024:")
    assert_recovers(daemon)


def test_low_limit_on_locked_memory(daemons, path):
    daemon = daemons(ALWAYS + "Frequency=10000\n")
    daemon.start("prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock")
    burns = parse_burns(run(LEFT, "burn", 50).stdout)

    # The kernel's allowance is shared by all of a user's processes, so it may be used up.
    recording = daemon.recording()
    if recording["state"] == "failing":
        assert "lock" in recording["last_error"]
    else:
        daemon.tacho("dump", "--since", "1h", "-o", path)
        assert_named(perf_samples(path), burns)


def test_fork_storm(daemons, path):
    daemon = daemons().start()
    run(LEFT, *["fork", "end"] * 4000)
    burns = parse_burns(run(LEFT, "burn", 100).stdout)

    daemon.tacho("dump", "--since", "1h", "-o", path)
    assert_named(perf_samples(path), burns)
    daemon.tacho("status")


def test_cpu_budget_lowers_the_rate_and_restores_it(daemons, spawn, path):
    recording = ALWAYS + "Event=cpu-clock\nFrequency=4000\n"
    daemon = daemons("CPUBudget=0.00001%\n" + recording).start()
    wait_for(lambda: daemon.recording()["frequency"] < 400, "the rate to fall")
    busy = spawn("taskset", "-c", 0, LEFT, "burn", 3600000)
    before = daemon.recording()["samples"]
    wait_for(lambda: daemon.recording()["samples"] > before + 4 * os.cpu_count(), "slow samples")

    daemon.configure(recording)
    daemon.tacho("reload")
    wait_for(lambda: daemon.recording()["frequency"] == 4000, "the rate to come back")
    run(LEFT, "burn", 100)
    daemon.tacho("dump", "--since", "1h", "-o", path)

    # On a CPU that is never idle, a sample stands for the time since the one before.
    samples = [each for each in perf_samples(path) if each.cpu == 0]
    samples = samples[[each.pid for each in samples].index(busy.pid):]
    shares = [(b.period, (b.time - a.time) * 1e9 / b.period)
              for a, b in zip(samples, samples[1:]) if a.period == b.period]
    slow = median(share for period, share in shares if period > 1e9 / 400)
    fast = median(share for period, share in shares if period == 1e9 / 4000)
    assert (slow, fast) == pytest.approx((1, 1), rel=0.1)
    assert "CPUBudget" in tacho("info", path).stdout
