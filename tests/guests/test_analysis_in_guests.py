"""What only a kernel with modules, or a host with a PMU, can show."""

import pytest

from harness import new_perf, run, tacho, tacho_json

pytestmark = pytest.mark.statistical


def test_stock_perf_names_modules_from_exported_symbols(arm64, tmp_path):
    """Reading the shared folder goes through the 9p module."""
    arm64.run("""tacho record -e cpu-clock -F 499 -o perf.data -- \\
                     sh -c 'for i in $(seq 20); do ls -l /shared >/dev/null; done'""")
    path = arm64.get("perf.data")
    rows = tacho_json("report", path)["events"][0]["rows"]
    ours = {row["name"] for row in rows if "9p" in row["binary"]}
    tacho("export", "--format", "symbols", "-o", tmp_path, path)

    for perf in ("perf", new_perf()):
        text = run(perf, "--buildid-dir", tmp_path, "script", "-F", "ip,sym,dso", "-i", path).stdout
        theirs = {line.split()[1] for line in text.splitlines() if "9p" in line}
        assert len(ours & theirs) > 0.8 * len(ours) > 0


def test_off_cpu_gives_wall_time_where_the_default_is_cycles(arm64):
    arm64.run("tacho record --off-cpu -o perf.data -- sleep 1")
    (wall,) = tacho_json("report", "-e", "wall", arm64.get("perf.data"))["events"]
    assert wall["states"]["sleeping"] > 0.9e9 and wall["states"]["running"] > 0
