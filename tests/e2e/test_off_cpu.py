"""`--off-cpu`, against waits that the workload timed itself."""

import os
import signal
import time
from pathlib import Path

import pytest
from compose import weights
from harness import WORKLOADS, needs_root, new_perf, tacho, tacho_json, wait_for
from stacks import assert_waits, perf_stacks

pytestmark = needs_root

WAITS = WORKLOADS / "waits"


def record(path, *arguments):
    return tacho("record", "--off-cpu", "-o", path, "--", WAITS, *arguments).stdout


def seconds(stacks, event, function):
    return sum(stack.period for stack in stacks
               if stack.event == event and f"{function} " in stack.user) / 1e9


@pytest.mark.statistical
def test_sleep_lock_and_pipe(path):
    report = record(path, "known")
    stacks = perf_stacks(path)
    assert_waits(stacks, report)
    assert_waits(perf_stacks(path, new_perf()), report)
    assert len(stacks) == tacho_json("info", path)["samples"]

    for function, call in (("in_sleep", "nanosleep"), ("in_lock", "futex"), ("in_pipe", "pipe_")):
        asleep = [stack for stack in stacks
                  if stack.event == "offcpu-time" and function in stack.user]
        assert call in max(asleep, key=lambda stack: stack.period).kernel
    assert seconds(stacks, "offcpu-time", "in_sleep") == pytest.approx(0.3, rel=0.05)


@pytest.mark.statistical
def test_callers_that_wait_in_the_same_place(path):
    report = record(path, "twins")

    # The first of the five long waits may come while the rings are full of copies.
    assert_waits(perf_stacks(path), report, tolerance=0.25)


@pytest.mark.statistical
@pytest.mark.parametrize("depth", [6, 30])
def test_a_long_wait_never_gets_the_callers_of_short_ones(path, depth):
    record(path, "cousins", depth, 5, 200000)
    long = [stack for stack in perf_stacks(path)
            if stack.event == "offcpu-time" and stack.period > 190e6]
    assert len(long) == 5
    assert all("nap_below" in stack.user and "far_brief" not in stack.user for stack in long)
    assert depth > 16 or sum("far_long" in stack.user for stack in long) >= 3


@pytest.mark.statistical
def test_waits_that_are_summed_keep_their_own_callers(path):
    record(path, "cousins", 6, 100, 2000)
    assert seconds(perf_stacks(path), "offcpu-time", "far_long") > 0.15


@pytest.mark.statistical
def test_a_thread_that_hangs_after_short_waits_has_its_own_stack(path):
    tacho("record", "--off-cpu", "-o", path, "--", "sh", "-c",
          f"{WAITS} cousins 30 1 1000000000 >/dev/null 2>&1 & echo $! >{path}.pid; sleep 1")
    os.kill(int(Path(f"{path}.pid").read_text()), signal.SIGKILL)
    assert seconds(perf_stacks(path), "offcpu-time", "far_long") > 0.5


@pytest.mark.statistical
def test_waiting_for_the_cpu_is_no_sleep(path):
    report = record(path, "crowded")
    stacks = perf_stacks(path)
    assert_waits(stacks, report)
    assert seconds(stacks, "offcpu-time", "in_crowd") < 0.01


def test_half_a_clock_gives_no_wall_time(path):
    tacho("record", "--off-cpu", "-e", "cpu-clock:u", "-o", path, "sleep", "0.1")
    names = [event["name"] for event in tacho_json("report", path)["events"]]
    assert "offcpu-time" in names and "wall-time" not in names


@pytest.mark.statistical
def test_short_waits_are_summed(path):
    report = record(path, "switches", 40000, 2000)
    stacks = perf_stacks(path)
    waited = int(report.split()[1]) / 1e9
    found = sum(stack.period for stack in stacks
                if stack.tid == stack.pid and stack.event.endswith("-time")) / 1e9

    # The scheduler charges a part of each switch to the thread that is leaving.
    assert found == pytest.approx(waited, rel=0.2)
    assert seconds(stacks, "offcpu-time", "in_turns") + seconds(
        stacks, "runqueue-time", "in_turns") > 0.9 * found
    assert len(stacks) < 20000


@pytest.mark.statistical
def test_copies_leave_room_for_new_sites_while_the_recorder_is_behind(path):
    script = f"kill -STOP $PPID; {WAITS} switches 200 30000; kill -CONT $PPID"
    report = tacho("record", "--off-cpu", "-F", 1, "-o", path, "--", "sh", "-c", script).stdout
    assert_waits(perf_stacks(path), report, tolerance=0.3)


def start_stuck(spawn, *prefix):
    process = spawn(*prefix, WAITS, "stuck")
    wait_for(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text(), "it to block")
    return process


@pytest.mark.parametrize("option", ["-p", "-G", "--unit", "-a"])
def test_a_thread_that_never_wakes(path, spawn, cgroup, option):
    folder, name = cgroup("stuck-test.service")
    chosen = start_stuck(spawn, "sh", "-c", f'echo $$ >{folder}/cgroup.procs; exec "$@"', "-")
    other = start_stuck(spawn)
    value = {"-p": [chosen.pid], "-G": [name], "--unit": [folder.name], "-a": []}[option]

    start = time.monotonic()
    tacho("record", "--off-cpu", option, *value, "-d", "500ms", "-o", path)
    end = time.monotonic()
    stacks = [stack for stack in perf_stacks(path) if stack.event == "offcpu-time"]
    own = [stack for stack in stacks if stack.pid == chosen.pid]

    assert 0.49 < seconds(own, "offcpu-time", "in_stuck main") < end - start
    assert all(start < stack.time < end and "pipe_read" in stack.kernel for stack in own)
    assert (len(own) < len(stacks)) == any(stack.pid == other.pid for stack in stacks) == (
        option == "-a")
    chosen.kill()
    chosen.wait()


def test_a_span_has_its_part_of_a_wait_that_goes_on(path, spawn, daemons):
    stuck = start_stuck(spawn)
    daemon = daemons(f"[Recording always]\nOffCPU=yes\nPID={stuck.pid}\nWindow=1h\n").start()
    time.sleep(0.1)
    start = time.time()
    time.sleep(0.5)

    def waited(*span):
        daemon.tacho("dump", *span, "-o", path)
        own = [stack for stack in perf_stacks(path) if stack.event == "offcpu-time"]
        assert {stack.pid for stack in own} == {stuck.pid}
        return weights("-e", "off-cpu", "--by", "process", path, column="total")["waits"] / 1e9

    span = "--since", f"@{start + 0.1:.3f}", "--until", f"@{start + 0.3:.3f}"
    assert waited("--since", f"@{start:.3f}") >= 0.49
    assert waited(*span) == pytest.approx(0.2, abs=0.002)

    piped = path.with_name("piped")
    tacho("export", "--format", "perf", "--pipe", "-o", piped, path)
    assert weights("-e", "off-cpu", "--by", "process", "--until", f"@{start + 0.2:.3f}", piped,
                   column="total")["waits"] == pytest.approx(0.1e9, rel=0.02)
