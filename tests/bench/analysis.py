"""Reading a large recording."""

import os
from pathlib import Path

import table
from measure import Finished, timed
from scene import PERFS, TACHO, fresh, host, tacho_json

SAMPLES, FREQUENCY = 500000, 20000


def best(*command: object) -> Finished:
    return min((timed(*command) for _ in range(3)), key=lambda run: run.seconds)


def reading(folder: Path, quick: bool) -> None:
    path = fresh(folder) / "large.perf.data"
    with host():
        timed(TACHO, "record", "-e", "cpu-clock", "--stacks", "frame-pointers", "-F", FREQUENCY,
              "-d", SAMPLES / FREQUENCY / len(os.sched_getaffinity(0)), "-o", path)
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
