"""What the daemon's chores cost as its store grows."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import table
from measure import cpu_seconds, timed
from scene import BUILD, TACHO, Daemon, daemon, fresh, host, tacho_json, wait_for

SECOND, SAMPLE = 10**9, 9
IDLE = "MaxUse=100%\nKeepFree=0\n[Recording always]\nEnabled=no\nKeepFor=infinity\n"


def fill(shelf: Path, count: int) -> None:
    """A window of one sample for each of the last minutes."""
    shelf.mkdir(parents=True)
    first, windows = int(time.time()) - 60 * (count + 60), {}
    for minute in range(count):
        wall, start = first + 60 * minute, (1 + 60 * minute) * SECOND
        path = shelf / time.strftime("%Y%m%dT%H%M%S.000Z.perf.data", time.gmtime(wall))
        windows[path] = {
            "path": str(path), "start": start, "start_wall": wall * SECOND, "sockets": [0],
            **dict.fromkeys(["hostname", "release", "arch", "processor"], "any"),
            "events": [{"name": "cpu-clock", "type": 1}],
            "records": [{"type": SAMPLE, "time": start + 60 * SECOND - 1, "period": 1}]}
    subprocess.run(BUILD / "tests/tools/compose", check=True, text=True,
                   input="".join(json.dumps(window) + "\n" for window in windows.values()))
    for minute, path in enumerate(windows):
        os.utime(path, (0, first + 60 * (minute + 1)))


def stored(running: Daemon) -> int:
    return int(running.recording()["windows"])


def report(work: str, pid: int, cpu_before: float = 0, loop_before: float = 0) -> None:
    peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    table.row(work, f"{table.show(cpu_seconds(pid) - cpu_before, 'ms')} "
                    f"({table.show(loop_seconds(pid) - loop_before, 'ms')} on the event loop), "
                    f"{table.show(int(peak) * 1024, 'MB')}")


def loop_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / SECOND


@contextmanager
def measured(work: str, running: Daemon) -> Iterator[None]:
    """The daemon's CPU time and peak memory meanwhile."""
    Path(f"/proc/{running.pid}/clear_refs").write_text("5")
    before = cpu_seconds(running.pid), loop_seconds(running.pid)
    yield
    report(work, running.pid, *before)


def chores(folder: Path, count: int) -> None:
    root, work = fresh(folder) / "store", f"{count:,} stored windows"
    fill(root / "always", count)
    with daemon(folder / "run", IDLE, root) as running:
        wait_for(lambda: stored(running) == count)
        report(f"{work}: start-up", running.pid)
        for command, *options in (["status"], ["reload"], ["list"],
                                  ["dump", "--since", "1month", "-o", folder / "dump"]):
            with measured(f"{work}: `{command}`", running):
                timed(TACHO, command, "--socket", running.socket, *options)
        assert tacho_json("info", folder / "dump")["samples"] == count

    with host(), daemon(folder / "run", IDLE + "Enabled=yes\nFrequency=997", root) as running:
        time.sleep(3)
        os.kill(running.pid, signal.SIGKILL)
    with daemon(folder / "run", IDLE, root) as running:
        wait_for(lambda: not any(root.glob("*/*.journal")))
        report(f"{work}: start-up with recovery", running.pid)

        with (folder / "run/tacho.conf").open("a") as settings:
            settings.write("[Daemon]\nMaxUse=64K\n")
        with measured(f"{work}: retention removes all", running):
            timed(TACHO, "reload", "--socket", running.socket)
            # A listing waits for the round that is under way.
            assert len(tacho_json("list", "--socket", running.socket)["windows"]) <= 16


def long_dump(folder: Path, count: int) -> None:
    """At 600 times the shipped rate, 100 ms fill a window as a minute does."""
    root = fresh(folder) / "store"
    fast = f"CPUBudget=100%\n{IDLE}Enabled=yes\nFrequency={49 * 600}\nWindow=100ms"
    with host(), daemon(folder / "run", fast, root):
        time.sleep(count / 10)

    with daemon(folder / "run", IDLE, root) as running:
        wait_for(lambda: stored(running))
        work = f"`dump` of {stored(running):,} windows of a busy host"
        with measured(work, running):
            dump = tacho_json("dump", "--socket", running.socket, "--since", "1h", "-o",
                              folder / "dump")
        table.row(f"{work}: the file",
                  f"{dump['samples']:,} samples, {table.show(dump['size'], 'MB')}")


def store(folder: Path, quick: bool) -> None:
    for count in (1000, 10000):
        chores(folder, count)
    long_dump(folder, 144 if quick else 1440)
    fresh(folder)
