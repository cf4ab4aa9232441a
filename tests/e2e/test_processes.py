"""Whatever processes do, stock perf gives their samples the right names."""

import signal
import subprocess
import time

import pytest
from acts import (LEFT, LEFT_LIBRARY, RIGHT, RIGHT_LIBRARY, assert_named, parse_burns, perf_samples,
                  samples_by_burn)
from harness import TACHO, WORKLOADS, needs_root, run, tacho_json, wait_for

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
         "text": True}

ACTS = {
    "grandchild": ["sh", "-c", f"sh -c '{LEFT} burn 30; {RIGHT} burn 30'; true"],
    "fork-without-exec": [LEFT, "fork", "burn", "30", "end", "burn", "30"],
    "exec-at-the-same-address": [LEFT, "burn", "30", "exec", RIGHT, "burn", "30"],
    "exec-from-a-thread": [LEFT, "thread", "burn", "30", "exec", RIGHT, "burn", "30"],
    "main-thread-leaves": [LEFT, "leave", "burn", "400", "library", LEFT_LIBRARY, "30"],
    "renames": [LEFT, *"thread rename one burn 30 rename two burn 30 rename one burn 30".split()],
    "awkward-name": [LEFT, "rename", "a) b/c: é", "burn", "30"],
    "libraries-at-one-address": [LEFT, *["library", LEFT_LIBRARY, "30",
                                         "library", RIGHT_LIBRARY, "30"] * 2],
}
SCOPES = [pytest.param([], id="command"), pytest.param(["-a"], id="host", marks=needs_root)]


def record(tmp_path, options, command):
    path = tmp_path / "perf.data"

    # On a loaded host, other people's forks would overflow the rings of a recorder kept waiting.
    urgent, ordinary = (["nice", "-n", -15], ["nice", "-n", 15]) if "-a" in options else ([], [])
    result = run(*urgent, TACHO, "record", "--stacks", "frame-pointers", *options, "-o", path, "--",
                 *ordinary, *command)
    return perf_samples(path), parse_burns(result.stdout)


def start_recording(spawn, path, *options):
    """Returns once sampling runs: the command that `record` is given starts only then."""
    recorder = spawn(TACHO, "record", "--stacks", "frame-pointers", *options, "-o", path, "--",
                     "sh", "-c", "echo; read line || true", **PIPES)
    assert recorder.stdout.readline(), recorder.stderr.read()
    return recorder


def finish(process, line=""):
    output, errors = process.communicate(line, timeout=60)
    assert process.returncode == 0, errors
    return output


def start_waiting(spawn, *command):
    process = spawn(*command, **PIPES)
    while (line := process.stderr.readline()) != "waiting\n":
        assert line
    return process


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("name", ACTS)
def test_acts(tmp_path, scope, name):
    assert_named(*record(tmp_path, scope, ACTS[name]))


def test_the_two_libraries_do_share_an_address():
    assert len(set(run(*ACTS["libraries-at-one-address"]).stderr.split())) == 1


@needs_root
def test_reused_pid(tmp_path):
    samples, burns = record(tmp_path, ["-a"], [
        LEFT, "fork", "exec", RIGHT, "burn", "30", "end", "refork", "burn", "30", "end",
        "refork", "exec", RIGHT, "burn", "30", "end"])
    assert len({burn.tid for burn in burns}) == 1
    assert_named(samples, burns)


@needs_root
def test_another_recorder_hears_of_a_bpf_program_too(tmp_path):
    """The kernel then pads the record for one of them with whatever was in its ring."""
    inner, outer = tmp_path / "inner.data", tmp_path / "outer.data"
    script = ("for i in $(seq 400); do /bin/true; done; "
              f"for i in $(seq 10); do {WORKLOADS}/bpf-burn 1 >/dev/null; done; {LEFT} burn 50")
    record = [TACHO, "record", "--stacks", "frame-pointers", "-o"]
    burns = parse_burns(run(*record, outer, *record, inner, "taskset", "-c", 0, "sh", "-c",
                            script).stdout)
    for path in inner, outer:
        assert_named(perf_samples(path), burns)


@needs_root
def test_hundreds_of_short_processes(tmp_path):
    loop = f"for i in $(seq 50); do {LEFT} burn 20; {RIGHT} burn 20; done"
    samples, burns = record(tmp_path, ["-a"], ["sh", "-c", f"{loop} & {loop}; wait"])
    assert len(burns) == 200
    assert_named(samples, burns)


@needs_root
@pytest.mark.parametrize("before", [[], ["thread"], ["leave"]], ids=str)
def test_older_process_that_exits_at_once(tmp_path, spawn, before):
    older = start_waiting(spawn, LEFT, *before, "rename", "old", "wait", "burn", "15")
    recorder = start_recording(spawn, tmp_path / "perf.data", "-a")
    burns = parse_burns(finish(older, "x"))
    finish(recorder)
    assert_named(perf_samples(tmp_path / "perf.data"), burns)


@needs_root
def test_only_what_samples_need_is_written(tmp_path, spawn):
    idle = start_waiting(spawn, RIGHT, "rename", "never-runs", "wait")
    samples, _ = record(tmp_path, ["-a", "--stacks", "none"], [LEFT, "burn", "50"])
    told = run("perf", "script", "--show-task-events", "--show-mmap-events", "-F", "pid", "-i",
               tmp_path / "perf.data").stdout.splitlines()
    pids = {int(line.split()[0]) for line in told if "PERF_RECORD" in line}
    assert idle.pid not in pids
    assert pids - {-1} == {sample.pid for sample in samples} - {-1}


@needs_root
def test_lost_mapping_records_give_no_wrong_name(tmp_path, spawn):
    """While the recorder is stopped, a flood fills its rings, and then the library changes."""
    path = tmp_path / "perf.data"
    recorder = start_recording(spawn, path, "-a")
    actor = start_waiting(
        spawn, "taskset", "-c", "0", LEFT, "library", LEFT_LIBRARY, "50", "wait",
        "flood", "5000", "rename", "changed", "library", RIGHT_LIBRARY, "50", "wait", "burn", "600")

    recorder.send_signal(signal.SIGSTOP)
    wait_for(lambda: "T (stopped)" in open(f"/proc/{recorder.pid}/status").read(), "the stop")
    actor.stdin.write("x")
    actor.stdin.flush()
    while actor.stderr.readline() != "waiting\n":
        assert actor.poll() is None
    recorder.send_signal(signal.SIGCONT)

    # The process must still be there when the recorder looks at it again.
    journal, = tmp_path.glob("*.journal")
    size = journal.stat().st_size
    wait_for(lambda: journal.stat().st_size > size, "the recorder to catch up")
    before, during, after = parse_burns(finish(actor, "x"))
    finish(recorder)

    samples = perf_samples(path)
    unnamed = samples_by_burn(samples, [during])[during]
    assert unnamed and {sample.binary for sample in unnamed} == {"[unknown]"}
    assert_named(samples, [before])
    assert samples_by_burn(samples, [after])[after][-5].comm == "changed"
    assert "burn_left" in {sample.symbol for sample in samples_by_burn(samples, [after])[after]}
    assert tacho_json("info", path)["quality"]["lost_task_records"] > 0


@needs_root
def test_pids_bring_threads_and_children_and_nothing_else(tmp_path, spawn):
    chosen = start_waiting(spawn, LEFT, "fork", "wait", "burn", "30", "thread", "burn", "30", "end",
                           "fork", "exec", RIGHT, "burn", "30", "end")
    other = start_waiting(spawn, LEFT, "wait", "burn", "30")
    recorder = start_recording(spawn, tmp_path / "perf.data", "-p", chosen.pid)
    finish(other, "x")
    burns = parse_burns(finish(chosen, "x"))
    finish(recorder)

    samples = perf_samples(tmp_path / "perf.data")
    assert len(burns) == 3
    assert_named(samples, burns)
    assert {sample.pid for sample in samples} <= {chosen.pid, *(burn.tid for burn in burns)}


@needs_root
@pytest.mark.statistical
def test_lost_records_leave_a_steady_process_its_name(tmp_path, spawn):
    path = tmp_path / "perf.data"
    actor = start_waiting(spawn, "taskset", "-c", "0", LEFT, "wait", "flood", "5000", "burn", "50",
                          "wait", "burn", "300")
    recorder = start_recording(spawn, path, "-a")
    time.sleep(1.1)

    recorder.send_signal(signal.SIGSTOP)
    wait_for(lambda: "T (stopped)" in open(f"/proc/{recorder.pid}/status").read(), "the stop")
    actor.stdin.write("x")
    actor.stdin.flush()
    assert actor.stderr.readline() == "waiting\n"
    recorder.send_signal(signal.SIGCONT)
    finish(recorder)
    during, _ = parse_burns(finish(actor, "x"))

    inside = samples_by_burn(perf_samples(path), [during])[during]
    assert {(sample.comm, sample.binary) for sample in inside if sample.address < 1 << 63} == {
        ("acts-left", "[unknown]")}
