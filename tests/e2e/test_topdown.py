"""The real counting path, on software events where there is no PMU."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from daemons import seconds
from harness import TACHO, needs_root, perf_sample_count, run, tacho, tacho_json, wait_for
from metric_tables import SHARES, SOFTWARE, metric, share, write_tables

pytestmark = needs_root

PAGES = 4000

# For each line of input, a thread and a child touch so many pages each.
TOUCHER = f"""
import mmap, os, sys, threading
def touch():
    pages = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE)
    for i in range({PAGES}):
        pages[i * mmap.PAGESIZE] = 1
print(flush=True)
for line in sys.stdin:
    thread = threading.Thread(target=touch)
    thread.start()
    thread.join()
    if os.fork() == 0:
        touch()
        os._exit(0)
    os.wait()
    print(flush=True)
"""


def options_for(tables):
    return ["--topdown=json-metrics", "--metric-tables", tables]


@pytest.fixture
def software(tmp_path):
    return [*options_for(write_tables(tmp_path / "tables", SOFTWARE)), "--metric", "work"]


@pytest.fixture
def toucher(spawn):
    process = spawn(sys.executable, "-c", TOUCHER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def is_counting(pid):
    """It waits for signals only once its counters run."""
    return "sigtimedwait" in Path(f"/proc/{pid}/wchan").read_text()


def count_while_touching(spawn, toucher, *options):
    live = spawn(TACHO, "topdown", "-d", "5min", "--json", *options, stdout=subprocess.PIPE)
    wait_for(lambda: is_counting(live.pid), "the counters")
    toucher.stdin.write(b"\n")
    toucher.stdin.flush()
    toucher.stdout.readline()
    live.send_signal(signal.SIGINT)
    output, _ = live.communicate()
    assert live.returncode == 0
    return json.loads(output)["pmus"][0]


def test_process_with_new_threads_and_children(spawn, toucher, software):
    pmu = count_while_touching(spawn, toucher, "-p", toucher.pid, *software)
    assert pmu["scope"] == f"pid {toucher.pid}"
    assert pmu["shares"] == pytest.approx(SHARES)
    assert pmu["parts"] == {"backend_bound": {"memory_bound": pytest.approx(0.45)}}
    assert 2 * PAGES <= metric(pmu, "faults") < 2.5 * PAGES
    assert metric(pmu, "elapsed") == pytest.approx(pmu["seconds"])
    assert (pmu["measured"], pmu["bottleneck"]) == (1, "backend_bound")


def test_process_on_chosen_cpus_is_not_scaled_up(spawn, toucher, software):
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    pmu = count_while_touching(spawn, toucher, "-p", toucher.pid, "-C", cpus, *software)
    assert 2 * PAGES <= metric(pmu, "faults") < 2.5 * PAGES
    assert pmu["measured"] == 1


def test_whole_host_by_core(spawn, toucher, software):
    pmu = count_while_touching(spawn, toucher, "--by", "core", *software)
    assert metric(pmu, "faults") >= 2 * PAGES
    assert sum(metric(row, "faults") for row in pmu["rows"]) == pytest.approx(metric(pmu, "faults"))
    assert len(pmu["rows"]) == tacho_json("host")["cores"]


def test_sleeping_process_gives_no_data(toucher, software):
    wait_for(lambda: "pipe" in Path(f"/proc/{toucher.pid}/wchan").read_text(), "it to sleep")
    text = tacho("topdown", "-d", "50ms", "-p", toucher.pid, *software).stdout
    assert re.search(r"Backend bound +no data\n", text)
    assert "No data: nothing ran." in text and "%" not in text


def test_recorded_file_needs_no_tables(tmp_path, software):
    path = tmp_path / "store" / "one.perf.data"
    path.parent.mkdir()
    tacho("record", "-o", path, *software, "--", sys.executable, "-c", TOUCHER, input="\n")
    run("rm", "-r", tmp_path / "tables")

    pmu, = tacho_json("topdown", path)["pmus"]
    assert pmu["scope"] == "the command"
    assert pmu["shares"] == pytest.approx(SHARES)
    assert 2 * PAGES <= metric(pmu, "faults") < 3.5 * PAGES
    assert perf_sample_count(path) == tacho_json("info", path)["samples"] > 0

    assert "of that time" in tacho("topdown", "--until", "1h", path, status=1).stderr
    path.with_name("empty.perf.data").touch()
    text = tacho("topdown", "--by", "interval", path.parent).stdout
    assert re.search(r"Backend bound +60\.0%  #{24}\n +Memory bound +45\.0%  -{18}\n", text)
    assert "Backend bound: 60% of slots wait" in text
    assert re.search(r"\n  20\S+Z +10\.0% +5\.0% +60\.0% +25\.0% ", text)


def test_merged_files_keep_their_readings(tmp_path, software):
    paths = [tmp_path / f"{name}.perf.data" for name in "abc"]
    for path, more in zip(paths, ([], [], ["-C", "0"])):
        tacho("record", "-d", "200ms", "-o", path, *software, *more)
    tacho("export", "--format", "perf", "-o", tmp_path / "merged", *paths)

    apart = [tacho_json("topdown", path)["pmus"][0] for path in paths]
    host, first_cpu = tacho_json("topdown", tmp_path / "merged")["pmus"]
    assert metric(host, "cpu_time") == pytest.approx(sum(metric(p, "cpu_time") for p in apart[:2]))
    assert first_cpu == apart[2]


def test_a_cut_keeps_its_readings_and_a_copy_adds_none(tmp_path, software):
    whole, part = tmp_path / "whole", tmp_path / "part"
    tacho("record", "-d", "600ms", "-o", whole, *software)
    start = seconds(tacho_json("info", whole)["start"])
    span = "--since", f"@{start + 0.1:.3f}", "--until", f"@{start + 0.3:.3f}"
    tacho("export", "--format", "perf", *span, "-o", part, whole)

    assert tacho_json("topdown", part) == tacho_json("topdown", *span, whole)
    assert tacho_json("topdown", whole, part) == tacho_json("topdown", whole)
    costs = [tacho_json("info", path)["quality"]["cpu_ns"] for path in (part, whole)]
    assert 0 < costs[0] < costs[1] / 2

    later, merged = tmp_path / "later", tmp_path / "merged"
    time.sleep(0.5)
    tacho("record", "-d", "200ms", "-o", later, *software)
    info = tacho_json("info", later)
    tacho("export", "--format", "perf", "-o", merged, whole, later)
    tacho("export", "--format", "perf", "--since", f"@{seconds(info['start']) - 0.1:.3f}",
          "-o", part, merged)
    assert tacho_json("info", part)["quality"]["cpu_ns"] == info["quality"]["cpu_ns"]


def test_recordings_stay_apart_and_reload_reads_their_tables(daemons, tmp_path):
    tables = write_tables(tmp_path / "tables", SOFTWARE)
    daemon = daemons("".join(
        f"[Recording {name}]\nStacks=none\nWindow=300ms\nMetricTables={tables}\nMetric=typo\n"
        for name in ("always", "other"))).start()
    for name in "always", "other":
        daemon.wait_for_windows(1, name)
    assert [pmu["recording"] for pmu in tacho_json("topdown", daemon.store)["pmus"]
            ] == ["always", "other"]
    assert "not measuring typo" in daemon.tacho("status").stdout

    both = tmp_path / "both"
    tacho("export", "--format", "perf", "-o", both, *daemon.windows(), *daemon.windows("other"))
    assert {pmu["recording"] for pmu in tacho_json("topdown", both)["pmus"]} == {"always", "other"}

    assert daemon.json("reload")["restarted"] == []
    run("sed", "-i", "s|one / 10|one / 8|", *tables.rglob("metrics.json"))
    assert daemon.json("reload")["restarted"] == ["always", "other"]
    run("rm", "-r", tables)
    assert "mapfile.csv" in daemon.tacho("reload", status=1).stderr
    assert daemon.recording()["state"] == "recording"


def test_intervals(software):
    pmu, *_ = tacho_json("topdown", "-d", "300ms", "-I", "100ms", "-C", "0", *software)["pmus"]
    assert len(pmu["rows"]) == 3
    assert sum(row["seconds"] for row in pmu["rows"]) == pytest.approx(pmu["seconds"])


def test_file_without_topdown(tmp_path):
    tacho("record", "-d", "50ms", "-o", tmp_path / "plain")
    assert "record with --topdown" in tacho("topdown", tmp_path / "plain", status=1).stderr


def hardware_mechanisms():
    return {pmu.get("topdown") for pmu in tacho_json("host")["pmus"]} - {None, "unavailable"}


def test_unavailable_is_normal(tmp_path):
    if hardware_mechanisms():
        pytest.skip("this machine can measure topdown")
    tacho("record", "--topdown", "-d", "50ms", "-o", tmp_path / "file")
    for source in ["-d", "1h"], [tmp_path / "file"]:
        assert "Topdown is unavailable: " in tacho("topdown", *source).stdout


def test_agrees_with_perf_stat(spawn):
    if not hardware_mechanisms():
        pytest.skip("this machine has no PMU that can measure topdown")
    cpu = min(os.sched_getaffinity(0))
    busy = spawn("taskset", "-c", cpu, sys.executable, "-c", "while True: sum(range(1000))")
    ours = tacho_json("topdown", "-d", "2s", "-p", busy.pid)["pmus"]
    retiring = next(pmu["shares"].get("retiring") for pmu in ours if pmu["measured"])

    for group in "TopdownL1", "PipelineL1":
        theirs = run("perf", "stat", "-M", group, "-p", busy.pid, "sleep", "2", status=None).stderr
        if found := re.search(r"([\d.]+) (%|percent)[^\n#]*retiring", theirs):
            assert 100 * retiring == pytest.approx(float(found[1]), abs=5)
            return
    pytest.skip("this perf has no retiring metric for this CPU")


def test_bad_metrics_fail_alone(tmp_path):
    chain = [share(f"link{i}", f"link{i + 1} + link{i + 1}", "") for i in range(60)]
    tables = write_tables(tmp_path, chain + [
        share("link60", "1", ""),
        share("good", r"link40 * min(1, task\-clock)", "All"),
        share("deep", "link0", "All"),
        share("syntax", "1 +", "All"),
        share("loop", "1 + again", "All"),
        share("again", "LOOP", ""),
        share("absent", "no_such_event", "All"),
        share("uncore", r"no_such_pmu@event\=1@", "All"),
        share("literal", "#nonsense", "All"),
        share("\x1b[2Jescape", "1", "All"),
    ])
    command = "topdown", "-d", "20ms", *options_for(tables), "-M", "good,all,typo"

    pmu, *_ = tacho_json(*command)["pmus"]
    assert metric(pmu, "good") == 2 ** 20
    for name, cause in dict(deep="32 deep", syntax="character 4", loop="refers to itself",
                            absent="no event no_such_event", uncore="no PMU called no_such_pmu",
                            literal="#nonsense", typo="no such metric").items():
        assert cause in pmu["metrics"][name]["failure"]
    assert "\x1b" not in tacho(*command).stdout
    assert "none of the metrics" in tacho(*command[:-1], "typo", status=1).stderr


def test_tables_as_editors_save_them(tmp_path):
    tables = write_tables(tmp_path, SOFTWARE)
    for path in tables.rglob("*.*"):
        text = path.read_text().replace(",v1,any,", " , v1 , any ,").replace("\n", "\r\n")
        path.write_bytes(("\ufeff" + text + "\r\n").encode())

    for folder in tables, tables / "arch":
        pmu, *_ = tacho_json("topdown", "-d", "20ms", *options_for(folder))["pmus"]
        assert pmu["shares"]["frontend_bound"] == pytest.approx(0.1)

    for path in tables.rglob("*.json"):
        path.write_text("[\n{,}]")
    assert "metrics.json:2: " in tacho("topdown", "-d", "1s", *options_for(tables), status=1).stderr


@pytest.mark.parametrize("arguments, status, cause", [
    ("", 2, "either -d TIME or files"),
    ("-d 1s file", 2, "either -d TIME or files"),
    ("-d 0", 2, "too short"),
    ("-d 1s --by thread", 2, "core"),
    ("-d 1s -F 99", 2, "nothing is sampled"),
    ("-C 0 file", 2, "chosen when recording"),
    ("-d 1s -C 8000", 1, "CPU 8000 is not online"),
    ("-d 1s --unit no-such-unit", 1, "no-such-unit.service"),
    ("-d 1s -G /no/such/cgroup", 1, "/no/such/cgroup"),
    ("no-such-file", 1, "no-such-file"),
])
def test_refusals(arguments, status, cause):
    assert cause in tacho("topdown", *arguments.split(), status=status).stderr
