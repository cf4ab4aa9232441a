"""Names taken on other architectures and on a kernel with modules, and read here."""

from harness import tacho_json


def rows(guest, *options):
    return tacho_json("report", *options, guest.get("perf.data"))["events"][0]["rows"]


def test_jit_and_bpf_code_and_its_callers(foreign):
    foreign.run("""
        sysctl -w net.core.bpf_jit_enable=1
        tacho record -e cpu-clock -F 199 -o perf.data -- \
            sh -c '/workloads/jit line=compiled burn=800; /workloads/bpf-burn 500'
        rm /tmp/perf-*.map""")
    found = rows(foreign)
    first, second = sorted(row["name"] for row in found[:2])
    assert first.startswith("bpf_prog_") and first.endswith("_counts_down")
    assert second == "compiled"
    assert {"main", "bpf_test_run"} <= {row["name"] for row in found}


def test_modules(foreign):
    """Reading the shared folder goes through the 9p module."""
    foreign.run("""
        tacho record -e cpu-clock -F 499 -o perf.data -- \
            sh -c 'for i in $(seq 20); do ls -l /shared >/dev/null; done'""")
    in_modules = [row for row in rows(foreign) if "9p" in row["binary"]]
    assert any(row["name"].startswith("v9fs_") for row in in_modules)
    assert all(row["named"] for row in in_modules)
