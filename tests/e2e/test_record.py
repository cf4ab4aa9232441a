"""`tacho record`: what it samples, the file it leaves, and how it fails."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from acts import LEFT, RIGHT, assert_named, parse_burns, perf_samples
from harness import (TACHO, needs_root, new_perf, perf_sample_count, perfparser_sample_count, run,
                     tacho, tacho_json, wait_for)

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


@pytest.fixture
def open_folder():
    """Holds copies of the programs, where an ordinary user can run them and write."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(TACHO, folder)
        shutil.copy(LEFT, folder)
        yield Path(folder)


@pytest.mark.parametrize("options", [[], ["-z"]], ids=str)
def test_readers_agree_on_counts_and_shares(path, options):
    tacho("record", *options, "-o", path, "--", LEFT, "shares", "1200")
    count = tacho_json("info", path)["samples"]
    assert count > 1000
    if not options:
        assert perfparser_sample_count(path) == count

    for perf in "perf", new_perf():
        assert perf_sample_count(path, perf) == count
        symbols = Counter(sample.symbol for sample in perf_samples(path, perf))
        for symbol, share in ("burn_half", 1 / 2), ("burn_third", 1 / 3), ("burn_sixth", 1 / 6):
            assert symbols[symbol] / count == pytest.approx(share, abs=0.05)


@needs_root
def test_new_perf_describes_the_host_as_for_its_own_file(tmp_path, path):
    def description(file):
        lines = run(new_perf(), "report", "--header-only", "-I", "-i", file).stdout.splitlines()
        wanted = (r"# (e_machine|e_flags|hostname|os release|arch|nrcpus|cpudesc|cpuid|total memory"
                  r"|sibling|CPU \d+:|node\d+ cpu list| +L\d)")
        return sorted(line for line in lines if re.match(wanted, line))

    run(new_perf(), "record", "-N", "--no-bpf-event", "-o", tmp_path / "own.data", "true")
    tacho("record", "-o", path, "--", LEFT, "burn", "20")
    assert any("e_machine" in line for line in description(path))
    assert description(path) == description(tmp_path / "own.data")


@needs_root
def test_kernel_and_callers_are_named(path):
    tacho("record", "--stacks", "frame-pointers", "-o", path, "--", LEFT, "shares", "120", "flood",
          "20000")
    stacks = run("perf", "script", "-F", "ip,sym", "-i", path).stdout
    assert re.search(r" burn_half\s+\w+ act\s+\w+ main\n", stacks)
    assert re.search(r"ffff\w+ \w*sys_munmap\n", stacks)


def test_several_events_and_a_period(path):
    tacho("record", "-e", "cpu-clock", "-e", "{task-clock,page-faults/period=1/}", "-c", "2000000",
          "-o", path, "--", LEFT, "burn", "200")
    periods = Counter((sample.event.split(":")[0].split("/")[0], sample.period)
                      for sample in perf_samples(path))
    assert set(periods) == {("cpu-clock", 2000000), ("task-clock", 2000000), ("page-faults", 1)}
    assert periods["task-clock", 2000000] == pytest.approx(100, rel=0.25)


@needs_root
def test_chosen_cpu_without_the_idle_task(path):
    cpu = max(os.sched_getaffinity(0))
    tacho("record", "-a", "-C", cpu, "-o", path, "--", "sh", "-c",
          f"taskset -c {cpu} {LEFT} burn 50; sleep 0.1")
    samples = perf_samples(path)
    assert {sample.cpu for sample in samples} == {cpu}
    assert all(sample.pid != 0 for sample in samples)


@needs_root
def test_cgroup(path, cgroup):
    folder, name = cgroup("chosen")
    result = tacho("record", "-G", name, "-o", path, "--", "sh", "-c",
                   f"{RIGHT} burn 50 >/dev/null; echo $$ >{folder}/cgroup.procs; {LEFT} burn 50")
    samples = perf_samples(path)
    assert_named(samples, parse_burns(result.stdout))
    assert "burn_right" not in {sample.symbol for sample in samples}
    assert name in run("perf", "report", "--stdio", "-s", "cgroup", "-g", "none", "-i", path).stdout


@needs_root
def test_cgroup_that_is_made_anew(path, cgroup):
    folder, name = cgroup("chosen")
    member = f"sh -c 'echo $$ >{folder}/cgroup.procs; exec {LEFT} burn 40'"
    result = tacho("record", "-G", name, "-o", path, "--", "sh", "-c",
                   f"{member}; rmdir {folder}; sleep 1.2; {RIGHT} burn 40 >/dev/null; "
                   f"mkdir {folder}; sleep 2; {member}")
    samples = perf_samples(path)
    assert_named(samples, parse_burns(result.stdout))
    assert "burn_right" not in {sample.symbol for sample in samples}
    assert "made anew" in tacho("info", path).stdout


@needs_root
def test_unit_is_followed_into_its_next_cgroup(path, cgroup):
    folder, _ = cgroup("web.service")
    service = f"sh -c 'echo $$ >{folder}/cgroup.procs; exec {LEFT} burn 40'"
    result = tacho("record", "--unit", "web", "-o", path, "--", "sh", "-c",
                   f"{service}; rmdir {folder}; {RIGHT} burn 40 >/dev/null; mkdir {folder}; "
                   f"{service}")
    samples = perf_samples(path)
    assert_named(samples, parse_burns(result.stdout))
    assert "burn_right" not in {sample.symbol for sample in samples}


def test_fallback_from_cycles_is_in_the_file(path):
    tacho("record", "-e", "cycles", "-o", path, "--", LEFT, "burn", "50")
    event, = {sample.event for sample in perf_samples(path)}
    assert event.startswith("cpu-clock") == ("in place of cycles" in tacho("info", path).stdout)


@pytest.mark.parametrize("options", [
    "-e page-faults -c 100 --stacks none", "-e page-faults/period=100/",
    pytest.param("-e page-faults -c 100 --unwinder bpf", marks=needs_root)])
def test_a_period_is_kept_for_an_event_that_is_no_clock(path, options):
    touch = "import mmap; mmap.mmap(-1, 20000 * mmap.PAGESIZE)[::mmap.PAGESIZE] = bytes(20000)"
    tacho("record", *options.split(), "-o", path, "/usr/bin/python3", "-c", touch)
    (event,) = tacho_json("report", path)["events"]
    assert 195 <= event["samples"] == perf_sample_count(path) <= 230
    assert event["weight"] == 100 * event["samples"]


@needs_root
def test_a_tracepoint_that_weighs_time_keeps_its_weight(path):
    result = tacho("record", "-e", "sched:sched_stat_runtime", "-c", "100", "--stacks", "none",
                   "-o", path, LEFT, "burn", "100")
    (event,) = tacho_json("report", path)["events"]
    assert "at every hit" in result.stderr and 90e6 < event["weight"] < 200e6


@needs_root
@pytest.mark.statistical
def test_wakeups_on_an_idle_cpu_are_kept(path):
    sleeper = "import os, time; print(os.getpid()); [time.sleep(0.005) for _ in range(100)]"
    pid = tacho("record", "-a", "-e", "sched:sched_waking,sched:sched_waking:I", "--stacks", "none",
                "-o", path, "/usr/bin/python3", "-c", sleeper).stdout.strip()
    lines = run("perf", "script", "-F", "pid,event,trace", "-i", path).stdout.splitlines()
    wakeups = Counter((line.split()[1], line.split()[0] == "0")
                      for line in lines if f" pid={pid} " in line)
    assert wakeups["sched:sched_waking:", True] + wakeups["sched:sched_waking:", False] >= 100
    assert wakeups["sched:sched_waking:I:", True] == 0


def test_events_that_differ_have_different_names(path):
    tacho("record", "-e", "{cpu-clock,task-clock:I}:u,cycles/name=mine/u", "-o", path, "true")
    assert [event["name"] for event in tacho_json("info", path)["events"]] == [
        "cpu-clock:u", "task-clock:Iu", "mine"]


def test_every_sample_is_stored_or_counted_as_lost(path):
    """The command stops the recorder until the rings have long been full."""
    touch = """if True:
        import mmap, os, signal
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.kill(os.getppid(), signal.SIGSTOP)
        for i in range(10):
            with mmap.mmap(-1, 6000 * mmap.PAGESIZE) as memory:
                memory[::mmap.PAGESIZE] = bytes(6000)
        os.kill(os.getppid(), signal.SIGCONT)"""
    tacho("record", "-e", "page-faults", "-c", "1", "--stacks", "none", "-o", path,
          "/usr/bin/python3", "-c", touch)
    info = tacho_json("info", path)
    assert info["lost"] > 0
    assert info["samples"] + info["lost"] >= 60000
    assert info["samples"] == perf_sample_count(path)


@needs_root
@pytest.mark.skipif(PARANOID > 2, reason="this kernel lets no ordinary user sample")
def test_ordinary_user(open_folder, spawn):
    program, workload, path = open_folder / "tacho", open_folder / LEFT.name, open_folder / "a.data"
    result = run(*NOBODY, program, "record", "-o", path, workload, "fork", "burn", "50", "end")
    os.chown(path, 0, 0)
    assert_named(perf_samples(path), parse_burns(result.stdout))

    older = spawn(*NOBODY, workload, "thread", "wait", "fork", "burn", "50", "end", "burn", "300",
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    older.stderr.readline()
    path = open_folder / "b.data"
    run(*NOBODY, program, "record", "-p", older.pid, "-o", path, "--", "sh", "-c", "echo; sleep 60",
        stdout=older.stdin, stderr=subprocess.DEVNULL, capture_output=False)
    os.chown(path, 0, 0)
    assert_named(perf_samples(path), parse_burns(older.stdout.read()))


@needs_root
@pytest.mark.skipif(PARANOID > 2, reason="this kernel lets no ordinary user sample")
def test_rings_shrink_to_the_limit_on_locked_memory(open_folder):
    path = open_folder / "a.data"
    result = run("prlimit", "--memlock=1048576", *NOBODY, open_folder / "tacho", "record", "-o",
                 path, open_folder / LEFT.name, "burn", "100")
    os.chown(path, 0, 0)
    assert "locked memory" not in result.stderr
    assert perf_sample_count(path) == tacho_json("info", path)["samples"] > 0


@needs_root
@pytest.mark.skipif(PARANOID < 1, reason="this kernel lets anyone sample the whole host")
def test_denied_is_one_line_with_the_fix(open_folder):
    result = run(*NOBODY, open_folder / "tacho", "record", "-d", "1", "-o", open_folder / "a.data",
                 status=1)
    line, = result.stderr.splitlines()
    assert "perf_event_paranoid" in line


@pytest.mark.parametrize("arguments, status, words", [
    (["-e", "cylces", "true"], 1, "cycles"),
    (["-p", "4194303", "-d", "1"], 1, "no process 4194303"),
    (["-G", "/no/such", "-d", "1"], 1, "/no/such"),
    (["-C", "8000", "true"], 1, "online"),
    (["-C", "0", "-C", "1", "true"], 2, "give it once"),
    (["-G", "a", "-G", "b", "true"], 2, "give it once"),
    (["no-such-command"], 1, "cannot run 'no-such-command'"),
    (["-d", "soon"], 2, "soon"),
    ([], 2, "-d TIME"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
@needs_root
def test_failure_is_one_line_and_spares_the_old_file(path, arguments, status, words):
    path.write_text("older")
    line, = tacho("record", "-o", path, *arguments, status=status).stderr.splitlines()
    assert words in line
    assert path.read_text() == "older"
    assert list(path.parent.iterdir()) == [path]


def test_unwritable_output_runs_nothing(tmp_path):
    result = tacho("record", "-o", tmp_path / "missing" / "x", "touch", tmp_path / "ran", status=1)
    assert "cannot write" in result.stderr
    assert not (tmp_path / "ran").exists()


def test_failed_write_spares_the_old_file_and_keeps_the_samples(path):
    path.write_text("older")
    result = run("prlimit", "--fsize=200000", TACHO, "record", "-F", "4000", "-o", path, "--", LEFT,
                 "burn", "20000", status=1)
    journal, = path.parent.glob("*.journal")
    assert str(journal) in result.stderr
    assert path.read_text() == "older"
    assert tacho_json("info", journal, status=None)["samples"] > 0


def test_file_is_private_and_stdout_works(path):
    tacho("record", "-o", path, "true", umask=0)
    assert path.stat().st_mode & 0o777 == 0o600

    path.write_bytes(tacho("record", "-o", "-", "--", LEFT, "burn", "50", text=False).stdout)
    assert perf_sample_count(path) > 20


@needs_root
def test_processes_are_recorded_until_they_exit(path, spawn):
    busy = spawn(LEFT, "wait", "burn", "50", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 stderr=subprocess.DEVNULL, text=True)
    recorder = spawn(TACHO, "record", "-p", busy.pid, "-o", path)
    wait_for(lambda: any(each.stat().st_size for each in path.parent.glob("*.journal")), "a start")
    burns = parse_burns(busy.communicate("\n")[0])
    assert recorder.wait(30) == 0
    assert_named(perf_samples(path), burns)


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL], ids=lambda end: end.name)
@needs_root
def test_signal_keeps_what_was_recorded(path, spawn, end):
    busy = spawn(LEFT, "burn", "60000")
    recorder = spawn(TACHO, "record", "-p", busy.pid, "-d", "1h", "-o", path)
    journal, = wait_for(lambda: list(path.parent.glob("*.journal")), "the journal")
    wait_for(lambda: journal.stat().st_size > 20000, "samples")
    assert not path.exists()
    recorder.send_signal(end)

    if end == signal.SIGKILL:
        recorder.wait()
        tacho("export", "--format", "perf", "-o", path, journal)
    else:
        assert recorder.wait() == 0
    assert "burn_left" in {sample.symbol for sample in perf_samples(path)}
