"""Names taken on other architectures and on a kernel with modules, and read here."""

import pytest

from harness import tacho_json

pytestmark = pytest.mark.statistical


def rows(guest, *options):
    return tacho_json("report", *options, guest.get("perf.data"))["events"][0]["rows"]


def test_jit_code(foreign):
    foreign.run("""
        tacho record -e cpu-clock -F 199 -o perf.data -- /workloads/jit line=compiled burn=800
        rm /tmp/perf-*.map""")
    assert rows(foreign)[0]["name"] == "compiled"


def test_bpf_program(arm64):
    arm64.run("tacho record -e cpu-clock -F 199 -o perf.data -- /workloads/bpf-burn 500")
    assert rows(arm64)[0]["name"].endswith("_counts_down")


def test_modules(foreign):
    """Reading the shared folder goes through the 9p module."""
    foreign.run("""
        tacho record -e cpu-clock -F 499 -o perf.data -- \
            sh -c 'for i in $(seq 6); do ls -l /shared >/dev/null; done'""")
    in_modules = [row for row in rows(foreign) if "9p" in row["binary"]]
    assert any(row["name"].startswith("v9fs_") for row in in_modules)

    # On s390x a module starts with stubs that have no symbols.
    assert sum(row["named"] for row in in_modules) > len(in_modules) / 2
