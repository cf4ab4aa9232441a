"""Holds the call chains that stock perf shows against those that the workloads have."""

import re
from collections import Counter, namedtuple

from harness import run

Stack = namedtuple("Stack", "pid tid time period event kernel user")

SCRIPT = "script --max-stack 2000 --no-inline -F pid,tid,time,period,event,ip,sym".split()
# A task that has been reaped has the id -1.
HEAD = re.compile(r"(-?\d+)/(-?\d+) +(\S+): +(\d+) +(\S+):")

# Leaf first. What the C library calls its inner functions depends on its debug symbols.
LIBC = r"(?:(?!scene_|repeat |main )\S+ )"
SCENES = {
    "plain": "(spin )?scene_plain ",
    "calls": rf"((tiny_leaf |{LIBC})?with_saves )?scene_calls ",
    "signal": rf"((spin )?on_signal \S+ )?{LIBC}{{0,4}}scene_signal ",
    "vdso": rf"{LIBC}{{0,4}}scene_vdso ",
    "syscall": rf"{LIBC}{{0,4}}scene_syscall ",
    "realign": rf"((spin )?realigned |{LIBC})?scene_realign ",
    "deep": "(spin (descend ){500}|(descend ){0,500})scene_deep ",
    "huge": rf"((spin |{LIBC})?huge_frame )?scene_huge ",
}
BELOW = rf"repeat (main {LIBC}{{2}}_start |thread_main {LIBC}{{2}})"

# The chain that most of a scene's samples have, and that some must.
TYPICAL = {
    "plain": "spin scene_plain ",
    "calls": r"\S+ with_saves scene_calls ",
    "signal": r"spin on_signal \S+ await_signal scene_signal ",
    "vdso": r"(\S+ )+\S*clock_gettime\S* scene_vdso ",
    "syscall": r"\S*read\S* scene_syscall ",
    "realign": "spin realigned scene_realign ",
    "deep": "spin (descend ){500}scene_deep ",
    "huge": "spin huge_frame scene_huge ",
}
SHALLOW = [scene for scene in SCENES if scene not in ("deep", "huge")]
OWN = re.compile(r"\b(spin|tiny_leaf|with_saves|on_signal|await_signal|realigned|scene_\w+) ")


def parse_stacks(text):
    """Frames become one string, each name followed by a space."""
    stacks = []
    for block in text.strip().split("\n\n"):
        head, *lines = block.strip().splitlines()
        pid, tid, time, period, event = HEAD.match(head).groups()
        frames = [line.split(None, 1) for line in lines]
        kernel = "".join(f"{name} " for address, name in frames if int(address, 16) >> 63)
        user = "".join(f"{name} " for address, name in frames if not int(address, 16) >> 63)
        stacks.append(Stack(int(pid), int(tid), float(time), int(period), event, kernel, user))
    return stacks


def perf_stacks(path, perf="perf"):
    return parse_stacks(run(perf, *SCRIPT, "-i", path).stdout)


def assert_scenes(stacks, scenes):
    """Nearly all samples in the scenes' code have their exact chain, and the rest a part of it."""
    chains = Counter(stack.user for stack in stacks
                     if OWN.search(stack.user) and "_dl_runtime_resolve" not in stack.user)
    exact = re.compile(f"({'|'.join(SCENES[scene] for scene in scenes)}){BELOW}")
    others = {chain: n for chain, n in chains.items() if not exact.fullmatch(chain)}

    for chain in others:
        leaf_only = len(chain.split()) == 1
        assert leaf_only or any(whole.startswith(chain) for whole in chains.keys() - others), chain
    assert sum(others.values()) <= 0.01 * chains.total(), others
    for scene in scenes:
        assert any(re.match(TYPICAL[scene], chain) for chain in chains), scene


def assert_hail(stacks):
    """A handler is called by the trampoline, which interrupted kill(), or else by nothing known."""
    chains = Counter(stack.user for stack in stacks if stack.user.startswith("on_hail "))
    chains.pop("on_hail ", None)
    assert chains
    for chain in chains:
        assert re.fullmatch(rf"on_hail \S+ \S*kill scene_hail {BELOW}", chain), chains


JUMPS = {
    "throw": r"(_Unwind_ForcedUnwind throw_inner|_Unwind_Resume) throw_middle throw_outer play ",
    "swap": r"\S*swapcontext\S* (swap_back|swap_over play) ",
    "fault": r"on_fault \S+ fault_at_once fault play ",
}


def assert_jumps(folded, how):
    """From the function that jumps, each chain goes on rightly or not at all."""
    chains = [" ".join(line.split()[0].split(";")[:0:-1]) + " " for line in folded.splitlines()]
    jumper = {"throw": r"_Unwind_(ForcedUnwind|Resume)", "swap": r"\S*swapcontext",
              "fault": "on_fault"}[how]
    tails = Counter(found[1] for chain in chains
                    if (found := re.search(rf"(?:^| )({jumper} \S.*)", chain)))
    assert tails
    assert all(re.match(JUMPS[how], tail) for tail in tails), tails


def assert_waits(stacks, report, tolerance=0.05):
    """`report` is what the workload printed: a function and its nanoseconds on each line."""
    expected = dict(line.split() for line in report.splitlines() if line.startswith("in_"))
    assert expected
    for function, nanoseconds in expected.items():
        found = sum(stack.period for stack in stacks
                    if stack.event in ("offcpu-time", "runqueue-time")
                    and re.search(rf"\b{function} measure .*main .*_start $", stack.user))
        assert abs(found / int(nanoseconds) - 1) < tolerance, (function, found, nanoseconds)
