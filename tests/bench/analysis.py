"""Reading large recordings, and many."""

import json
import os
import shutil
from pathlib import Path

import table
from measure import Finished, timed
from scene import PERFS, TACHO, fresh, host, tacho_json

SAMPLES, FREQUENCY = 500000, 20000


def best(*command: object) -> Finished:
    return min((timed(*command) for _ in range(3)), key=lambda run: run.seconds)


def record(path: Path, samples: int, *options: object) -> Path:
    timed(TACHO, "record", "-e", "cpu-clock", "--stacks", "frame-pointers", "-F", FREQUENCY,
          *options, "-d", samples / FREQUENCY / len(os.sched_getaffinity(0)), "-o", path)
    return path


def reading(folder: Path, quick: bool) -> None:
    with host():
        path = record(fresh(folder) / "large.perf.data", SAMPLES)
    work = f"{round(tacho_json('info', path)['samples'], -3):,} samples"

    ours = best(TACHO, "report", path)
    peers = {peer: best(perf, "report", "--stdio", "-g", "none", "-i", path)
             for peer, perf in PERFS.items()}
    table.compare(f"`report` on {work}: time", "s", ours.seconds,
                  {peer: run.seconds for peer, run in peers.items()}, 1 / 4)
    table.compare(f"`report` on {work}: memory", "MB", ours.peak_bytes,
                  {peer: run.peak_bytes for peer, run in peers.items()}, 1 / 4)

    ours = best(TACHO, "export", "--format", "folded", "-o", "-", path)
    table.compare(f"Folded stacks of {work}, beside `perf script`", "s", ours.seconds,
                  {peer: best(perf, "script", "--no-inline", "-i", path).seconds
                   for peer, perf in PERFS.items()}, 1 / 10)


def software_topdown(folder: Path) -> list[object]:
    """Options that give a recording topdown readings on a host with or without a PMU."""
    midr = Path("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")
    arch, cpuid = ("arm64", midr.read_text().strip()) if midr.exists() else ("x86", ".*")
    (folder / arch / "any").mkdir(parents=True)
    (folder / arch / "mapfile.csv").write_text(f"{cpuid},v1,any,core\n")
    (folder / arch / "any/metrics.json").write_text(json.dumps([
        {"MetricName": "retiring", "MetricGroup": "TopdownL1",
         "MetricExpr": r"task\-clock / cpu\-clock"}]))
    return ["--topdown=json-metrics", "--metric-tables", folder]


def copies(path: Path, count: int) -> Path:
    folder = fresh(path.with_name(f"{count} files"))
    for i in range(count):
        shutil.copy(path, folder / f"{i}.perf.data")
    return folder


def grow(command: str, inputs: dict[str, Path], out: Path, memory_max: float) -> None:
    """The second input is ten times the first. CPU time may follow that, with a margin."""
    def cost(path: Path) -> Finished:
        words = [{"FILE": path, "OUT": out}.get(word, word) for word in command.split()]
        first = timed(TACHO, *words)
        return first if first.seconds > 1 else best(TACHO, *words)

    small, large = map(cost, inputs.values())
    cpu, memory = large.cpu_seconds / small.cpu_seconds, large.peak_bytes / small.peak_bytes
    ours, beside = (f"{table.show(run.cpu_seconds, 'ms')}, {table.show(run.peak_bytes, 'MB')}"
                    for run in (large, small))
    small_name, large_name = inputs
    name = " ".join(word for word in command.split() if word not in ("-o", "OUT", "FILE"))
    table.row(f"`{name}` on {large_name}: CPU, memory", ours, f"{small_name}: {beside}",
              f"{cpu:.1f}x, {memory:.1f}x", f"12x, {memory_max:g}x",
              cpu <= 12 and memory <= memory_max)


def growth(folder: Path, quick: bool) -> None:
    options = ["-z", *software_topdown(fresh(folder) / "tables")]
    with host(programs=("cc1", "python3")):
        window, small, large = (record(folder / f"{samples}.perf.data", samples, *options)
                                for samples in (SAMPLES // 100, SAMPLES // 10, SAMPLES))

    exports = [f"export --format {name} -o OUT FILE" for name in ("folded", "pprof", "html")]
    commands = ["info FILE", "verify FILE", "report FILE", "diff FILE FILE", "topdown FILE"]
    sizes = {f"{SAMPLES // 10:,} samples": small, f"{SAMPLES:,} samples": large}
    for command in *commands, *exports, "export --format perf -o OUT FILE":
        grow(command, sizes, folder / "out", 10)
    grow("export --format symbols -o OUT FILE", sizes, folder / "symbols", 10)

    fleets = {f"{count:,} files": copies(window, count) for count in (100, 1000)}
    for command in "report FILE", "report --by function,host FILE", "topdown FILE":
        grow(command, fleets, folder / "out", 1.2)
