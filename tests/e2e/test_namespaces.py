"""tacho itself, or its client, in a container."""

import json

import pytest
from acts import LEFT
from harness import TACHO, needs_root, run

pytestmark = needs_root

OWN_PIDS = ["unshare", "--pid", "--fork"]
CONTAINER = [*OWN_PIDS, "--mount-proc"]


@pytest.mark.parametrize("wrapper, cause", [
    (OWN_PIDS, "--mount-proc"),
    (["unshare", "--time", "--fork", "--monotonic=5"], "time namespace"),
    (["unshare", "--time", "--fork", "--monotonic=-1"], "time namespace"),
], ids=["foreign /proc", "clock ahead", "clock behind"])
def test_a_recording_that_would_be_wrong_is_refused(path, wrapper, cause):
    if run(*wrapper, "true", status=None).returncode != 0:
        pytest.skip("this kernel has no such namespace")
    assert cause in run(*wrapper, TACHO, "record", "-o", path, "--", "true", status=1).stderr
    assert cause in run(*wrapper, TACHO, "doctor", "--socket", path, status=1).stdout
    assert not list(path.parent.iterdir())


def test_what_a_container_cannot_see_is_remarked(path):
    remark = "outside this pid namespace"
    assert remark in run(*CONTAINER, TACHO, "record", "-d", "20ms", "-o", path).stderr
    assert remark in run(TACHO, "info", path).stdout
    assert remark not in run(*CONTAINER, TACHO, "record", "-o", path, "--", LEFT).stderr

    report = json.loads(run(*CONTAINER, TACHO, "doctor", "--json", "--socket", path).stdout)
    assert not next(each for each in report["checks"] if each["name"] == "pid-namespace")["ok"]


def test_a_pid_is_not_taken_from_another_namespace(daemons, path):
    capture = [*CONTAINER, TACHO, "capture", "--socket", daemons().start().socket, "-d", "20ms",
               "-o", path]
    assert "another pid namespace" in run(*capture, "-p", 1, status=1).stderr
    run(*capture)
