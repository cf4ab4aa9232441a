"""What a running program and its children cost, counted the same way for tacho and perf."""

import ctypes
import os
import platform
import re
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def timed(*command: object, keep_output: bool = False) -> Finished:
    """Runs a program to its end. `time` starts it, or its peak memory would be Python's."""
    read_end, write_end = os.pipe()
    start = time.monotonic()
    process = subprocess.Popen(
        ["/usr/bin/time", "-f", "%M", "-o", f"/dev/fd/{write_end}", *map(str, command)],
        stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        pass_fds=[write_end], text=True, errors="replace")
    os.close(write_end)
    output = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    with open(read_end) as peak:
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return Finished(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024, output)


def family(pid: int) -> list[int]:
    children = [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children")
                for child in path.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def bpf_objects(pid: int, kind: str, field: str) -> int:
    """The sum of a field over the programs or maps that a process holds."""
    values = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            fields = dict(re.findall(r"^(\w+):\s+(\S+)", path.read_text(), re.M))
        except FileNotFoundError:
            continue
        if f"{kind}_type" in fields:
            values[fields[f"{kind}_id"]] = int(fields[field])
    return sum(values.values())


def cpu_seconds(pid: int) -> float:
    """Of all threads, children live and reaped, and BPF programs."""
    total = 0.0
    for member in family(pid):
        stat = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
        process_clock = ~member << 3 | 2
        total += time.clock_gettime(process_clock)
        total += (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
        total += bpf_objects(member, "prog", "run_time_ns") / 1e9
    return total


def memory_bytes(pid: int) -> int:
    """PSS, the rings that it leaves out, and BPF maps."""
    total = 0
    for member in family(pid):
        rollup = Path(f"/proc/{member}/smaps_rollup").read_text()
        total += sum(int(size) * 1024 for size in re.findall(r"^Pss: +(\d+)", rollup, re.M))
        maps = Path(f"/proc/{member}/maps").read_text()
        for start, end in re.findall(r"^(\w+)-(\w+) .*\[perf_event\]$", maps, re.M):
            total += int(end, 16) - int(start, 16)
        total += bpf_objects(member, "map", "memlock")
    return total


@contextmanager
def bpf_run_time_counted() -> Iterator[None]:
    """The kernel times BPF programs while this descriptor is open."""
    sys_bpf, enable_stats = {"x86_64": 321, "aarch64": 280}[platform.machine()], 32
    fd = ctypes.CDLL(None).syscall(sys_bpf, enable_stats, struct.pack("I", 0), 4)
    if fd < 0:
        raise OSError("cannot have BPF programs timed")
    try:
        yield
    finally:
        os.close(fd)
