import subprocess

import pytest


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
