"""How much slower a workload runs while it is recorded. A virtual machine's speed drifts by far
more than that, so the recording is paused and resumed around many short runs."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

import table
from scene import TACHO, Daemon, output, running

SETTLE_SECONDS = 0.2

COMPRESSOR = """
import lzma, sys, time
data = open("/usr/bin/perf", "rb").read(4 << 20)
while sys.stdin.readline():
    start = time.monotonic()
    lzma.compress(data, preset=1)
    print(time.monotonic() - start, flush=True)
"""


@contextmanager
def compressors() -> Iterator[Callable[[], float]]:
    """Gives a function that has every CPU compress the same bytes, and returns their seconds."""
    def work() -> float:
        for worker in workers:
            assert worker.stdin
            os.write(worker.stdin.fileno(), b"\n")
        return sum(float(worker.stdout.readline()) for worker in workers if worker.stdout)

    with ExitStack() as stack:
        workers = [stack.enter_context(running("taskset", "-c", cpu, "/usr/bin/python3", "-c",
                                               COMPRESSOR, stdin=subprocess.PIPE,
                                               stdout=subprocess.PIPE))
                   for cpu in os.sched_getaffinity(0)]
        yield work


def measure(work: Callable[[], float], service: Daemon, pairs: int) -> list[float]:
    """Holds each recorded run against the paused ones before and after it."""
    def after(command: str) -> float:
        output(TACHO, command, "--socket", service.socket)
        time.sleep(SETTLE_SECONDS)
        return work()

    for _ in range(10):
        work()

    ratios, paused = [], after("pause")
    for _ in range(pairs):
        before, recorded, paused = paused, after("resume"), after("pause")
        ratios.append(2 * recorded / (before + paused) - 1)
    return ratios


def show(work: str, ratios: list[float], target: float | None = None) -> None:
    """The median, and the ranks that hold it with 95% confidence."""
    ratios, beyond = sorted(ratios), max(0, math.floor(len(ratios) / 2 - math.sqrt(len(ratios))))
    table.row(work, f"{median(ratios):.1%} ({ratios[beyond]:.1%} to {ratios[-1 - beyond]:.1%})",
              target=f"{target:.0%}" if target else "",
              met=median(ratios) <= target if target else None)
