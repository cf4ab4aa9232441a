"""Whole stacks without frame pointers, waiting threads, and the shipped default."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import slowdown
import table
from measure import bpf_objects, bpf_run_time_counted, cpu_seconds, memory_bytes, timed
from recording import CROWD
from scene import (BUILD, PERFS, PROGRAMS, SOURCE, TACHO, TUNED, daemon, fresh, host, output,
                   perf_samples, running, shipped_settings, tacho_json)

DWARF = ["--call-graph", "dwarf,16384", "-z", "-F", "997", *TUNED]
ENTRY_POINTS = re.compile(r" (_start|_dl_start_user|_*clone3?|start_thread|thread_start|"
                          r"runtime\.(goexit|mstart|mcall|morestack|systemstack))\b")
COMPILERS = {
    "threaded C++": (["g++", "-std=c++23", "-O2", "-pthread"], "languages.cc"),
    "Go": (["go", "build"], "languages.go"),
    "Rust": (["/usr/bin/rustc", "-O"], "languages.rs"),
}

WAITS = BUILD / "tests/workloads/waits"
SWITCH_RATE = 100_000


def settings(unwinder: str, frequency: int = 997) -> str:
    return (f"CPUBudget=100%\n[Recording bench]\nEvent=cpu-clock\nFrequency={frequency}\n"
            f"Unwinder={unwinder}\nTopdown=off\nWindow=10s")


def unwinding(folder: Path, quick: bool) -> None:
    cpu, size, ring = {}, {}, {}
    with host():
        for unwinder in "copy", "bpf":
            with bpf_run_time_counted(), daemon(folder, settings(unwinder)) as service:
                time.sleep(10)
                spent, before = cpu_seconds(service.pid), service.recording()
                time.sleep(11)
                spent, after = cpu_seconds(service.pid) - spent, service.recording()
                window = max(service.store.glob("bench/*.perf.data"))
            info = tacho_json("info", window)
            cpu[unwinder] = spent / (after["samples"] - before["samples"])
            size[unwinder] = window.stat().st_size / info["samples"]
            ring[unwinder] = info["quality"]["ring_bytes"] / info["samples"]

        path, perf_cpu, perf_size = folder / "perf.data", {}, {}
        for peer, perf in PERFS.items():
            record = timed(perf, "record", "-a", *DWARF, "-o", path, "sleep", 3 if quick else 10)
            script = timed(perf, "script", "--no-inline", "-F", "ip", "-i", path)
            count = perf_samples(perf, path)
            perf_cpu[peer] = (record.cpu_seconds + script.cpu_seconds) / count
            perf_size[peer] = path.stat().st_size / count

    for unwinder in cpu:
        table.compare(f"Whole stacks, {unwinder}: CPU a stack", "µs", cpu[unwinder], perf_cpu, 0.1)
        table.compare(f"Whole stacks, {unwinder}: a sample", "B", size[unwinder], perf_size, 0.2)
    table.compare("Whole stacks, bpf: ring bytes a sample", "B", ring["bpf"],
                  {"copy": ring["copy"]}, 1 / 20)


def perf_whole_share(perf: str, path: Path) -> float:
    stacks = output(perf, "script", "--no-inline", "--max-stack", 1024, "-F", "ip,sym,dso", "-i",
                    path).strip().split("\n\n")

    # A stripped program's entry point has no name, but libc's start-up code is next to it.
    return sum(bool(ENTRY_POINTS.search(stack) or "__libc_start_main" in stack)
               for stack in stacks) / len(stacks)


def compiled(folder: Path, compiler: list[str], source: str) -> list[str] | None:
    """A command that runs the program again and again."""
    if not shutil.which(compiler[0]):
        return None
    program = folder / source.replace(".", "-")
    output(*compiler, "-o", program, SOURCE / "tests/workloads" / source)
    return ["sh", "-c", 'while "$0"; do :; done', str(program)]


def whole(folder: Path, quick: bool) -> None:
    path = fresh(folder) / "out.data"
    built = {name: compiled(folder, *how) for name, how in COMPILERS.items()}
    for name, program in {**PROGRAMS, **built}.items():
        if not program or not shutil.which(program[0]):
            table.row(f"Stacks that are whole, {name}", "not installed")
            continue

        command = ["sh", "-c", '"$@" >/dev/null; true', "sh", "timeout", 2 if quick else 5,
                   *program]
        timed(TACHO, "record", "-e", "cpu-clock", "-o", path, "--", *command)
        quality = tacho_json("info", path)["quality"]
        share = quality["stacks_whole"] / quality["stacks"]
        timed(PERFS["perf 7.3"], "record", *DWARF, "-o", path, "--", *command)
        table.row(f"Stacks that are whole, {name}", table.show(share, "%"),
                  f"perf 7.3: {table.show(perf_whole_share(PERFS['perf 7.3'], path), '%')}", "",
                  "99 %", share >= 0.99)


def programs(folder: Path, quick: bool) -> None:
    """From the start of a recording to its report, on programs that nothing was tuned to."""
    path, seconds = fresh(folder) / "out.data", 2 if quick else 5
    for name in "cc1", "a JVM with frame pointers", "SQLite":
        with host(programs=(name,)):
            ours = (timed(TACHO, "record", "-e", "cpu-clock", "-z", "-d", seconds, "-o", path),
                    timed(TACHO, "report", path))
            peers = {peer: (timed(perf, "record", "-a", *DWARF, "-o", path, "sleep", seconds),
                            timed(perf, "report", "--stdio", "--no-inline", "-g", "none", "-i",
                                  path))
                     for peer, perf in PERFS.items()}
        table.compare(f"`record` for {seconds} s and `report`, {name}: CPU", "ms",
                      sum(run.cpu_seconds for run in ours),
                      {peer: sum(run.cpu_seconds for run in runs) for peer, runs in peers.items()})


def default(folder: Path, quick: bool) -> None:
    with host(CROWD), bpf_run_time_counted(), daemon(folder, shipped_settings()) as service:
        time.sleep(10)
        spent, seconds = cpu_seconds(service.pid), 20 if quick else 60
        time.sleep(seconds)
        spent, memory = cpu_seconds(service.pid) - spent, memory_bytes(service.pid)
    table.row("The shipped default, crowded: memory", table.show(memory, "MB"), target="48 MB",
              met=memory <= 48 << 20)
    table.row("The shipped default, crowded: CPU", table.show(spent / seconds, "ms/s"))

    cases = {"The shipped default": shipped_settings(),
             "No stacks at 4 kHz": settings("auto", 4000) + "\nStacks=none",
             **{f"Whole stacks at 4 kHz, {each}": settings(each, 4000) for each in ("copy", "bpf")}}
    for name, text in cases.items():
        pairs = 10 if quick else 100 if name == "The shipped default" else 30
        with slowdown.compressors() as work, daemon(folder, text) as service:
            slowdown.show(f"{name}: slow-down of LZMA", slowdown.measure(work, service, pairs))


def switch_seconds(work: int, switches: int = SWITCH_RATE // 2) -> float:
    """The CPU time of a switch and the work before it. BPF programs run in that time too."""
    return timed(WAITS, "switches", switches // 2, work).cpu_seconds / switches


def work_for_switch_rate() -> int:
    trial = 20_000
    bare, loaded = (min(switch_seconds(work) for _ in range(3)) for work in (0, trial))
    return max(0, round(trial * (1 / SWITCH_RATE - bare) / (loaded - bare)))


def off_cpu(folder: Path, quick: bool) -> None:
    waiting = settings("auto", 49) + "\nOffCPU=yes"
    work = work_for_switch_rate()
    rate = 1 / min(switch_seconds(work) for _ in range(3))
    with daemon(folder, waiting) as service:
        ratios = slowdown.measure(lambda: switch_seconds(work, SWITCH_RATE // 4), service,
                                  10 if quick else 40)
    slowdown.show(f"Off-CPU at {round(rate, -3):,.0f} switches a second: slow-down", ratios, 0.02)

    # Apart from the slow-down, because timing the programs adds to it.
    with bpf_run_time_counted(), daemon(folder, waiting) as service:
        time.sleep(2)
        programs, total = bpf_objects(service.pid, "prog", "run_time_ns"), cpu_seconds(service.pid)
        switch_seconds(work, 2 * SWITCH_RATE)
        programs = (bpf_objects(service.pid, "prog", "run_time_ns") - programs) / 1e9
        total = cpu_seconds(service.pid) - total
    table.row("Off-CPU: CPU a switch", table.show(total / (2 * SWITCH_RATE), "µs"),
              f"BPF alone: {table.show(programs / (2 * SWITCH_RATE), 'µs')}")


def discarded_share(folder: Path, options: list[str], *command: object) -> float:
    """Samples one run with and without BPF. The rates differ, so that they cannot keep step."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    recorders = {"copy": (1999, []), "bpf": (2003, options)}
    with ExitStack() as stack:
        work = stack.enter_context(running(
            "sh", "-c", 'read go; "$@" >/dev/null; echo; read end', "sh", *command, **pipes))
        assert work.stdin and work.stdout
        for unwinder, (rate, extra) in recorders.items():
            recorder = stack.enter_context(subprocess.Popen(
                [TACHO, "record", "--unwinder", unwinder, "-e", "cpu-clock", "-F", str(rate),
                 *extra, "-p", str(work.pid), "-o", folder / unwinder, "--", "sh", "-c",
                 "echo; read end"],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            assert recorder.stdout and recorder.stdout.readline()
        os.write(work.stdin.fileno(), b"\n")
        work.stdout.readline()

    seconds = {unwinder: output("perf", "script", "-G", "-F", "event", "-i", folder / unwinder)
               .count("cpu-clock") / rate for unwinder, (rate, _) in recorders.items()}
    return 1 - seconds["bpf"] / seconds["copy"]


def discarded(folder: Path, quick: bool) -> None:
    """The kernel drops a sample that interrupts BPF, and keeps no count of them."""
    seconds = 1 if quick else 5
    cases: dict[str, tuple[list[str], list[object]]] = {
        "xz": ([], ["timeout", seconds, *PROGRAMS["xz"]]),
        "switches, with off-CPU": (["--off-cpu"], [WAITS, "switches", seconds * SWITCH_RATE // 2,
                                                   work_for_switch_rate()]),
        "a loop of BPF map updates": ([], [BUILD / "tests/bench/map-calls", seconds]),
    }
    for name, (options, command) in cases.items():
        table.row(f"Samples discarded for interrupting BPF, {name}",
                  f"{discarded_share(fresh(folder), options, *command):.1%}")
