"""Steps of the wall clock, which only a guest may take."""

import pytest

pytestmark = pytest.mark.statistical

YEAR = 365 * 86400
SETTINGS = """
[Daemon]
Socket=/work/clock/control
StateDirectory=/work/clock/store
CPUBudget=100%
KeepFree=0
[Recording steps]
Event=cpu-clock:u
Frequency=19
Stacks=none
Window=1h
"""
CLIENT = "--socket clock/control"


def test_each_step_of_the_clock_ends_a_window_and_keeps_the_order(amd64):
    def finished():
        windows = amd64.json(f"tacho list {CLIENT} --json")["windows"]
        return [window["path"] for window in windows if window["state"] == "finished"]

    def step(seconds, n_windows):
        amd64.run(f"date -s @$(($(date +%s) + {seconds}))")
        amd64.wait_for(f"[ $(ls clock/store/steps | grep -c perf.data) -ge {n_windows} ]")

    amd64.run(f"""
        mkdir clock && echo '{SETTINGS}' >clock/conf
        systemd-run -u clock -p Type=notify $(command -v tacho) daemon --config $PWD/clock/conf""")
    try:
        try:
            step(YEAR, 1)
            before = finished()
        finally:
            step(-YEAR, 2)

        after = finished()
        assert len(after) == 2 and after[:1] == before
        amd64.run(f"tacho verify {' '.join(after)}")

        gaps = amd64.json(f"tacho dump {CLIENT} --since 1h -o clock/dump --json")["gaps"]
        assert gaps[0]["ended_by"] == "the daemon started"
        assert "clock was set" in amd64.run(f"tacho info {after[1]}").stdout

        # Those fields exist only under systemd, so they are checked here.
        amd64.wait_for("journalctl -q TACHO_RECORDING=steps TACHO_EVENT=started | grep cpu-clock")
    finally:
        amd64.run("systemctl stop clock; rm -r clock")
