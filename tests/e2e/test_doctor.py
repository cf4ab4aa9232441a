"""`tacho doctor`, and the capabilities that the daemon keeps."""

import json
import re
from pathlib import Path

import pytest
from daemons import ALWAYS
from harness import TACHO, needs_root, run

pytestmark = needs_root

CAP_NET_ADMIN, CAP_SYS_MODULE, CAP_SYS_ADMIN, CAP_PERFMON = 12, 16, 21, 38
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def checks(report):
    return {check["name"]: check for check in report["checks"]}


def test_root_may_do_everything(daemons):
    daemon = daemons(ALWAYS)
    found = checks(daemon.json("doctor"))
    assert all(found[name]["ok"] for name in ("own-commands", "whole-host", "locked-memory"))
    assert "systemctl start tacho" in found["daemon"]["finding"]
    assert re.search(r"^ok +daemon", daemon.start().tacho("doctor").stdout, re.M)


@pytest.mark.skipif(PARANOID <= 0, reason="anyone may sample this host")
def test_without_capabilities_each_lack_has_its_fix(tmp_path):
    result = run("setpriv", "--bounding-set=-all", "--inh-caps=-all", TACHO, "doctor", "--json",
                 "--socket", tmp_path / "none", status=1)
    found = checks(json.loads(result.stdout))
    assert f"perf_event_paranoid is {PARANOID}" in found["whole-host"]["finding"]
    assert ("CAP_SYS_ADMIN" if PARANOID > 2 else "CAP_PERFMON") in found["whole-host"]["finding"]
    assert "CAP_CHECKPOINT_RESTORE" in found["binaries"]["finding"]
    assert not found["bpf"]["ok"]


def test_every_thread_of_the_daemon_drops_what_it_does_not_need(daemons):
    daemon = daemons(ALWAYS).start()
    daemon.wait_for_windows(1)
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        held = int(re.search(r"CapPrm:\s+(\w+)", (task / "status").read_text())[1], 16)
        assert held >> CAP_PERFMON & 1
        assert not held & (1 << CAP_NET_ADMIN | 1 << CAP_SYS_MODULE)
        assert held >> CAP_SYS_ADMIN & 1 == (PARANOID > 2)

    daemon.tacho("capture", "-e", "sched:sched_switch", "-d", "50ms", "-o", daemon.folder / "out")
