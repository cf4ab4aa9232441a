"""One daemon lives through the whole soak, and another is killed again and again.
scripts/soak runs this."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from acts import (LEFT, LEFT_LIBRARY, RIGHT, RIGHT_LIBRARY, parse_burns, perf_samples,
                  samples_by_burn)
from daemons import seconds
from harness import perf_sample_count, tacho, tacho_json

MINUTES = float(os.environ.get("SOAK_MINUTES", 30))

ALWAYS = "[Recording always]\nFrequency=49\nTopdown=auto\nOffCPU=yes\nWindow=1s\n"

# New processes, threads and libraries, and all the time a binary that was never seen before.
CHURN = f"""
echo $$ >$1/cgroup.procs
while :; do
    cp {RIGHT} $0/new && echo $$ >>$0/new && $0/new burn 20; rm $0/new
    {LEFT} fork burn 5 end thread library {LEFT_LIBRARY} 5 library {RIGHT_LIBRARY} 5
    ls /usr/bin | sort | wc -l >/dev/null; sleep 0.1
done
"""

BURNS = {"new": {"burn_right"},
         "acts-left": {"burn_left", "burn_library_left", "burn_library_right"}}

# The kernel counts its page faults, so each of them is a sample that must be accounted for.
FAULTS = """
import mmap, sys
print(flush=True)
for line in sys.stdin:
    with mmap.mmap(-1, 500 * mmap.PAGESIZE) as memory:
        memory[::mmap.PAGESIZE] = bytes(500)
    print(flush=True)
"""


def settings(cgroup, extra):
    return (f"{ALWAYS}[Recording faults]\nEvent=page-faults\nPeriod=1\nCGroup={cgroup}\n"
            f"Stacks=frame-pointers\nWindow=1s\n{extra}")


def count_faults(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[7]) + int(fields[9])


def footprint(pid):
    """Anonymous memory in kB, descriptors and threads."""
    status = Path(f"/proc/{pid}/status").read_text()
    return (int(re.search(r"RssAnon:\s+(\d+)", status)[1]), len(os.listdir(f"/proc/{pid}/fd")),
            int(re.search(r"Threads:\s+(\d+)", status)[1]))


def check_file(path):
    tacho("verify", path)
    info = tacho_json("info", path)
    assert perf_sample_count(path) == info["samples"], path
    return info


def check_names(path, burns_by_tid, group):
    """perf goes by the files and tacho by the notes. Returns how many samples in the churn's own
    binaries tacho named, and how many not."""
    samples = [sample for sample in perf_samples(path) if sample.event.startswith("cpu-clock")]
    samples_by_burn(samples, [burn for tid in {sample.tid for sample in samples}
                              for burn in burns_by_tid.get(tid, [])])

    named = Counter()
    report = tacho_json("report", "--by", "process,function", "--cgroup", group, path)
    for event in report["events"]:
        for process in event["rows"]:
            for row in process["rows"] if process["name"] in BURNS else []:
                assert row["name"] in BURNS[process["name"]] or "burn_" not in row["name"], path
                if event["name"] == "cpu-clock" and re.match("new|acts|libacts", row["binary"]):
                    named[row["named"]] += row["self_samples"]
    return named


def disturb(steady, victim, cgroup, chance, path):
    """Does one thing, and returns its name."""
    what = chance.choice(["capture", "dump", "reload", "kill"])
    if what == "capture":
        stacks = chance.choice(["auto", "frame-pointers", "none"])
        steady.tacho("capture", "-d", "300ms", "--stacks", stacks, "-o", path)
        check_file(path)
    elif what == "dump":
        steady.tacho("dump", "--recording", "always", "--since", chance.randint(1, 20), "-o", path)
        check_file(path)
    elif what == "reload":
        extra = f"[Recording extra]\nFrequency={chance.randint(10, 99)}\nWindow=20s\n"
        steady.configure(settings(cgroup, chance.choice(["", extra])))
        steady.tacho("reload")
    else:
        killed = time.time()
        victim.kill()
        victim.start()
        victim.kills.append(killed)
    return what


def test_soak(cgroup, daemons, tmp_path):
    folder, group = cgroup("faults")
    churn_folder, churn_group = cgroup("churn")
    chance, done, footprints = random.Random(1), [], []
    with ExitStack() as stack:
        churn = subprocess.Popen(["sh", "-c", CHURN, tmp_path, churn_folder],
                                 stdout=stack.enter_context(open(tmp_path / "burns", "a")),
                                 stderr=subprocess.DEVNULL, start_new_session=True)
        stack.callback(os.killpg, churn.pid, signal.SIGKILL)
        faults = stack.enter_context(subprocess.Popen(
            [sys.executable, "-c", FAULTS], bufsize=0, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        faults.stdout.readline()
        (folder / "cgroup.procs").write_text(str(faults.pid))
        time.sleep(1)

        steady, victim = daemons(settings(group, "")).start(), daemons(ALWAYS).start()
        victim.kills = []
        steady.wait_for_windows(1, "faults")
        n_faults, end = -count_faults(faults), time.monotonic() + MINUTES * 60

        while time.monotonic() < end:
            faults.stdin.write(b"\n")
            faults.stdout.readline()
            time.sleep(chance.uniform(0.5, 3))
            footprints.append(footprint(steady.process.pid))
            done.append(disturb(steady, victim, group, chance, tmp_path / "out.data"))

        victim.wait_for_windows(2)
        n_faults += count_faults(faults)
        steady.stop()
        victim.stop()

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            always, faulted, extra, survived = (
                list(pool.map(check_file, daemon.windows(name))) for daemon, name in
                [(steady, "always"), (steady, "faults"), (steady, "extra"), (victim, "always")])

            burns = defaultdict(list)
            for burn in parse_burns((tmp_path / "burns").read_text().rpartition("\n")[0]):
                burns[burn.tid].append(burn)
            named = sum(pool.map(lambda path: check_names(path, burns, churn_group),
                                 steady.windows() + victim.windows()), Counter())
        assert not [*steady.store.rglob("*.journal"), *victim.store.rglob("*.journal")]

    fifth = len(footprints) // 5
    early, late = ([median(column) for column in zip(*part)]
                   for part in (footprints[fifth:2 * fifth], footprints[-fifth:]))
    ends = [seconds(info["end"]) for info in survived]
    starts = [seconds(info["start"]) for info in survived]
    missing = [killed - max(end for start, end in zip(starts, ends) if start < killed)
               for killed in victim.kills]
    stored, lost = (sum(info[key] for info in faulted) for key in ("samples", "lost"))

    print(f"\n{MINUTES:g} minutes:", ", ".join(f"{done.count(what)} {what}s" for what in set(done)))
    print(f"{len(always + faulted + extra + survived)} windows checked by tacho and perf")
    print(f"anonymous kB, descriptors and threads: {early} in the second fifth, {late} in the last")
    print(f"{n_faults} page faults: {stored} stored, {lost} lost")
    print(f"samples in the churn's binaries: {named[True]} named, {named[False]} not, none wrongly")
    print(f"a kill took at most {max(missing):.2f} s")

    assert stored + lost == n_faults
    assert named[True] > 0
    assert all(abs(seconds(one["end"]) - seconds(next["start"])) <= 0.002
               for one, next in zip(always, always[1:]))
    assert max(missing) <= 2
    assert late[0] <= early[0] * 1.15 and late[1] <= early[1] + 16 and late[2] <= early[2] + 2
