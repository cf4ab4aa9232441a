"""`tacho report` and `tacho diff`, on recordings whose every figure is known."""

import json
import os
import subprocess

import compose
import pytest
from acts import LEFT
from compose import KERNEL, SECOND, USER, Recording, folded, weights, write_all
from harness import TACHO, run, tacho, tacho_json

CONTAINER = "c0ffee" + "0" * 58
IN_CONTAINER = f"/machine.slice/docker-{CONTAINER}.scope"


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path / "one.perf.data").task("app")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Each sample weighs a power of two, so a sum tells which were taken."""
    folder = tmp_path_factory.mktemp("fleet")
    web = Recording(folder / "web-1" / "a.perf.data", labels={"rack": "r1"})
    web.task("nginx", 10).task("worker", 10, 11).task("redis", 20)
    web.sample("main parse", 1, 10, cgroup="/system.slice/nginx.service", at=0.5)
    web.sample("main libc`malloc", 2, 10, 11, cpu=1, cgroup="/system.slice/nginx.service/a", at=1.5)
    web.sample("main libc`read kernel`vfs_read", 4, 20, cpu=3, cgroup=IN_CONTAINER, at=2.5)
    db = Recording(folder / "db-1" / "a.perf.data", "db-1", start=60).task("postgres", 10)
    db.sample("main libc`malloc", 8, 10, cpu=2, cgroup="/system.slice/pg.service", at=0.5)
    write_all([web, db])
    return folder


@pytest.mark.parametrize("key, expected", [
    ("function", {"parse": 1, "malloc": 10, "vfs_read": 4}),
    ("binary", {"app": 1, "libc": 10, "[kernel]": 4}),
    ("host", {"web-1": 7, "db-1": 8}),
    ("recording", {"always": 15}),
    ("label:rack", {"r1": 7, "[none]": 8}),
    ("unit", {"nginx.service": 3, f"docker-{CONTAINER}.scope": 4, "pg.service": 8}),
    ("container", {CONTAINER: 4, "[none]": 11}),
    ("process", {"nginx": 3, "redis": 4, "postgres": 8}),
    ("pid", {"nginx (10)": 3, "redis (20)": 4, "postgres (10)": 8}),
    (" Thread ", {"nginx": 1, "worker": 2, "redis": 4, "postgres": 8}),
    ("cpu", {"0": 1, "1": 2, "3": 4, "2": 8}),
    ("socket", {"0": 3, "1": 12}),
    ("time", {"2027-01-02T03:12:00.000Z": 7, "2027-01-02T03:13:00.000Z": 8}),
    ("time:2s", {"2027-01-02T03:12:00.000Z": 3, "2027-01-02T03:12:02.000Z": 4,
                 "2027-01-02T03:13:00.000Z": 8}),
])
def test_groups(fleet, key, expected):
    assert weights("--by", key, fleet) == expected


@pytest.mark.parametrize("filters, expected", [
    ("--host web-*", 7), ("--label rack=r1", 7), ("--unit nginx", 3), ("--unit system.slice", 11),
    ("--unit pg.service --unit nginx", 11), ("--container c0ffee", 4), ("--process nginx", 3),
    ("--process 10", 11), ("--process 20 --process postgres", 12), ("--thread worker", 2),
    ("--thread 11", 2), ("--cgroup system.slice/nginx.service", 3), ("--cpu 1-2", 10),
    ("--socket 1", 12), ("--binary libc", 10), ("--binary [kernel]", 4), ("--function read", 4),
    ("--function malloc --host db-1", 8), ("--since 2027-01-02T03:12:01Z", 14),
    ("--since 2027-01-02T03:12:01Z --until 2027-01-02T03:12:02Z", 2), ("-e on-cpu", 15),
    ("-e CPU-Clock", 15), ("--state Running", 15),
])
def test_filters(fleet, filters, expected):
    assert sum(weights(*filters.split(), fleet).values()) == expected


@pytest.mark.parametrize("filters, hint", [("--unit ngin", "--by KEY"), ("-e cycles", "cpu-clock"),
                                           ("--cgroup /system.sl", "--by KEY"),
                                           ("--callers nothing", "no stack has")])
def test_an_empty_answer_says_why(fleet, filters, hint):
    result = tacho("report", *filters.split(), fleet)
    assert not result.stdout and hint in result.stderr


@pytest.mark.parametrize("arguments", [
    "report", "report --by fuction .", "report --by label .", "report --cpu x .", "report -n -1 .",
    "report --callers f --by host .", "report --since 1min --until 2min .", "diff .",
    "diff --by host,unit . .", "export -o - .", "export -f svg -o - .", "export -f html .",
    "export -f perf --unit a -o x .", "export -f folded --pipe -o - .", "report --state up .",
])
def test_misuse(arguments):
    assert "--help" in tacho(*arguments.split(), status=2).stderr


@pytest.mark.parametrize("limit", [1, 0])
def test_which_function_costs_most_on_which_hosts(fleet, limit):
    top = tacho_json("report", "--by", "function,host", "-n", limit, fleet)["events"][0]["rows"][0]
    assert (top["name"], top["binary"], top["self"], top["self_samples"]) == (
        "malloc", "libc", 10, 2)
    assert top["self_percent"] == pytest.approx(100 * 10 / 15)
    assert [(row["name"], row["self"]) for row in top["rows"]] == [
        ("db-1", 8), ("web-1", 2)][:limit or 2]


def test_text(fleet):
    assert tacho("report", "--by", "function,host", "-n", 2, fleet).stdout == """\
2 hosts, 1min from 2027-01-02T03:12:00.500Z, 2 files

cpu-clock: 15ns in 4 samples

            SELF             TOTAL  FUNCTION > HOST  BINARY
 66.7%      10ns   66.7%      10ns  malloc           libc
 53.3%       8ns   53.3%       8ns    db-1
 13.3%       2ns   13.3%       2ns    web-1
 26.7%       4ns   26.7%       4ns  vfs_read         [kernel]
 26.7%       4ns   26.7%       4ns    web-1
... and 3 more rows; --limit 0 shows all
"""


def test_recursion_counts_once_and_callers_show_who_began_it(recording):
    path = recording.sample("main a walk walk walk", 1).sample("main b walk leaf", 2).write()
    assert weights(path, column="total") == {"main": 3, "walk": 3, "a": 1, "b": 2, "leaf": 2}

    (walk,) = tacho_json("report", "--callers", "walk", path)["events"][0]["rows"]
    assert (walk["self"], walk["total"]) == (1, 3)
    assert [(row["name"], row["total"], row["rows"][0]["name"]) for row in walk["rows"]] == [
        ("b", 2, "main"), ("a", 1, "main")]


def test_events_and_recordings_are_never_added(tmp_path):
    both = Recording(tmp_path / "a.perf.data", events=["cycles", "instructions"])
    write_all([both.sample("f", 1).sample("f", 2, event="instructions"),
               Recording(tmp_path / "b.perf.data", events=["cycles"],
                         recording="detail").sample("f", 4)])
    assert {event["title"]: event["rows"][0]["self"]
            for event in tacho_json("report", tmp_path)["events"]} == {
        "cycles in always": 1, "instructions in always": 2, "cycles in detail": 4}


def test_two_events_of_one_name_are_not_added(tmp_path):
    recording = Recording(tmp_path / "twice", events=["cycles", "instructions"])
    recording.header["events"][1]["name"] = "cycles"
    path = recording.sample("f", 1).sample("f", 2, event="instructions").write()
    assert (weights("-e", "cycles", path), weights("-e", "cycles#2", path)) == ({"f": 1}, {"f": 2})


def test_an_event_is_found_without_its_pmu(tmp_path):
    recording = Recording(tmp_path / "hybrid", events=["cycles", "instructions"])
    for event in recording.header["events"]:
        event["name"] = f"cpu_atom/{event['name']}/u"
    path = recording.sample("f", 1).sample("f", 2, event="instructions").write()
    assert weights("-e", "instructions", path) == {"f": 2}


def test_on_cpu_off_cpu_and_wall_time(tmp_path):
    recording = Recording(tmp_path / "waits", events=["cpu-clock", "offcpu-time", "runqueue-time"])
    recording.task("app").sample("main work", 1)
    recording.sample("main libc`read kernel`pipe_read kernel`schedule", 2, event="offcpu-time")
    path = recording.sample("main work kernel`schedule", 4, event="runqueue-time").write()

    assert weights("-e", "on-cpu", path) == {"work": 1}
    assert weights("-e", "off-cpu", path) == {"read": 2}
    assert weights("-e", "wall", path) == {"work": 5, "read": 2}
    assert weights("-e", "wall", "--by", "state", path) == {
        "running": 1, "sleeping": 2, "runnable": 4}
    assert "wall-time: 7ns in 3 samples (1ns running, 2ns sleeping" in tacho("report", path).stdout
    assert folded("-e", "wall", path) == {
        "app;main;work": 1, "app;main;read;pipe_read;schedule;[sleeping]": 2,
        "app;main;work;schedule;[waiting for a CPU]": 4}


def test_a_wait_counts_where_it_lasted(tmp_path):
    recording = Recording(tmp_path / "waits", events=["offcpu-time"]).task("app")
    path = recording.sample("main nap", 2 * SECOND, at=2.5).write()

    def seconds(*arguments):
        found = weights(*arguments, path)
        return [round(weight / SECOND, 3) for weight in found.values()]

    assert seconds("--by", "time") == [0.5, 1, 0.5]
    assert seconds("--since", "2027-01-02T03:12:02.4Z") == [0.1]
    assert seconds("--since", "2027-01-02T03:12:01Z", "--until", "2027-01-02T03:12:02Z") == [1]
    assert weights("--by", "function,time", path, column="self_samples") == {"nap": 1}

    recording.sample("main nap", 200 * SECOND, at=300).write()
    assert "longer" in tacho("report", "--by", "time:1ms", path, status=1).stderr


@pytest.mark.parametrize("name, pattern", [
    ("new\nline", r"new\x0aline"), ("123", "123"), ("größe", "gr??e"), ("a*", r"a\*")])
def test_a_name_can_be_given_back_as_a_filter(recording, name, pattern):
    path = recording.task(name, 7).task("ab", 8).sample("f", 1, 7).sample("f", 2, 8).write()
    assert weights("--process", pattern, path) == {"f": 1}


def test_a_merged_file_reports_as_its_sources_do(tmp_path):
    def tables(*arguments):
        return {event["title"]: {row["name"]: row["self"] for row in event["rows"]}
                for event in tacho_json("report", *arguments)["events"]}

    def merge(name, *paths):
        tacho("export", "--format", "perf", "-o", tmp_path / name, *paths)
        return tmp_path / name

    windows = [Recording(tmp_path / "store" / f"{i}.perf.data", start=10 * i, labels={"v": label})
               .sample("f", 1 << i, at=1).sample("g", 1 << i, at=9)
               for i, label in enumerate("ABBA")]
    detail = Recording(tmp_path / "store" / "detail.perf.data", start=12, recording="detail",
                       labels={"v": "C"}, events=["cpu-clock", "offcpu-time"])
    detail.sample("f", 100, at=1).sample("g", 200, event="offcpu-time", at=2)
    detail.time += 15 * SECOND
    detail.task("outlasts its samples")
    other = Recording(tmp_path / "store" / "other.perf.data", start=16, recording="other",
                      events=detail.events)
    other.sample("f", 400, at=1).sample("g", 1, event="offcpu-time")
    write_all([*windows, detail, other])

    whole = merge("whole", tmp_path / "store")
    twice = merge("twice", merge("part", *[each.path for each in (*windows[1:3], detail, other)]),
                  windows[0].path, windows[3].path)
    late = merge("late", "--since", "2027-01-02T03:12:25Z", whole)

    assert tables("--by", "label:v", whole)["cpu-clock in always"] == {"A": 18, "B": 12}
    assert next(iter(tables(whole))) == "cpu-clock in always"
    for question in ["--by", "label:v"], ["--label", "v=B"], ["--recording", "detail"]:
        assert tables(*question, whole) == tables(*question, tmp_path / "store")
        assert tables(*question, twice) == tables(*question, tmp_path / "store")
    assert tables("--by", "label:v", late) == {"cpu-clock": {"B": 4, "A": 16}}
    assert "same time" in tacho("export", "-f", "perf", "-o", tmp_path / "again", whole,
                                windows[3].path).stderr
    for path in whole, tmp_path / "store":
        assert round(tacho_json("info", path)["duration_ns"] / SECOND) == 37


def test_cost_counts_once_for_each_recording(tmp_path):
    def costing(file, recording):
        made = Recording(tmp_path / file, recording=recording).task("app").sample("main", at=10)
        made.notes.append({"type": 3, "value": {"cpu_ns": SECOND}})
        return made.write()

    def share(*paths):
        return tacho_json("info", *paths)["quality"]["cpu_share"]

    window = costing("window", "always")
    assert share(window, costing("dump", "always")) == pytest.approx(0.1)
    assert share(window, costing("other", "detail")) == pytest.approx(0.2)


def test_an_address_means_what_it_held_at_the_time(recording):
    old = recording.address("old`before")
    recording.sample([old], 1)
    recording.add(compose.FORK, 2, parent=1)
    recording.add(compose.FORK, 3, parent=1, misc=compose.MADE_UP)
    recording.address("new`after")
    recording.add(compose.MMAP2, misc=USER | compose.BUILD_ID, start=old[1], size=0x10, build=2,
                  offset=compose.FUNCTION_SIZE, name="/./nowhere/old")
    recording.sample([old], 2).sample([(USER, old[1] + 0x10)], 4)
    recording.sample([old], 8, pid=2).sample([old], 16, pid=3)
    recording.add(compose.COMM, 2, misc=compose.EXEC, name="other")
    recording.sample([old], 32, pid=2).sample([(USER, old[1] + compose.FUNCTION_SIZE)], 64)
    assert weights(recording.write()) == {"before": 13, "after": 2, "[unknown]": 48, "old+0x80": 64}


def test_generated_code_is_named_by_time(recording):
    user, kernel = (USER, 0x5000), (KERNEL, -0x1000)
    recording.add(compose.MMAP2, misc=USER, start=user[1], size=0x1000, name="//anon")
    recording.tables.append({"scope": compose.JIT_TABLE, "pid": 1, "symbols": [
        {"start": user[1], "size": 8, "name": "f @a/b"},
        {"start": user[1], "size": 8, "name": "second", "since": compose.START + SECOND}]})
    recording.add(compose.KSYMBOL, start=kernel[1], size=8, name="bpf_prog_a")
    recording.sample([user], 1).sample([kernel], 2)
    recording.add(compose.KSYMBOL, start=kernel[1], size=8, name="bpf_prog_a", flags=1)
    recording.sample([user], 4, at=2).sample([kernel], 8).sample([(USER, user[1] + 8)], 16)
    assert weights(recording.write()) == {
        "f @a/b": 1, "bpf_prog_a": 2, "second": 4, "[kernel]": 8, "[anonymous]": 16}


def test_a_kallsyms_of_another_boot_names_only_its_own_build(recording, tmp_path):
    recording.sample([(KERNEL, compose.KERNEL_BASE + 0x110)], 1)
    path = recording.sample([(KERNEL, compose.KERNEL_BASE + 0x210)], 2).write()
    kallsyms = tmp_path / "[kernel.kallsyms]" / ("fe" * 20) / "kallsyms"
    kallsyms.parent.mkdir(parents=True)
    kallsyms.write_text("a000 T _text\na100 t local\na100 T wanted\na200 D data\na300 T last\n")
    assert weights("--debug-dir", tmp_path, path) == {"[kernel]+0x110": 1, "[kernel]+0x210": 2}

    kallsyms.parent.rename(kallsyms.parent.with_name("ff" * 20))
    assert weights("--debug-dir", tmp_path, path) == {"wanted": 1, "[kernel]+0x210": 2}


def test_demangling(recording):
    names = {"_ZN3foo3BarIiE3runEPKc": "foo::Bar<int>::run", "_ZdlPv@plt": "operator delete@plt",
             "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvCs1234_7mycrate3foo": "mycrate::foo", "_Zbroken": "_Zbroken"}
    for name in names:
        recording.sample(name)
    assert set(weights(recording.write())) == set(names.values())


def test_a_function_is_one_row_whatever_its_symbol_version(recording):
    for weight, version in enumerate(["", "@@GLIBC_2.2.5", "@GLIBC_2.17"]):
        recording.sample(f"libc`free{version}", 1 << weight)
    assert weights(recording.write()) == {"free": 7}


def test_incidents_and_repeated_arguments_do_not_count_twice(tmp_path):
    write_all([Recording(tmp_path / folder / "a.perf.data").sample("f").sample("f", at=1)
               for folder in ("always", "incidents")])
    assert weights(tmp_path, tmp_path / "always") == weights(tmp_path / "incidents") == {"f": 2}
    assert "count twice" in tacho("report", tmp_path / "always", tmp_path / "incidents").stderr


def test_one_bad_file_among_many(recording, tmp_path):
    recording.sample("f").write()
    (tmp_path / "bad.perf.data").write_text("This is not a recording.")
    result = tacho("report", tmp_path)
    assert "bad.perf.data" in result.stderr and "1 file unreadable" in result.stdout
    tacho("report", tmp_path / "bad.perf.data", status=1)
    assert "going on without it" in tacho("export", "-f", "symbols", "-o", tmp_path / "names",
                                          tmp_path).stderr
    assert "No such file" in tacho("report", tmp_path, tmp_path / "absent", status=1).stderr


def test_windows_outside_the_span_are_not_loaded(tmp_path):
    windows = [Recording(tmp_path / f"{n}.perf.data", start=60 * n).sample("f", 1 << n)
               for n in range(3)]
    write_all(windows)
    for window in windows[0], windows[2]:
        window.path.write_bytes(b"spoiled!" + window.path.read_bytes()[8:])
    span = "--since", "2027-01-02T03:13:00Z", "--until", "2027-01-02T03:13:01Z"
    assert weights(*span, tmp_path) == {"f": 2}
    assert not tacho("report", *span, tmp_path).stderr


def test_standard_input(recording):
    with open(recording.sample("f", 3).write()) as file:
        assert weights("-", stdin=file) == {"f": 3}


def test_diff(tmp_path):
    before, after = Recording(tmp_path / "before"), Recording(tmp_path / "after")
    before.sample("main same", 50).sample("main shrinks", 40).sample("main goes", 10)
    after.sample("main comes", 300).sample("main same", 500).sample("main shrinks", 200)
    other = Recording(tmp_path / "other", events=["cycles"]).sample("f")
    write_all([before, after, other])

    rows = tacho_json("diff", before.path, after.path)["events"][0]["rows"]
    assert [(row["name"], round(row["change_points"])) for row in rows] == [
        ("comes", 30), ("same", 0), ("goes", -10), ("shrinks", -20)]
    assert tacho("diff", "-n", 2, before.path, after.path).stdout.splitlines()[-3:-1] == [
        " +30.0    0.0%         -   30.0%     300ns  comes     app",
        " -20.0   40.0%      40ns   20.0%     200ns  shrinks   app"]
    assert "same event" in tacho("diff", before.path, other.path, status=1).stderr

    both = Recording(tmp_path / "both", events=["cpu-clock", "cycles"])
    both.sample("f").sample("f", event="cycles").write()
    assert "cycles is left out, since only AFTER" in tacho("diff", before.path, both.path).stderr


def peak_kb(*arguments):
    """GNU time reports on its own child; this process's peak would count towards ours."""
    environment = {**os.environ,
                   "ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}
    result = subprocess.run(["/usr/bin/time", "-f", "%M", TACHO, *arguments], env=environment,
                            capture_output=True, text=True, check=True)
    return int(result.stderr)


def test_memory_does_not_follow_the_number_of_files(tmp_path):
    def window(n):
        recording = Recording(tmp_path / f"{n // 100}" / f"host-{n}" / "a.perf.data", f"host-{n}")
        recording.task("app", n + 1)
        for i in range(10):
            recording.sample([f"f{i}_{depth}" for depth in range(20)], pid=n + 1)
        return recording.sample("main hot", n + 1, pid=n + 1)

    write_all(window(n) for n in range(1000))
    report = tacho_json("report", "--by", "function,host", "-n", 3, tmp_path)
    top = report["events"][0]["rows"][0]
    assert (report["files"], report["hosts"], top["name"], top["self"]) == (
        1000, 1000, "hot", 500500)
    assert [row["name"] for row in top["rows"]] == ["host-999", "host-998", "host-997"]

    few, all_ = (peak_kb("report", "--by", "function,host", "-n", "3", folder)
                 for folder in (tmp_path / "0", tmp_path))
    assert all_ < few + (2048 if few < 20000 else few / 4)


def test_perfs_default_event_compares_with_ours(tmp_path):
    theirs, ours = tmp_path / "perf.data.2027010203120000", tmp_path / "ours"
    run("perf", "record", "-N", "-e", "task-clock:uppp", "-o", theirs, LEFT, "burn", "50")
    tacho("record", "-e", "page-faults:u,cpu-clock:u", "-o", ours, LEFT, "burn", "50")
    (event,) = tacho_json("diff", tmp_path, ours)["events"]
    assert (event["before"]["name"], event["after"]["name"]) == ("task-clock:uppp", "cpu-clock:u")


def test_a_perf_file_without_periods_or_build_ids(tmp_path):
    path = tmp_path / "perf.data"
    run("perf", "record", "-B", "-N", "--no-period", "-F", "500", "-e", "cpu-clock:u", "-o", path,
        LEFT, "burn", "50")
    result = tacho("report", "--json", path)
    (event,) = json.loads(result.stdout)["events"]
    assert event["weight"] == event["samples"] * SECOND // 500
    assert result.stderr.count("no build id was recorded") == 1


def test_a_cut_through_waits_keeps_their_recordings(tmp_path):
    paths = [Recording(tmp_path / name, events=["offcpu-time"], recording=name).task(name, pid)
             .sample("hang", 10 * SECOND, pid=pid, at=10).write()
             for pid, name in enumerate(("one", "two"), 1)]
    tacho("export", "-f", "perf", "--since", "2027-01-02T03:12:03Z", "--until",
          "2027-01-02T03:12:05Z", "-o", tmp_path / "cut", *paths)
    assert {(event["recording"], round(event["weight"] / SECOND, 3))
            for event in tacho_json("report", tmp_path / "cut")["events"]} == {
                ("one", 2), ("two", 2)}
