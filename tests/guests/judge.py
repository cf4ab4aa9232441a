"""What stock perf, on this machine, finds in a guest's recording."""

import re
import shlex
from collections import Counter

from harness import run, tacho


def perf_header(path, perf):
    return run(perf, "report", "--header-only", "-I", "-i", path).stdout


def perf_samples(path, perf="perf"):
    """(CPU, seconds since boot) of each sample."""
    text = run(perf, "script", "-F", "cpu,time", "-G", "-i", path).stdout
    return [(int(cpu), float(time)) for cpu, time in re.findall(r"\[(\d+)\] +([\d.]+):", text)]


def perf_functions(path, scratch, perf="perf"):
    """Samples by function, from the file's own symbols: none of the binaries is at its path."""
    command = tacho("export", "--format", "symbols", "-o", scratch / "symbols", path).stdout
    text = run(perf, *shlex.split(command)[1:], "--stdio", "--no-children", "-g", "none", "-F",
               "sample,sym").stdout
    found = Counter()
    for count, name in re.findall(r"^ +(\d+) +\[.\] (\S+)", text, re.MULTILINE):
        found[name] += int(count)
    return found


def folded_stacks(path):
    """Weights by the stacks that tacho finds, each a tuple from the outermost frame in."""
    lines = tacho("export", "--format", "folded", "-o", "-", path).stdout.splitlines()
    return Counter({tuple(stack.split(";")): int(weight)
                    for stack, weight in (line.rsplit(" ", 1) for line in lines)})
