"""The cost of recording with frame pointers: rolling, on demand, and at a high rate."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import table
from measure import cpu_seconds, memory_bytes, timed
from scene import (BUILD, PERFS, TACHO, TUNED, daemon, fresh, host, output, perf_samples,
                   running, tacho_json)

WINDOW = 10
CROWD = 500
FRAME_POINTERS = ["-e", "cpu-clock", "--stacks", "frame-pointers"]


def rolling_settings(frequency: int) -> str:
    return (f"CPUBudget=100%\n[Recording bench]\nEvent=cpu-clock\nFrequency={frequency}\n"
            f"Stacks=frame-pointers\nTopdown=off\nWindow={WINDOW}s")


@dataclass
class Rolling:
    cpu: float
    memory: float
    size: float = 0
    rate: float = 0


def sample_rate(perf: str, path: Path) -> float:
    """perf's windows are shorter than they are set to be, by the time that it takes to start."""
    times = [float(line.strip(": "))
             for line in output(perf, "script", "-G", "-F", "time", "-i", path).splitlines()]
    return len(times) / (max(times) - min(times))


def watch(pid: int, windows: int) -> Rolling:
    """From the middle of one window to the middle of a later one, so start-up is left out."""
    time.sleep(WINDOW / 2)
    cpu, start = cpu_seconds(pid), time.monotonic()
    memory = []
    for _ in range(windows * WINDOW):
        time.sleep(1)
        memory.append(memory_bytes(pid))
    return Rolling((cpu_seconds(pid) - cpu) / (time.monotonic() - start), median(memory))


def roll_tacho(folder: Path, windows: int) -> Rolling:
    with daemon(folder, rolling_settings(99)) as service:
        result = watch(service.pid, windows)
        last = max(service.store.glob("bench/*.perf.data"))
    result.size, result.rate = last.stat().st_size, sample_rate("perf", last)
    return result


@contextmanager
def perf_rolling(perf: str, folder: Path) -> Iterator[int]:
    options = ["-a", "-g", "-z", "-F", "99", *TUNED, f"--switch-output={WINDOW}s"]
    command = [perf, "record", *options, "-o", str(fresh(folder) / "perf.data")]

    # The newer perf runs through its own loader, which its daemon cannot start again.
    if perf == "perf":
        (folder / "config").write_text(
            f"[daemon]\nbase={folder}\n[session-bench]\nrun={' '.join(options)}\n")
        command = [perf, "daemon", "start", "-f", "--config", str(folder / "config")]
    with running(*command, end=signal.SIGTERM) as process:
        yield process.pid


def roll_perf(perf: str, folder: Path, windows: int) -> Rolling:
    with perf_rolling(perf, folder) as pid:
        result = watch(pid, windows)
        files = sorted(folder.rglob("perf.data.*"))

    # With -z only the first of its files can be read.
    result.size, result.rate = files[-1].stat().st_size, sample_rate(perf, files[0])
    return result


def roll_bare(folder: Path, windows: int) -> Rolling:
    with running(BUILD / "tests/bench/bare", 99, 3600, fresh(folder) / "out", WINDOW) as process:
        return watch(process.pid, windows)


def rolling(folder: Path, quick: bool) -> None:
    windows = 1 if quick else 2
    for name, crowd, target in ("crowded", CROWD, 0.1), ("quiet", 0, 0.5), ("churn", CROWD, 0.5):
        with host(crowd, churn=name == "churn"):
            ours = roll_tacho(folder, windows)
            peers = {peer: roll_perf(perf, folder, windows) for peer, perf in PERFS.items()}
            bare = roll_bare(folder, windows) if name == "quiet" else None

        def of(field: str) -> dict[str, float]:
            return {peer: getattr(result, field) for peer, result in peers.items()}

        work = f"Rolling at 99 Hz, {name}"
        table.compare(f"{work}: CPU", "ms/s", ours.cpu, of("cpu"), target)
        if bare:
            table.compare(f"{work}: CPU, beside the least possible", "ms/s", ours.cpu,
                          {"bare loop": bare.cpu})
        if name == "crowded":
            table.compare(f"{work}: a window", "kB", ours.size, of("size"), 1 / 50)
            table.compare(f"{work}: memory", "MB", ours.memory, of("memory"), 1 / 2)
        table.same_counts(work, ours.rate, of("rate"))


def latency(folder: Path, quick: bool) -> None:
    def beyond(*command: object) -> float:
        def once() -> float:
            path.unlink(missing_ok=True)
            return timed(*command).seconds - 1
        return median(once() for _ in range(3 if quick else 7))

    for name, crowd in ("quiet", 0), ("crowded", CROWD):
        path = folder / "out.data"
        with host(crowd):
            with daemon(folder, rolling_settings(99)) as service:
                time.sleep(2)
                capture = beyond(TACHO, "capture", "--socket", service.socket, *FRAME_POINTERS,
                                 "-d", "1s", "-o", path)
            record = beyond(TACHO, "record", *FRAME_POINTERS, "-d", "1s", "-o", path)
            peers = {peer: beyond(perf, "record", "-a", "-g", "-F", 997, *TUNED, "-o", path,
                                  "sleep", 1)
                     for peer, perf in PERFS.items()}
        table.compare(f"`capture` beyond its 1 s, {name}", "ms", capture, peers, 1 / 10)
        table.compare(f"`record` beyond its 1 s, {name}", "ms", record, peers, 1 / 2)


def high_rate_round(folder: Path) -> dict[str, float]:
    """CPU time, or that of one sample, for each contender in turn; and their sample counts."""
    path = fresh(folder) / "out.data"
    result = {"record": timed(TACHO, "record", *FRAME_POINTERS, "-z", "-F", 10000, "-d", 10,
                              "-o", path).cpu_seconds}
    info = tacho_json("info", path)
    for peer, perf in PERFS.items():
        result[peer] = timed(perf, "record", "-a", "-g", "-z", "-F", 10000, *TUNED, "-o", path,
                             "sleep", 10).cpu_seconds
        result[f"{peer} samples"] = perf_samples(perf, path)
    bare = timed(BUILD / "tests/bench/bare", 10000, 10, path, keep_output=True)

    with daemon(folder, rolling_settings(10000)) as service:
        time.sleep(3)
        cpu, before = cpu_seconds(service.pid), service.recording()
        time.sleep(10)
        cpu, after = cpu_seconds(service.pid) - cpu, service.recording()

    return result | {"samples": info["samples"], "lost": info["lost"] + after["lost"],
                     "rolling": cpu / (after["samples"] - before["samples"]),
                     "bare": bare.cpu_seconds / int(bare.output)}


def high_rate(folder: Path, quick: bool) -> None:
    """These ratios are near their targets, so the contenders take turns: a machine's speed drifts
    by more than the margin."""
    def of(field: str) -> float:
        return median(result[field] for result in rounds)

    with host():
        rounds = [high_rate_round(folder) for _ in range(1 if quick else 7)]

    work, lost = "10 kHz for 10 s", sum(result["lost"] for result in rounds)
    table.compare(f"{work}: CPU of `record`", "ms", of("record"),
                  {peer: of(peer) for peer in PERFS}, 1)
    table.compare(f"{work}: CPU a sample, rolling", "µs", of("rolling"),
                  {"bare loop": of("bare")}, 2)
    table.row(f"{work}: samples lost", str(lost), target="0", met=lost == 0)
    table.same_counts(work, of("samples"), {peer: of(f"{peer} samples") for peer in PERFS})
