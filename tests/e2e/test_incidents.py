"""Triggers, each fired by its cause, and what becomes of their incidents."""

import os
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from daemons import seconds
from harness import WORKLOADS, needs_root, perf_sample_count, run, tacho, tacho_json, wait_for

pytestmark = needs_root

SLOW = "[Recording always]\nFrequency=49\nStacks=frame-pointers\nWindow=500ms\n"
SPIN = "while :; do :; done"


def incidents(daemon):
    return [each for each in daemon.json("list")["windows"] if each["recording"] == "incidents"]


def wait_for_incidents(daemon, n):
    wait_for(lambda: len(daemon.windows("incidents")) >= n, f"{n} incidents")
    return incidents(daemon)


def trigger(daemon, name):
    return next(each for each in daemon.status()["triggers"] if each["name"] == name)


def remark(path):
    [found] = [each for each in tacho_json("info", path)["remarks"] if each["kind"] == "trigger"]
    return found


def test_one_file_holds_the_lead_up_and_the_aftermath_with_right_weights(daemons, tmp_path):
    daemon = daemons(SLOW).start()
    for name in "before", "after":
        (tmp_path / name).symlink_to(WORKLOADS / "acts-left")

    run(tmp_path / "before", "burn", 1200)
    reply = daemon.json("trigger", "--reason", "slow\x1b[0m page", "--after", "1h")
    assert daemon.recording()["frequency"] == 997
    run(tmp_path / "after", "burn", 600)
    daemon.stop()

    periods, samples = Counter(), Counter()
    for line in run("perf", "script", "-F", "comm,period", "-i", reply["path"]).stdout.splitlines():
        name, period = line.rsplit(maxsplit=1)
        periods[name.strip()] += int(period)
        samples[name.strip()] += 1
    assert 1.3 < periods["before"] / periods["after"] < 3
    assert samples["after"] > 5 * samples["before"]
    assert remark(reply["path"])["reason"] == "slow\x1b[0m page"

    daemon.start()
    assert "manual: slow\\x1b[0m page" in daemon.tacho("list").stdout
    assert "trigger manual fired: slow\\x1b[0m page" in daemon.log()
    assert f"trigger manual saved {reply['path']}" in daemon.log()


def test_each_change_of_rate_is_remarked(daemons, path):
    daemon = daemons(SLOW.replace("500ms", "1h")).start()
    daemon.tacho("trigger", "--after", "200ms", "--wait")
    daemon.tacho("dump", "--since", "1h", "-o", path)
    assert [each["message"] for each in tacho_json("info", path)["remarks"]
            if each["kind"] == "rate"] == [
        "sampling at 997 Hz, 20.3 times the rate that was set",
        "sampling at 49 Hz, the rate that was set"]


def test_a_dump_tells_a_rate_that_began_before_it_or_with_a_reload(daemons, path):
    def remarks(since):
        daemon.tacho("dump", "--since", since, "-o", path)
        return str(tacho_json("info", path)["remarks"])

    daemon = daemons(SLOW).start()
    daemon.wait_for_windows(1)
    daemon.configure(SLOW + "Frequency=99\nWindow=1h\n")
    daemon.tacho("reload")
    daemon.tacho("trigger", "--after", "1h")
    time.sleep(0.3)
    assert "sampling at 997 Hz" in remarks("100ms")
    assert "was set to a frequency of 99" in remarks("1h")


def test_the_budget_leaves_the_higher_rate_alone(daemons, spawn):
    daemon = daemons("CPUBudget=0.0001%\n" + SLOW).start()
    spawn("sh", "-c", SPIN)
    wait_for(lambda: daemon.recording()["frequency"] < 49, "the budget to bite")

    daemon.tacho("trigger", "--after", "2500ms")
    rates = []
    while (status := daemon.status())["triggers"][0]["state"] == "firing":
        rates.append(status["recordings"][0]["frequency"])
        time.sleep(0.1)
    assert rates[0] == 997 and rates == sorted(rates, reverse=True)
    assert rates.count(997) > len(rates) / 2
    assert daemon.recording()["frequency"] < 49


def test_a_killed_daemon_loses_neither_the_incident_nor_the_limits(daemons):
    daemon = daemons(SLOW + "[Trigger page]\nAfter=2s\nCooldown=1h\n").start()
    run(WORKLOADS / "acts-left", "burn", 300)
    daemon.wait_for_windows(1)
    reply = daemon.json("trigger", "page", "--reason", "then it died")
    daemon.kill()

    daemon.start()
    [incident] = wait_for_incidents(daemon, 1)
    assert (incident["path"], incident["reason"]) == (reply["path"], "then it died")
    assert "acts-left" in run("perf", "script", "-F", "comm", "-i", reply["path"]).stdout
    assert perf_sample_count(reply["path"]) == tacho_json("info", reply["path"])["samples"]
    assert "Cooldown= of [Trigger page]" in daemon.tacho("trigger", "page", status=1).stderr


def test_requests(daemons):
    daemon = daemons(SLOW + "[Trigger manual]\nAfter=0\nCooldown=0\nMaxPerDay=2\n").start()
    for arguments, words in [
        (["manul"], "did you mean 'manual'"), (["--after", "soon"], "after: "),
        (["--recording", "alway"], "did you mean 'always'"), (["--before", "0"], "save nothing"),
    ]:
        assert words in daemon.tacho("trigger", *arguments, status=1).stderr

    paths = [daemon.tacho("trigger", "--wait", "--reason", "€" * 9000).stdout for _ in range(2)]
    assert [f"{path}\n" for path in daemon.windows("incidents")] == paths
    assert [each["reason"] for each in incidents(daemon)] == ["€" * 341] * 2
    size = sum(path.stat().st_size for path in daemon.windows("incidents"))
    wait_for(lambda: (status := daemon.status())["store"]["size"] >=
             status["recordings"][0]["size"] + size, "the store to count them")
    status = daemon.status()
    assert status["store"]["windows"] == status["recordings"][0]["windows"]
    assert status["store"]["oldest"] == status["recordings"][0]["oldest"]
    assert "MaxPerDay=" in daemon.tacho("trigger", status=1).stderr

    daemon.stop()
    (daemon.store / "incidents" / ".logbook.json").write_text("[{")
    daemon.start().tacho("trigger", "--wait")
    assert "is damaged" in daemon.log()


def test_an_incident_that_is_cut_short_tells_its_true_end(daemons):
    daemon = daemons(SLOW).start()
    with daemon.connect() as connection:
        connection.send("Trigger", after="1h", wait=True)
        wait_for(lambda: daemon.recording()["frequency"] == 997, "the incident")
        daemon.stop()
        assert seconds(connection.receive()["parameters"]["end"]) <= time.time()


def test_nothing_recorded_is_a_failure(daemons):
    daemon = daemons(SLOW).start()
    daemon.tacho("pause")
    time.sleep(0.3)
    result = daemon.tacho("trigger", "--before", "1ms", "--after", "0", "--wait", status=1)
    assert "nothing of that time" in result.stderr


def test_a_paused_recording_uses_up_no_cooldown(daemons):
    daemon = daemons(SLOW + "[Trigger manual]\nBefore=0\nAfter=200ms\nCooldown=1h\n").start()
    daemon.tacho("pause")
    assert "is paused" in daemon.tacho("trigger", status=1).stderr
    daemon.tacho("resume")
    daemon.tacho("trigger", "--wait")
    assert len(daemon.windows("incidents")) == 1


def test_incidents_have_their_own_retention(daemons):
    daemon = daemons("MaxUse=64K\n" + SLOW.replace("500ms", "100ms")).start()
    first = daemon.wait_for_windows(1)[0]
    older, newer = (daemon.json("trigger", "--after", "0", "--wait")["path"] for _ in range(2))
    daemon.configure("MaxUse=64K\n" + SLOW.replace("500ms", "100ms") + "KeepFor=300ms\n")
    daemon.tacho("reload")
    wait_for(lambda: not first.exists(), "a window to be evicted")
    assert [each["path"] for each in incidents(daemon)] == [older, newer]

    daemon.configure("IncidentsMaxUse=0.0000001%\n" + SLOW)
    daemon.tacho("reload")
    wait_for(lambda: daemon.windows("incidents") == [Path(newer)], "only the newest to stay")

    daemon.configure("IncidentsKeepFor=1ms\n" + SLOW)
    daemon.tacho("reload")
    wait_for(lambda: not daemon.windows("incidents"), "the incidents to expire")


def test_cpu_usage_of_the_host(daemons, spawn):
    spawn("sh", "-c", SPIN)
    share = 30 / os.cpu_count()
    daemon = daemons(f"{SLOW}[Trigger busy]\nWhen=cpu-usage > {share}%\nFor=500ms\nAfter=100ms\n")
    [incident] = wait_for_incidents(daemon.start(), 1)

    assert incident["trigger"] == "busy" and "cpu-usage of the host" in incident["reason"]
    assert seconds(incident["end"]) - seconds(incident["fired"]) == pytest.approx(0.1, abs=0.05)
    assert remark(incident["path"])["readings"][-1]["percent"] > share
    assert incident["reason"] in tacho("info", incident["path"]).stdout

    wait_for(lambda: "Cooldown=" in daemon.log(), "the next firing to be held back")
    assert trigger(daemon, "busy")["incidents"] == 1


def test_a_unit_is_followed_across_restarts_and_reloads(cgroup, daemons):
    unit, _ = cgroup(f"spin{os.getpid()}.service")
    unit.rmdir()
    settings = (f"{SLOW}[Trigger spin]\nWhen=cpu-usage > 2%\nUnit={unit.name}\nFor=250ms\n"
                "After=0\nCooldown=0\n")
    daemon = daemons(settings + "MaxPerDay=1\n").start()

    for life in 1, 2:
        wait_for(lambda: trigger(daemon, "spin")["state"] == "waiting", "the unit to be missed")
        unit.mkdir()
        wait_for(lambda: trigger(daemon, "spin")["state"] == "polling", "the unit to be found")
        daemon.configure(f"{settings}MaxPerDay={life}\n")
        daemon.tacho("reload")
        assert trigger(daemon, "spin")["incidents"] == life - 1

        with subprocess.Popen(["sh", "-c", f"echo $$ >{unit}/cgroup.procs; {SPIN}"]) as process:
            try:
                assert unit.name in wait_for_incidents(daemon, life)[-1]["reason"]
            finally:
                process.kill()
        unit.rmdir()


def test_a_trigger_that_cannot_watch_says_why(cgroup, daemons):
    _, path = cgroup("no-quota")
    daemon = daemons(f"{SLOW}[Trigger t]\nWhen=cpu-throttling > 5%\nCGroup={path}\n").start()
    assert "CPUQuota=" in daemon.tacho("status", status=1).stdout
    assert daemon.recording()["state"] == "recording"


def test_saving_is_tried_again(daemons):
    daemon = daemons(SLOW).start()
    daemon.wait_for_windows(1)
    path = Path(daemon.json("trigger", "--after", "500ms")["path"])
    obstacle = path.with_name(path.name.replace("perf.data", "partial"))
    obstacle.mkdir()

    wait_for(lambda: trigger(daemon, "manual")["state"] == "failing", "the failure")
    assert "Is a directory" in daemon.tacho("status", status=1).stdout
    obstacle.rmdir()
    wait_for(lambda: trigger(daemon, "manual")["state"] == "ready", "the next attempt")
    assert [each["recording"] for each in tacho_json("info", path)["recordings"]] == ["always"]
