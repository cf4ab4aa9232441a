"""Whether cost follows what is sampled, and not what exists."""

import time
from pathlib import Path

import table
from measure import cpu_seconds, memory_bytes, timed
from recording import FRAME_POINTERS, rolling_settings
from scene import BUILD, PERFS, TACHO, TUNED, daemon, host, output

THREADS_EACH = 10


def crowds() -> tuple[int, int]:
    """Processes, for 5,000 and 50,000 threads or as near as the host's pid limit allows."""
    limit = int(Path("/proc/sys/kernel/pid_max").read_text())
    large = min(50000, (limit - 2000) // 1000 * 1000) // THREADS_EACH
    return large // 10, large


def threads(folder: Path, quick: bool) -> None:
    path, seconds = folder / "out.data", 10 if quick else 30
    for crowd in crowds():
        work = f"{crowd * THREADS_EACH:,} threads"
        with host(crowd):
            with daemon(folder, rolling_settings(99)) as service:
                time.sleep(5)
                start = cpu_seconds(service.pid)
                time.sleep(seconds)
                cpu, memory = cpu_seconds(service.pid) - start, memory_bytes(service.pid)
                capture = timed(TACHO, "capture", "--socket", service.socket, *FRAME_POINTERS,
                                "-d", "1s", "-o", path)
            record = timed(TACHO, "record", *FRAME_POINTERS, "-d", "1s", "-o", path)
            peers = {peer: timed(perf, "record", "-a", "-g", "-F", 997, *TUNED, "-o", path,
                                 "sleep", 1).seconds - 1 for peer, perf in PERFS.items()}
        table.row(f"{work}: CPU of the daemon's first 5 s", table.show(start, "ms"))
        table.row(f"{work}: CPU, rolling at 99 Hz", table.show(cpu / seconds, "ms/s"))
        table.row(f"{work}: memory", table.show(memory, "MB"))
        table.compare(f"{work}: `capture` beyond its 1 s", "ms", capture.seconds - 1, peers, 1 / 10)
        table.compare(f"{work}: `record` beyond its 1 s", "ms", record.seconds - 1, peers, 1 / 2)


def cpus(folder: Path, quick: bool) -> None:
    for count in 2, 32, 256:
        nanoseconds = float(output(BUILD / "tests/bench/rings", count))
        table.row(f"Merging the rings of {count} made-up CPUs: a sample", f"{nanoseconds:.0f} ns")
