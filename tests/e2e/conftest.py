import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from daemons import ALWAYS, Daemon
from harness import run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "perf.data"


@pytest.fixture
def spawn():
    """Starts programs that are killed when the test ends."""
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([str(word) for word in command], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def cgroup():
    """Makes cgroups below a slice of the test's own."""
    root = Path(run("findmnt", "-nfo", "TARGET", "-t", "cgroup2").stdout.strip())
    made = [root / f"test{os.getpid()}.slice"]
    made[0].mkdir()

    def make(name):
        made.append(made[0] / name)
        made[-1].mkdir()
        return made[-1], f"/{made[-1].relative_to(root)}"

    yield make
    for folder in reversed(made):
        if folder.exists():
            folder.rmdir()


@pytest.fixture
def daemons():
    """Makes daemons, not yet started, that must stop cleanly when the test ends."""
    with contextlib.ExitStack() as cleanups:
        def make(settings=ALWAYS):
            daemon = Daemon(settings)
            cleanups.callback(daemon.remove)
            return daemon

        yield make
