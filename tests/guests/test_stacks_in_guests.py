"""Both unwinders and off-CPU time on Linux 6.1, whose verifier is the strictest that we support."""

import pytest
from stacks import (SCRIPT, SHALLOW, assert_hail, assert_jumps, assert_scenes, assert_waits,
                    parse_stacks)

pytestmark = pytest.mark.statistical


@pytest.fixture(params=["arm64", "amd64"])
def guest(request):
    return request.getfixturevalue(request.param)


def record(guest, options, command):
    """Returns what the command printed, the stacks and the counters."""
    printed = guest.run(f"tacho record -e cpu-clock {options} -o stacks.data -- {command}").stdout
    stacks = parse_stacks(guest.run(f"perf {' '.join(SCRIPT)} -i stacks.data").stdout)
    return printed, stacks, guest.json("tacho info --json stacks.data; rm stacks.data")["quality"]


def test_known_chains(guest):
    """The first samples of each scene are copies, and the later ones are walked in the kernel."""
    scenes = " ".join([*SHALLOW, "thread"] * 3)
    variants = ["chains", "chains-static"] + ["chains-signed"] * (guest.arch == "arm64")

    # On arm64, glibc's table for its lazy resolver is wrong.
    first, *others = [f"LD_BIND_NOW=1 /workloads/{variant} 40 {scenes}" for variant in variants]

    # An emulated recorder needs seconds to read its first binaries, and teaches BPF nothing till
    # it has caught up: that is, till it sleeps with its rings empty.
    caught_up = "until grep -Eq \"epoll|ep_poll\" /proc/$PPID/wchan; do sleep 1; done"
    script = "; ".join([first, caught_up, first, *others])

    _, stacks, counters = record(guest, "--unwinder bpf -F 400", f"sh -c '{script}'")
    assert_scenes(stacks, SHALLOW)
    assert 0 < counters["stacks_bpf"] < counters["stacks"]


def test_samples_on_the_way_into_a_signal_handler(arm64):
    """Here one in 200 finds the handler's address beside the old return address."""
    _, stacks, counters = record(arm64, "--unwinder copy -F 500", "/workloads/chains 3000 hail")
    assert_hail(stacks)
    assert counters["stacks_cut"]["signal"] > 0


def test_frames_that_an_exception_leaves(arm64):
    folded = arm64.run("""
        tacho record -e cpu-clock --unwinder copy -F 500 -o j.data -- /workloads/jumps 3000 throw
        tacho export --format folded -o - j.data; rm j.data""").stdout
    assert_jumps(folded, "throw")


def test_off_cpu(guest):
    report, stacks, _ = record(guest, "--off-cpu -F 20", "/workloads/waits known")

    # Under emulation, going to sleep and waking take a good part of a short nap.
    assert_waits(stacks, report.split("in_naps")[0])
