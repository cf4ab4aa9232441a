"""The triggers that need PSI and cgroup controllers, each fired by its cause under systemd."""

import pytest

pytestmark = pytest.mark.statistical

SETTINGS = """
[Daemon]
Socket=/run/triggers.socket
StateDirectory=/work/triggers
CPUBudget=100%
[Recording always]
Frequency=19
Stacks=none
Topdown=no
"""
TRIGGERS = {
    "host-cpu": "When=cpu-pressure > 30%",
    "cpu": "When=cpu-pressure > 30%\nUnit=crowd",
    "memory": "When=memory-pressure > 5%\nUnit=squeezed",
    "io": "When=io-pressure > 5%\nUnit=writer",
    "throttled": "When=cpu-throttling > 50%\nUnit=capped\nFor=1s",
    "killed": "When=oom-kill\nUnit=hog",
    "host-killed": "When=oom-kill",
    "bystander": "When=oom-kill\nUnit=idler",
}
TACHO = "TACHO_SOCKET=/run/triggers.socket tacho"
SPIN = "sh -c 'while :; do :; done'"
RUN = "systemd-run -q --collect -u"


@pytest.fixture(scope="module")
def guest(amd64):
    sections = "".join(f"[Trigger {name}]\n{lines}\nAfter=0\n" for name, lines in TRIGGERS.items())
    amd64.run(f"""cat >triggers.conf <<'END'\n{SETTINGS}{sections}END
        {RUN} idler sleep 1000
        {RUN} triggers -p Type=notify $(command -v tacho) daemon --config /work/triggers.conf""")
    yield amd64
    print(amd64.run("""
        systemctl stop triggers idler crowd squeezed writer capped hog || true
        journalctl -q -u triggers
        rm -rf triggers triggers.conf /var/tmp/written""").stdout)


def wait_for_state(guest, name, state):
    guest.wait_for(f"""{TACHO} status --json |
        jq -e '.triggers[] | select(.name == "{name}") | .state == "{state}"'""")


def wait_for_reason(guest, name):
    guest.wait_for(f"""{TACHO} list --json | jq -e '.windows | any(.trigger == "{name}")'""")
    windows = guest.json(f"{TACHO} list --json")["windows"]
    return next(each["reason"] for each in windows if each.get("trigger") == name)


def test_cpu_pressure_wakes_a_sleeping_watch(guest):
    guest.run(f"""{RUN} crowd -p CPUAffinity=0 sh -c \
        "until [ -e /run/go ]; do sleep 0.3; done; {SPIN} & {SPIN}" """)
    wait_for_state(guest, "cpu", "notified")
    guest.run("sleep 1.5; touch /run/go")
    assert "cpu-pressure of crowd.service" in wait_for_reason(guest, "cpu")
    assert "cpu-pressure of the host" in wait_for_reason(guest, "host-cpu")
    guest.run("systemctl stop crowd; rm /run/go")
    wait_for_state(guest, "cpu", "waiting")


def test_throttling_and_the_other_pressures(guest):
    guest.run(f"""
        {RUN} capped -p CPUQuota=5% {SPIN}
        {RUN} squeezed -p MemoryHigh=4M dd if=/dev/zero of=/dev/null bs=32M
        {RUN} writer -p 'IOWriteIOPSMax=/dev/vda 5' \
            dd if=/dev/zero of=/var/tmp/written bs=4k count=5000 oflag=direct""")
    assert "cpu-throttling of capped.service" in wait_for_reason(guest, "throttled")
    assert "memory-pressure of squeezed.service" in wait_for_reason(guest, "memory")
    assert "io-pressure of writer.service" in wait_for_reason(guest, "io")
    guest.run("systemctl kill -s KILL capped squeezed writer")


def test_an_oom_kill_counts_even_if_the_cgroup_has_gone_since(guest):
    guest.run(f"""{RUN} hog -p MemoryMax=8M -p MemorySwapMax=0 sh -c \
        'until [ -e /run/go ]; do sleep 0.3; done; exec dd if=/dev/zero of=/dev/null bs=64M'""")
    wait_for_state(guest, "killed", "notified")
    guest.run("systemctl kill --kill-whom=main -s STOP triggers; touch /run/go")
    guest.wait_for("[ ! -e /sys/fs/cgroup/system.slice/hog.service ]")
    guest.run("systemctl kill --kill-whom=main -s CONT triggers; rm /run/go")

    assert wait_for_reason(guest, "killed") == "1 OOM kill in hog.service"
    assert wait_for_reason(guest, "host-killed") == "1 OOM kill on the host"
    triggers = guest.json(f"{TACHO} status --json")["triggers"]
    assert [each["incidents"] for each in triggers if each["name"] == "bystander"] == [0]
    assert guest.run("journalctl -q TACHO_EVENT=incident-saved TACHO_TRIGGER=killed").stdout


def test_doctor_knows_debians_paranoid_level(guest):
    report = guest.json(f"""setpriv --bounding-set=-all,+perfmon --inh-caps=-all \
        env {TACHO} doctor --json || true""")
    found = {check["name"]: check for check in report["checks"]}
    assert not report["ok"] and "CAP_SYS_ADMIN" in found["whole-host"]["finding"]
    assert found["psi"]["ok"] and found["cgroup-v2"]["ok"] and found["daemon"]["ok"]
