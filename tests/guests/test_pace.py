"""How often the daemon wakes, which only a guest is calm enough to show."""

import pytest

pytestmark = pytest.mark.statistical

SETTINGS = """
[Daemon]
Socket=/work/pace/control
StateDirectory=/work/pace/store
CPUBudget=100%
KeepFree=0
[Recording pace]
Event=cpu-clock:u
Frequency=1
Stacks=none
Topdown=off
Window=1h
"""

# Each drain reads one file, and each wake-up a descriptor.
READS = "sed -n 's/^syscr: //p' /proc/$(cat pace/pid)/task/$(cat pace/pid)/io"


def test_a_calm_host_is_drained_less_often_than_a_busy_one(arm64):
    def reads_during(command):
        before, after = arm64.run(f"{READS}; {command}; {READS}").stdout.split()
        return int(after) - int(before)

    arm64.run(f"""
        mkdir pace && echo '{SETTINGS}' >pace/conf
        tacho daemon --config pace/conf &
        echo $! >pace/pid""")
    try:
        arm64.wait_for("ls pace/store/pace/*.journal")
        arm64.run("sleep 5")
        calm = reads_during("sleep 10")
        busy = reads_during("timeout 10 sh -c 'while :; do sleep 0.2; done' || true")
        assert calm < 0.6 * busy
    finally:
        arm64.run("kill $(cat pace/pid); while [ -e pace/control ]; do sleep 0.2; done; rm -r pace")
