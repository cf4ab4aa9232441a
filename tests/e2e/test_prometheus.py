"""MetricsFile= and the shipped alert rules, as promtool judges them."""

import json
import re
import time

from daemons import ALWAYS
from harness import SOURCE, WORKLOADS, needs_root, rig, run, wait_for

RULES = SOURCE / "config" / "prometheus-alerts.yml"
TRIGGER = "[Trigger manual]\nWhen=cpu-usage > 99%\nFor=1h\nRecording=always\n"


def promtool(*arguments, **options):
    return run(rig("promtool") / "bin" / "promtool", *arguments, **options)


def settings(path):
    return f"MetricsFile={path}\nMetricsInterval=1s\n{ALWAYS}"


def values(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}


@needs_root
def test_the_file_follows_the_daemon(daemons, tmp_path):
    path = tmp_path / "tacho.prom"
    started = time.time()
    daemon = daemons(settings(path) + TRIGGER).start()
    run(WORKLOADS / "acts-left", "burn", "200")
    daemon.wait_for_windows(1)
    before = daemon.recording()["samples"]
    samples = 'tacho_samples_total{recording="always"}'
    newest = 'tacho_last_window_timestamp_seconds{recording="always"}'
    wait_for(lambda: values(path).get(samples, 0) >= before and newest in values(path), "metrics")

    found = values(path)
    assert 0 < found[samples] <= daemon.recording()["samples"]
    assert started < found[newest] <= time.time()
    assert found["tacho_healthy"] == 1 and found["tacho_store_size_bytes"] > 0
    assert path.stat().st_mode & 0o777 == 0o644
    promtool("check", "metrics", input=path.read_text())

    # Whatever is declared or alerted on has a value; only topdown needs a PMU.
    named = set(re.findall(r"tacho_\w+", path.read_text() + RULES.read_text()))
    assert named - {series.split("{")[0] for series in found} <= {"tacho_topdown_ratio"}

    daemon.stop()
    assert not list(tmp_path.iterdir())


@needs_root
def test_a_missing_folder_is_said_once_and_reload_moves_the_file(daemons, tmp_path):
    first, second = tmp_path / "later" / "a.prom", tmp_path / "b.prom"
    daemon = daemons(settings(first)).start()
    wait_for(lambda: "cannot write" in daemon.log(), "the complaint")
    assert "MetricsFile=: cannot write" in daemon.tacho("status").stdout
    first.parent.mkdir()
    wait_for(lambda: not daemon.status()["warnings"], "the warning to go")
    assert first.exists()
    assert daemon.log().count("cannot write") == 1

    daemon.configure(settings(second))
    daemon.tacho("reload")
    wait_for(second.exists, "the moved file")
    assert not first.exists()

    daemon.configure(settings(tmp_path / "metrics.txt"))
    assert "end it with .prom" in daemon.tacho("reload", status=1).stderr
    daemon.configure(ALWAYS)
    daemon.tacho("reload")
    wait_for(lambda: not second.exists(), "the file to go")


def test_each_alert_fires_on_its_fault_alone(tmp_path):
    always = '{recording="always"}'
    healthy = {
        "up": "1x90", "tacho_healthy": "1x90", "tacho_sampling_rate_ratio": "1x90",
        'tacho_recording_state{recording="always",state="recording"}': "1x90",
        f"tacho_last_window_timestamp_seconds{always}": "0+60x90",
        f"tacho_samples_total{always}": "0+1000x90", f"tacho_lost_samples_total{always}": "0+1x90",
        'tacho_incidents_total{trigger="busy"}': "3x90",
    }
    faults = {
        "TachoGone": {"tacho_healthy": "1x30 stale"},
        "TachoFailing": {"tacho_healthy": "0x90"},
        "TachoNoNewWindows": {f"tacho_last_window_timestamp_seconds{always}": "0x90"},
        "TachoLosingSamples": {f"tacho_lost_samples_total{always}": "0+20x90"},
        "TachoOverBudget": {"tacho_sampling_rate_ratio": "0.25x90"},
        "TachoIncident": {'tacho_incidents_total{trigger="busy"}': "3x85 4x5"},
    }
    assert set(faults) == set(re.findall(r"alert: (\w+)", RULES.read_text()))

    tests = [{
        "interval": "1m",
        "input_series": [{"series": series, "values": numbers}
                         for series, numbers in (healthy | fault).items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "90m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}],
    } for alert, fault in faults.items()]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "test.yml")
