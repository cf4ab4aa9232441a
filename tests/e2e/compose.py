"""Made-up recordings, for tests that must know every figure in advance."""

import json
from pathlib import Path

from harness import BUILD, run, tacho, tacho_json

SECOND = 10**9
START = 1000 * SECOND
START_WALL = 1798859520 * SECOND  # 2027-01-02T03:12:00Z

COMM, FORK, SAMPLE, MMAP2, KSYMBOL, CGROUP = 3, 7, 9, 10, 17, 19
KERNEL, USER, MADE_UP, EXEC, BUILD_ID = 1, 2, 0x2000, 0x2000, 0x4000
CONTEXTS = {KERNEL: -128, USER: -512}
BINARY_TABLE, KERNEL_TABLE, JIT_TABLE = range(3)

# Addresses are signed here, as JSON has them.
KERNEL_BASE, USER_BASE, BINARY_SIZE, FUNCTION_SIZE = -0x7f000000, 0x10000000, 0x1000000, 0x40

EVENTS = {"cpu-clock": (1, 0), "cycles": (0, 0), "instructions": (0, 1), "offcpu-time": (1, 10),
          "runqueue-time": (1, 10)}


class Recording:
    """A frame is "FUNCTION" or "BINARY`FUNCTION", and the binary "kernel" is the kernel."""

    def __init__(self, path, hostname="web-1", events=("cpu-clock",), start=0, labels=None,
                 recording="always", sockets=(0, 0, 1, 1)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path, self.events, self.time = path, list(events), START + int(start * SECOND)
        self.records, self.tables, self.cgroups, self.binaries, self.mapped = [], [], [], {}, set()
        self.notes = [{"type": 1, "value": {"recording": recording, "labels": labels or {}}}]
        self.header = {
            "path": str(path), "hostname": hostname, "release": "6.1.0", "arch": "x86_64",
            "processor": "Example processor", "memory_kb": 64 << 20, "sockets": sockets,
            "packages": [",".join(str(cpu) for cpu, own in enumerate(sockets) if own == socket)
                         for socket in sorted(set(sockets))],
            "start": self.time, "start_wall": START_WALL + self.time - START,
            "events": [{"name": name, "type": EVENTS[name][0], "config": EVENTS[name][1]}
                       for name in events],
        }
        self.add(MMAP2, misc=KERNEL | BUILD_ID, pid=-1, start=KERNEL_BASE, size=BINARY_SIZE,
                 offset=KERNEL_BASE, name="[kernel.kallsyms]_text", build=255)

    def add(self, kind, pid=1, tid=None, **fields):
        self.time += 1
        self.records.append(
            {"type": kind, "time": self.time, "pid": pid, "tid": tid or pid, **fields})

    def task(self, name, pid=1, tid=None):
        self.add(FORK, pid, tid, misc=MADE_UP, parent=pid if tid else 0)
        self.add(COMM, pid, tid, name=name)
        return self

    def address(self, frame, pid=1):
        """The mode and first address of the function, whose binary is then mapped."""
        binary, _, function = frame.rpartition("`")
        binary = binary or "app"
        functions = self.binaries.setdefault(binary, {})
        offset = functions.setdefault(function, (len(functions) + 1) * FUNCTION_SIZE)
        if binary == "kernel":
            return KERNEL, KERNEL_BASE + offset

        build = 1 + list(self.binaries).index(binary)
        base = USER_BASE + build * BINARY_SIZE
        if (pid, binary) not in self.mapped:
            self.mapped.add((pid, binary))
            self.add(MMAP2, pid, misc=USER | BUILD_ID, start=base, size=BINARY_SIZE, build=build,
                     name=f"/nowhere/{binary}")
        return USER, base + offset

    def sample(self, frames, weight=1, pid=1, tid=None, event=None, cpu=0, cgroup="/", at=None):
        """`frames` go from the root to the leaf. Each call is its function's last instruction."""
        if at is not None:
            self.time = max(self.time, self.header["start"] + int(at * SECOND))
        if cgroup not in self.cgroups:
            self.cgroups.append(cgroup)
            self.add(CGROUP, cgroup=len(self.cgroups), name=cgroup)

        chain, modes = [], []
        for frame in reversed(frames.split() if isinstance(frames, str) else frames):
            mode, address = self.address(frame, pid) if isinstance(frame, str) else frame
            chain += [address + FUNCTION_SIZE - 1] if mode in modes else [CONTEXTS[mode], address]
            modes.append(mode)
        self.add(SAMPLE, pid, tid, misc=modes[0], ip=chain[1], chain=chain, period=weight, cpu=cpu,
                 event=self.events.index(event) if event else 0,
                 cgroup=self.cgroups.index(cgroup) + 1)
        return self

    def describe(self):
        tables = [{"scope": KERNEL_TABLE if binary == "kernel" else BINARY_TABLE, "build": build,
                   "symbols": [{"name": name, "size": FUNCTION_SIZE,
                                "start": offset + (KERNEL_BASE if binary == "kernel" else 0)}
                               for name, offset in functions.items()]}
                  for build, (binary, functions) in enumerate(self.binaries.items(), 1)]
        return json.dumps({**self.header, "records": self.records, "notes": self.notes,
                           "tables": tables + self.tables}) + "\n"

    def write(self):
        write_all([self])
        return self.path


def write_all(recordings):
    run(BUILD / "tests" / "tools" / "compose",
        input="".join(each.describe() for each in recordings))


def weights(*arguments, column="self", **options):
    """The top rows of a report of one event that have any weight."""
    (event,) = tacho_json("report", *arguments, **options)["events"]
    return {row["name"]: row[column] for row in event["rows"] if row[column]}


def folded(*arguments):
    lines = tacho("export", "--format", "folded", "-o", "-", *arguments).stdout.splitlines()
    return {stack: int(weight) for stack, _, weight in (line.rpartition(" ") for line in lines)}
