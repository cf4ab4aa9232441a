"""Topdown on an emulated PMU, and on a host whose units and CPUs come and go."""

import pytest

from harness import tacho_json
from metric_tables import SHARES, SOFTWARE, metric, share, write_tables

pytestmark = pytest.mark.statistical

# QEMU counts a cycle each nanosecond. The other events open and stay at zero.
ONE_EACH = pytest.approx([1, 1], rel=0.3)
UNUSED = [{"EventName": f"unused_{code}", "EventCode": hex(code)} for code in range(0x40, 0x4c)]
EMULATED = UNUSED + [
    {"EventName": "user_or_kernel", "EventCode": "0x11"},
    share("frontend_bound", "cpu_cycles:k / user_or_kernel"),
    share("backend_bound", "1 - frontend_bound"),
    share("gigahertz", "cpu_cycles / duration_time / 1e9", "Wide"),
    share("nothing", " + ".join(event["EventName"] for event in UNUSED), "Wide"),
]


def test_stall_events_that_do_not_count(arm64):
    """By its description this Neoverse N1 could tell stalled cycles."""
    described, = (pmu for pmu in arm64.json("tacho host --json --root /")["pmus"] if "cpuid" in pmu)
    assert described["topdown"] == "json-metrics"

    tried, = (pmu for pmu in arm64.json("tacho host --json")["pmus"] if "cpuid" in pmu)
    assert tried["topdown"] == "unavailable"
    assert "neoverse-n1 failed a trial" in tried["topdown_reason"]


def test_emulated_pmu_takes_turns_beside_the_sampler(arm64, tmp_path):
    tables = arm64.put(write_tables(tmp_path / "emulated", EMULATED, midr="0x410fd0c0"))

    # QEMU's counters can jump when this machine keeps one of its threads waiting.
    for _ in range(4):
        arm64.run(f"tacho record -e cycles -F 99 --stacks none --topdown --metric-tables {tables} "
                  "--metric wide -d 2s -o topdown.data")
        path = arm64.get("topdown.data")
        pmu, = tacho_json("topdown", "--by", "socket", path)["pmus"]
        rates = [metric(row, "gigahertz") for row in pmu["rows"]]
        if rates == ONE_EACH and 0 < pmu["shares"]["frontend_bound"] <= 1:
            break

    assert rates == ONE_EACH
    assert (pmu["name"], pmu["mechanism"]) == ("armv8_pmuv3", "json-metrics")
    assert 0 < pmu["shares"]["frontend_bound"] <= 1
    assert 0 < pmu["measured"] < 0.5
    assert metric(pmu, "nothing") == 0
    assert tacho_json("info", path)["samples"] > 0


def test_readings_of_a_big_endian_host(s390x, tmp_path):
    tables = s390x.put(write_tables(tmp_path / "software", SOFTWARE))
    s390x.run(f"tacho record --stacks none --topdown --metric-tables {tables} -o topdown.data "
              "-- ls /")
    pmu, = tacho_json("topdown", s390x.get("topdown.data"))["pmus"]
    assert pmu["shares"] == pytest.approx(SHARES)


def count_around(guest, tables, options, script):
    """`settle` in the script waits for tacho to have taken a few more readings."""
    return guest.json(f"""
        tacho topdown -d 5min -I 500ms --json --metric-tables {tables} -M work {options} &
        counter=$!
        sleeps() {{ grep ^voluntary /proc/$counter/status; }}
        settle() {{
            for i in 1 2 3; do
                before=$(sleeps)
                until [ "$(sleeps)" != "$before" ] && grep -q sigtimedwait /proc/$counter/wchan &&
                    grep -q '^Threads:.1$' /proc/$counter/status
                do sleep 0.2; done
            done
        }}
        settle
        {script}
        kill $counter
        wait $counter""")["pmus"]


def test_unit_across_a_restart_and_cpu_hotplug(amd64, tmp_path):
    tables = amd64.put(write_tables(tmp_path / "software", SOFTWARE))

    # The unit's only work is to touch 2560 pages on CPU 3 whenever it is told to.
    huge = "/sys/kernel/mm/transparent_hugepage/enabled"
    amd64.run(f"""
        echo never >{huge}
        mkfifo ask done
        systemd-run -q --unit touch --working-directory /work sh -c 'while :; do read x <ask
            taskset -c 3 dd if=/dev/zero of=/dev/null bs=10M count=1; echo >done; done'""")
    work = "echo >ask; read x <done"
    online = "/sys/devices/system/cpu/cpu3/online"
    try:
        pmu, = count_around(amd64, tables, "--unit touch", f"""
            {work}
            systemctl restart touch; settle; {work}; settle
            echo 0 >{online}; echo 1 >{online}; settle; {work}""")
    finally:
        amd64.run(f"echo 1 >{online}; systemctl stop touch; rm ask done; echo always >{huge}")

    assert pmu["shares"] == pytest.approx(SHARES)
    assert 3 * 2560 <= metric(pmu, "faults") < 4 * 2560, [metric(r, "faults") for r in pmu["rows"]]
