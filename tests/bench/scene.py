"""The programs that are measured, and the work that goes on around them."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TACHO_BUILD", SOURCE / "build")).resolve()
TACHO = BUILD / "tacho"
PERFS = {"perf 6.1": "perf", "perf 7.3": os.environ["NEW_PERF"]}
TUNED = ["--buildid-mmap", "--no-bpf-event", "-e", "cpu-clock"]

PYTHON_WORK = """
import json, re
while True:
    text = json.dumps([{"key": i, "name": str(i) * 3} for i in range(5000)])
    sorted(json.loads(text), key=lambda row: row["name"]), re.findall(r"[0-9]+", text)
"""

DATABASE_WORK = """
import sqlite3
db = sqlite3.connect("")
db.execute("create table t (k integer primary key, g, v)")
db.execute("create index by_g on t (g)")
while True:
    db.execute("with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000) "
               "replace into t select i, abs(random()) % 999, hex(randomblob(20)) from n")
    db.execute("select g, count(*), max(v) from t group by g order by 3").fetchall()
    db.commit()
"""

# Each keeps one CPU busy for as long as it is let.
PROGRAMS = {
    "python3": ["/usr/bin/python3", "-c", PYTHON_WORK],
    "xz": ["sh", "-c", "while :; do xz -c /usr/bin/perf /usr/bin/python3; done"],
    "sort": ["sh", "-c", "while :; do seq 1000000 | sort -R --parallel=1; done"],
    "cc1": ["sh", "-c", f"while :; do gcc -O2 -D_GNU_SOURCE -I{SOURCE} -S -o - "
                        f"{SOURCE}/common/perfdata/path-names.c; done"],
    "node": ["node", "-e", "for (;;) JSON.parse(JSON.stringify([...Array(9999).keys()].map("
                           "i => ({i, s: 'n' + i})))).sort((a, b) => a.s.localeCompare(b.s))"],
    "a JVM with frame pointers": ["java", "-XX:+PreserveFramePointer",
                                  f"{SOURCE}/tests/bench/Work.java"],
    "SQLite": ["/usr/bin/python3", "-c", DATABASE_WORK],
}
CHURN = ["sh", "-c", "while :; do ls / | wc -l; date; done"]


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True,
                          errors="replace").stdout


def tacho_json(*arguments: object) -> Any:
    return json.loads(output(TACHO, *arguments, "--json"))


def perf_samples(perf: str, path: Path) -> int:
    found = re.search(r"SAMPLE events: +(\d+)", output(perf, "report", "--stats", "-i", path))
    return int(found[1]) if found else 0


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


@contextmanager
def running(*command: object, end: int = signal.SIGKILL,
            **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program in a process group of its own, which gets `end` afterwards."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, end)


@contextmanager
def host(crowd: int = 0, churn: bool = False,
         programs: tuple[str, ...] = ("python3", "xz")) -> Iterator[None]:
    """Every CPU busy, among `crowd` idle processes."""
    with ExitStack() as stack:
        if crowd:
            idle = stack.enter_context(running(BUILD / "tests/bench/crowd", crowd,
                                               stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert idle.stdout and idle.stdout.readline()
        if churn:
            stack.enter_context(running(*CHURN))
        for i, cpu in enumerate(os.sched_getaffinity(0) if programs else []):
            program = PROGRAMS[programs[i % len(programs)]]
            stack.enter_context(running("taskset", "-c", cpu, *program))
        time.sleep(1)
        yield


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


@dataclass
class Daemon:
    pid: int
    socket: Path
    store: Path

    def recording(self) -> Any:
        return tacho_json("status", "--socket", self.socket)["recordings"][0]


@contextmanager
def daemon(folder: Path, settings: str, store: Path | None = None) -> Iterator[Daemon]:
    """`settings` follow the [Daemon] section's own."""
    socket, config = fresh(folder) / "control", folder / "tacho.conf"
    store = store or folder / "store"
    config.write_text(f"[Daemon]\nSocket={socket}\nStateDirectory={store}\n{settings}\n")
    with running(TACHO, "daemon", "--config", config, end=signal.SIGTERM) as process:
        wait_for(socket.exists)
        yield Daemon(process.pid, socket, store)


def shipped_settings() -> str:
    text = (SOURCE / "config/tacho.conf").read_text()
    return re.sub(r"^(\[Daemon\]|Socket=|StateDirectory=|AllowGroup=).*\n", "", text, flags=re.M)
