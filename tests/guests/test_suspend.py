"""A suspend takes all CPUs but the first away, and their events with them, without any uevent."""

import pytest
from guest import Guest
from harness import wait_for

pytestmark = pytest.mark.statistical

# This guest's devices do send uevents as they resume, so their count is frozen.
SCRIPT = """
echo 1 >count; mount --bind count /sys/kernel/uevent_seqnum
echo processors >/sys/power/pm_test
echo 0 >/sys/module/suspend/parameters/pm_test_delay
tacho record -e cpu-clock:u -F 49 --stacks none -d 5min -o slept.data & recorder=$!
until grep -qs tacho-disk /proc/$recorder/task/*/comm; do sleep 0.2; done
taskset -c 1 /workloads/chains 1000 plain
echo mem >/sys/power/state
sleep 7
taskset -c 1 /workloads/chains 1000 calls
kill $recorder; wait
perf report --stdio --sort symbol -C 1 -i slept.data
echo "suspends: $(cat /sys/power/suspend_stats/success)"
"""


def test_sampling_goes_on_after_a_suspend_that_is_called_off(tmp_path):
    """This one leaves no trace in the clocks either. Only the console works after it."""
    with Guest("amd64", tmp_path, "2", randomized=False) as guest:
        guest.run(f"cat >script <<'END'{SCRIPT}END\n"
                  "systemd-run -d sh -c 'sleep 1; sh script 2>&1 | cat >/dev/ttyS0'")
        wait_for(lambda: "suspends: 1" in guest.text(tmp_path / "console"), "the report", 180)

    console = guest.text(tmp_path / "console")
    assert "] spin" in console and "] with_saves" in console
