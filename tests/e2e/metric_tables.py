"""Metric tables that work on any machine, because they are built on software events."""

import json
from pathlib import Path

MIDR = Path("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1")


def share(name, formula, group="TopdownL1"):
    return {"MetricName": name, "MetricExpr": formula, "MetricGroup": group}


# Anything that runs and takes minor faults comes out as 10, 5, 60 and 25%.
SOFTWARE = [
    {"MetricName": "one", "MetricExpr": r"task\-clock / software@config\=1@"},
    {"MetricName": "minor", "MetricExpr": r"min(1, d_ratio(minor\-faults, 1))"},
    share("frontend_bound", "one / 10"),
    share("bad_speculation", "one / 20"),
    share("backend_bound", "0.6 * one * minor"),
    share("retiring", "1 - frontend_bound - bad_speculation - backend_bound"),
    share("memory_bound", "backend_bound * 0.75", "TopdownL2"),
    share("faults", r"page\-faults", "Work"),
    {**share("cpu_time", r"task\-clock", "Work"), "ScaleUnit": "1e-9s"},
    share("elapsed", "duration_time", "Work"),
]
SHARES = {"frontend_bound": 0.1, "bad_speculation": 0.05, "backend_bound": 0.6, "retiring": 0.25}


def write_tables(folder, entries, midr=None):
    """A pmu-events folder with one table, for every x86 CPU and for one MIDR."""
    midr = midr or (MIDR.read_text().strip() if MIDR.exists() else "0x0")
    for arch, pattern in ("x86", ".*"), ("arm64", midr):
        (folder / "arch" / arch / "any").mkdir(parents=True)
        (folder / "arch" / arch / "mapfile.csv").write_text(f"{pattern},v1,any,core\n")
        (folder / "arch" / arch / "any/metrics.json").write_text(json.dumps(entries, indent=1))
    return folder


def metric(pmu, name):
    return pmu["metrics"][name]["value"]
