"""Holds what stock perf reads in a recording against what the `acts` workload says it did."""

import re
from collections import defaultdict, namedtuple

from harness import WORKLOADS, run

LEFT, RIGHT = WORKLOADS / "acts-left", WORKLOADS / "acts-right"
LEFT_LIBRARY, RIGHT_LIBRARY = WORKLOADS / "libacts-left.so", WORKLOADS / "libacts-right.so"

Sample = namedtuple("Sample", "comm pid tid cpu time period event address symbol binary")
Burn = namedtuple("Burn", "tid start end symbol comm")

SAMPLE = re.compile(r" *(.*?) +(-?\d+)/(-?\d+) +\[(\d+)\] +([\d.]+): +(\d+) +(\S+): +"
                    r"([0-9a-f]+) (.*) \((.*)\)")


def perf_samples(path, perf="perf"):
    fields = "comm,pid,tid,cpu,time,period,event,ip,sym,dso"
    lines = run(perf, "script", "--ns", "-G", "-F", fields, "-i", path).stdout.splitlines()
    kinds = (str, int, int, int, float, int, str, lambda text: int(text, 16), str, str)

    # Another program on the host may have a line break in its name.
    return [Sample(*(kind(field) for kind, field in zip(kinds, found.groups())))
            for found in map(SAMPLE.fullmatch, lines) if found]


def parse_burns(text):
    rows = (line.split(" ", 4) for line in text.splitlines())
    return [Burn(int(tid), float(start), float(end), *names) for tid, start, end, *names in rows]


def samples_by_burn(samples, burns):
    """The user-mode samples of each burn. No sample may have the name of another burn's code."""
    by_thread = defaultdict(list)
    for sample in samples:
        if sample.address < 1 << 63:
            by_thread[sample.tid].append(sample)

    found = {burn: [sample for sample in by_thread[burn.tid] if burn.start < sample.time < burn.end]
             for burn in burns}
    for burn, inside in found.items():
        for sample in inside:
            assert sample.symbol == burn.symbol or not sample.symbol.startswith("burn_"), burn
            assert sample.comm in (burn.comm, "[unknown]"), burn
    return found


def assert_named(samples, burns):
    """Every burn was sampled, with its own thread name, and nearly always in its own function."""
    assert burns
    found = samples_by_burn(samples, burns)
    for burn, inside in found.items():
        assert {sample.comm for sample in inside} == {burn.comm}, burn
        assert any(sample.symbol == burn.symbol for sample in inside), (burn, inside[:3])
        assert not any(sample.binary == "[unknown]" for sample in inside), burn

    named = [sample.symbol == burn.symbol for burn, inside in found.items() for sample in inside]
    assert sum(named) > 0.9 * len(named)
