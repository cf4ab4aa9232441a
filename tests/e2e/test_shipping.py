"""tacho-ship against an S3 server of our own, on loopback."""

import os
import random
import re
import shutil
import signal
import subprocess

import pytest

from harness import SOURCE, rig, run, wait_for

SHIP = SOURCE / "systemd" / "tacho-ship"
KEY, SECRET = "test-key", "test-secret"


class Shipping:
    def __init__(self, folder, endpoint):
        self.store, self.bucket = folder / "store", folder / "server" / "profiles"
        self.state = folder / "state"
        self.random = random.Random(1)
        # Nothing is inherited: rclone must find no other endpoint, proxy or credentials.
        self.environment = {
            "PATH": "/usr/bin:/bin", "HOME": str(folder), "STATE_DIRECTORY": str(self.state),
            "SHIP_AS": "web1", "AWS_EC2_METADATA_DISABLED": "true", "RCLONE_CONFIG": "/dev/null",
            "RCLONE_RETRIES": "1", "RCLONE_LOW_LEVEL_RETRIES": "1",
            "RCLONE_CONFIG_BUCKET_TYPE": "s3", "RCLONE_CONFIG_BUCKET_PROVIDER": "Other",
            "RCLONE_CONFIG_BUCKET_ENV_AUTH": "false", "RCLONE_CONFIG_BUCKET_ENDPOINT": endpoint,
            "RCLONE_CONFIG_BUCKET_ACCESS_KEY_ID": KEY,
            "RCLONE_CONFIG_BUCKET_SECRET_ACCESS_KEY": SECRET,
        }
        self.command = [SHIP, self.store, "bucket:profiles/fleet"]

    def add(self, name, size=1000):
        path = self.store / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.random.randbytes(size))
        return path.read_bytes()

    def ship(self, status=0, **environment):
        return run(*self.command, env=self.environment | environment, status=status)

    def objects(self):
        top = self.bucket / "fleet"
        return {str(path.relative_to(top)): path.read_bytes()
                for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def shipping(tmp_path, spawn):
    if not shutil.which("micromamba"):
        pytest.skip("the S3 server needs micromamba, which is not installed")
    (tmp_path / "server" / "profiles").mkdir(parents=True)
    log = tmp_path / "server.log"
    log.touch()
    spawn(rig("s3") / "conda/bin/rclone", "serve", "s3", "--addr", "127.0.0.1:0", "--auth-key",
          f"{KEY},{SECRET}", "--config", "/dev/null", "--log-file", log, tmp_path / "server",
          env={"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"})
    address = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()), "the server")
    return Shipping(tmp_path, address[0])


def test_finished_files_arrive_once_by_host_and_date(shipping):
    names = {"2026-03-01": ["always/20260301T235900Z.perf.data"],
             "2026-03-02": ["always/20260302T000000Z.perf.data",
                            "incidents/20260302T031200Z-busy.perf.data"]}
    expected = {f"web1/{date}/{name}": shipping.add(name) for date in names for name in names[date]}
    shipping.add("always/20260302T000100Z.journal")
    shipping.add("always/notes.perf.data")
    (shipping.store / "always/20260302T000200Z.perf.data").symlink_to(SHIP)

    assert "Shipped 3 of 3" in shipping.ship().stdout
    assert shipping.objects() == expected

    # Retention does not reach the bucket.
    (shipping.store / names["2026-03-01"][0]).unlink()
    name = "always/20260302T000100Z.perf.data"
    expected[f"web1/2026-03-02/{name}"] = shipping.add(name)
    assert "Shipped 1 of 1" in shipping.ship().stdout
    assert shipping.objects() == expected


def test_a_refused_or_killed_run_is_made_good_by_the_next(shipping, spawn):
    names = [f"always/20260301T00{minute:02}00Z.perf.data" for minute in range(8)]
    expected = {f"web1/2026-03-01/{name}": shipping.add(name, 200_000) for name in names}

    refused = shipping.ship(status=1, RCLONE_CONFIG_BUCKET_SECRET_ACCESS_KEY="wrong")
    assert "will try again" in refused.stderr and not shipping.objects()

    slow = spawn(*shipping.command, start_new_session=True, stdout=subprocess.DEVNULL,
                 env=shipping.environment | {"RCLONE_BWLIMIT": "200k", "RCLONE_TRANSFERS": "1"})
    wait_for(lambda: any(shipping.bucket.rglob("*.perf.data")), "the first object")
    os.killpg(slow.pid, signal.SIGKILL)
    assert slow.wait() == -signal.SIGKILL

    shipping.ship()
    assert shipping.objects() == expected
