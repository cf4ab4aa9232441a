"""Measures tacho beside perf. docs/performance.md has the method and the latest figures."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import analysis
import recording
import scale
import stacks
import store
import table

SECTIONS = {
    "rolling": recording.rolling,
    "latency": recording.latency,
    "high-rate": recording.high_rate,
    "unwinding": stacks.unwinding,
    "whole": stacks.whole,
    "programs": stacks.programs,
    "default": stacks.default,
    "off-cpu": stacks.off_cpu,
    "discarded": stacks.discarded,
    "reading": analysis.reading,
    "analysis-growth": analysis.growth,
    "store": store.store,
    "cpus": scale.cpus,
    "threads": scale.threads,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter runs, and rougher figures")
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"of {', '.join(SECTIONS)}; all if none is given")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if os.geteuid() != 0:
        parser.error("sampling the whole host needs root")

    table.heading()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](Path(folder) / name, arguments.quick)
    if table.missed:
        print(f"\nMissed: {'; '.join(table.missed)}")
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main())
