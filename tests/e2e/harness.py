"""What the end-to-end tests share: the programs under test, and stock perf as the judge."""

import functools
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TACHO_BUILD", SOURCE / "build")).resolve()
TACHO = BUILD / "tacho"
WORKLOADS = BUILD / "tests" / "workloads"

# Debian sets this for every login, and no test may depend on the network.
os.environ.pop("DEBUGINFOD_URLS", None)

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="sampling the whole host needs root")


def run(*command, status=0, **options):
    """Runs a program and checks its exit status, unless that is None."""
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 120, **options}
    if not options["text"]:
        del options["errors"]
    result = subprocess.run([str(word) for word in command], **options)
    assert status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
    return result


def tacho(*arguments, **options):
    return run(TACHO, *arguments, **options)


def tacho_json(*arguments, **options):
    return json.loads(tacho(*arguments, "--json", **options).stdout)


def perf_sample_count(path, perf="perf"):
    """perf often exits 0 on a broken file, so tests compare this."""
    found = re.search(r"SAMPLE events: +(\d+)", run(perf, "report", "--stats", "-i", path).stdout)
    return int(found[1]) if found else 0


@functools.cache
def rig(*name):
    """The folder of one of scripts/rig's rigs. The first use on a machine downloads it."""
    return Path(run(SOURCE / "scripts" / "rig", *name, timeout=900).stdout.strip())


def new_perf():
    """The newest perf that Debian has; plain "perf" is Debian 12's 6.1."""
    return rig("perf") / "bin" / "perf"


def perfparser_sample_count(path):
    """What hotspot would show. It finds nothing in compressed files, and exits 0 all the same."""
    parser = rig("perfparser") / "bin" / "hotspot-perfparser"
    statistics = run(parser, "--input", path, "--print-stats").stdout
    return int(re.search(r"samples: (\d+)", statistics)[1])


def outside_data(name):
    """A path among other projects' test files, which are not part of this one."""
    path = Path(os.environ.get("TACHO_TEST_DATA", SOURCE.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"no outside test data for {name}; set TACHO_TEST_DATA")
    return path


def wait_for(condition, what, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result
