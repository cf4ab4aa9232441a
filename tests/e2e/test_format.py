"""The reader, the finisher, `info` and `verify`, with other readers as judges."""

import os
import random
import re
import signal
import struct
import subprocess
from collections import Counter

import pytest
from acts import LEFT, RIGHT, assert_named, parse_burns, perf_samples
from harness import (SOURCE, TACHO, WORKLOADS, needs_root, new_perf, outside_data,
                     perf_sample_count, perfparser_sample_count, run, tacho, tacho_json, wait_for)

FIXTURES = SOURCE / "tests" / "fuzz" / "seeds"
FOOTER_SIZE = 104
I386, S390, ARM, X86_64, AARCH64 = 3, 22, 40, 62, 183

# What other tools wrote: samples and machine.
OUTSIDE = {
    "perfdata/arm64-etm-branch-hwindex": (5, AARCH64),
    "perfdata/arm64-pipe-zstd81-6.5": (8, AARCH64),
    "perfdata/arm64-simpleperf": (27, AARCH64),
    "perfdata/arm64-zstd81-6.5": (8, AARCH64),
    "perfdata/armv7-3.14": (700, ARM),
    "perfdata/armv7-3.4": (3893, ARM),
    "perfdata/i686-3.4": (703, I386),
    "perfdata/pipe-features-4.16": (2, X86_64),
    "perfdata/pipe-features-aligned-6.12": (9, X86_64),
    "perfdata/pipe-no-ids-4.14": (7, X86_64),
    "perfdata/pipe-throttle-3.4": (228, None),
    "perfdata/x86-branch-4.14": (13, X86_64),
    "perfdata/x86-callgraph-3.8": (1768, X86_64),
    "perfdata/x86-group-4.14": (13, X86_64),
    "perfdata/x86-hybrid": (7, X86_64),
    "perfdata/x86-intel-pt-4.14": (15, X86_64),
    "perfdata/x86-lost-samples-4.4": (191, X86_64),
    "perfdata/x86-pipe-zstd83-6.16": (547, X86_64),
    "perfdata/x86-plain-6.16": (7, X86_64),
    "perfdata/x86-simpleperf-counter": (12, X86_64),
    "perfdata/x86-switch-namespaces-4.14": (2, X86_64),
    "perfdata/x86-tracepoint-4.9": (1, X86_64),
    "perfdata/x86-zstd81-fork": (106, X86_64),
    "perfdata/x86-zstd83-6.16": (7, X86_64),
    "guests/arm64-cycles-g": (325, AARCH64),
    "guests/arm64-icount-group-read": (109, AARCH64),
    "guests/s390x-cpu-clock-g": (305, S390),
    "guests/s390x-cpu-clock-g-pipe": (291, S390),
    "guests/s390x-cpu-clock-g-z": (294, S390),
    "guests/x86-2sockets-2dies": (135, X86_64),
    "guests/x86-perf7.3-g": (202, X86_64),
    "guests/x86-perf7.3-g-z": (202, X86_64),
}


def export(out, *arguments, **options):
    tacho("export", "--format", "perf", "-o", out, *arguments, **options)
    return out


def script(path, fields):
    return run("perf", "script", "-G", "--ns", "-F", fields, "-i", path).stdout.splitlines()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "own.perf.data"
    tacho("record", "-z", "--label", "role=</b>\x1b", "-o", path, "--", LEFT, "burn", 200)
    return path


@pytest.mark.parametrize("name", OUTSIDE)
def test_other_tools_files_are_read_and_converted(name, tmp_path):
    path = outside_data(f"{name}.data")
    info = tacho_json("info", path)
    assert (info["samples"], info["e_machine"]) == OUTSIDE[name]
    assert info["files"][0]["damage"] is None
    assert perf_sample_count(export(tmp_path / "out", path)) == info["samples"]


@pytest.mark.parametrize("name, fields", [
    ("guests/s390x-cpu-clock-g-z", "comm,pid,tid,time,period,event,ip,dso"),
    ("perfdata/x86-branch-4.14", "comm,tid,time,ip,brstack"),
    ("perfdata/x86-tracepoint-4.9", "comm,time,event,trace"),
])
def test_converting_changes_nothing_for_perf(name, fields, tmp_path):
    path = outside_data(f"{name}.data")
    wanted = script(path, fields)
    assert wanted
    assert script(export(tmp_path / "file", path), fields) == wanted
    assert script(export(tmp_path / "pipe", "--pipe", path), fields) == wanted


def test_group_members_get_the_shares_that_perf_gives_them():
    path = outside_data("guests/arm64-icount-group-read.data")
    wanted = Counter()
    for line in script(path, "period,event"):
        period, event = line.split()
        wanted[event.rstrip(":")] += int(period)

    got = {event["name"]: sum(row["self"] for row in event["rows"])
           for event in tacho_json("report", "--by", "process", path)["events"]}
    assert got == wanted and len(got) == 2


def test_topology_of_other_tools_files():
    host = tacho_json("info", outside_data("guests/x86-2sockets-2dies.data"))["hosts"][0]
    places = [(cpu["socket_id"], cpu["die_id"]) for cpu in host["topology"]["cpus"]]
    assert places == [(0, 0), (0, 1), (1, 0), (1, 1)] and host["dies"] == 4

    host = tacho_json("info", outside_data("guests/arm64-cycles-g.data"))["hosts"][0]
    assert (host["packages"], host["dies"]) == (2, 0)


def test_bitmap_of_a_32_bit_big_endian_writer(tmp_path):
    data = bytearray((FIXTURES / "perfdata" / "big.data").read_bytes()[:-FOOTER_SIZE])
    data[72:80] = data[76:80] + data[72:76]
    (tmp_path / "in").write_bytes(data)
    info = tacho_json("info", tmp_path / "in")
    assert (info["samples"], info["hostname"], info["e_machine"]) == (12, "db1", X86_64)


def test_header_without_a_bitmap_names_no_machine(tmp_path):
    data = bytearray((FIXTURES / "perfdata" / "little.data").read_bytes()[:-FOOTER_SIZE])
    struct.pack_into("<Q", data, 8, 72)
    (tmp_path / "in").write_bytes(data)
    info = tacho_json("info", tmp_path / "in")
    assert (info["samples"], info["arch"], info["e_machine"]) == (12, None, None)
    assert [event["name"] for event in info["events"]] == ["cpu-clock", "page-faults"]


@pytest.mark.parametrize("name", ["perfdata/big.data", "perfdata/little-pipe.data", "journal/big"])
def test_standard_input_may_be_a_pipe(name):
    result = tacho("info", "-", input=(FIXTURES / name).read_bytes(), text=False)
    assert re.search(rb"Samples +12\n +Lost +12 ", result.stdout)


@needs_root
@pytest.mark.parametrize("flags", [[], ["-z"]])
def test_killed_perf_record_is_read_with_a_warning(flags, spawn, tmp_path):
    path = tmp_path / "killed.data"
    burner = spawn(LEFT, "burn", 60000, stdout=subprocess.DEVNULL)
    perf = spawn("perf", "record", "-q", "-e", "cpu-clock", "-F", 10000, "-m", 2, "-g", *flags,
                 "--no-bpf-event", "-p", burner.pid, "-o", path)
    wait_for(lambda: path.exists() and path.stat().st_size > 30000, "perf to write")
    perf.send_signal(signal.SIGKILL)
    perf.wait()

    assert "killed" in tacho("info", path).stderr
    info = tacho_json("info", path)
    assert info["samples"] > 50 and info["arch"] is None and info["e_machine"]
    assert "NOT WHOLE" in tacho("verify", path, status=1).stdout
    assert perf_sample_count(export(tmp_path / "saved", path)) == info["samples"]


@needs_root
def test_perf_sees_no_restriction_where_no_sample_is_in_the_kernel(path, spawn):
    burner = spawn("sh", "-c", "echo; while :; do x=$(( ${x:-0} + 1 )); done", stdout=-1)
    burner.stdout.readline()
    tacho("record", "-F", 20, "-p", burner.pid, "-d", "300ms", "-o", path)
    for perf in "perf", new_perf():
        assert "restricted" not in run(perf, "report", "--stdio", "-i", path).stderr


def record_with_perf(path, *flags, perf="perf", status=0):
    return run(perf, "record", "-q", "-N", "-e", "cpu-clock", "-F", 2000, "--buildid-mmap",
               "--no-bpf-event", *flags, "-o", path, "--", WORKLOADS / "chains", 150, "syscall",
               status=status)


@needs_root
def test_deferred_user_frames_join_their_samples(path, tmp_path):
    def chains(path, perf):
        return Counter(run(perf, "script", "-F", "tid,time,ip", "-i", path).stdout.split("\n\n"))

    record_with_perf(path, "--call-graph", "fp,defer", perf=new_perf(), status=None)
    if "CALLCHAIN_DEFERRED" not in run(new_perf(), "report", "--stats", "-i", path,
                                       status=None).stdout:
        pytest.skip("this kernel does not defer call chains")

    joined = export(tmp_path / "joined", path)
    assert perf_sample_count(joined) == tacho_json("info", path)["samples"] > 100
    unjoined = chains(path, new_perf()) - chains(joined, new_perf())
    assert unjoined.total() < 5, unjoined


def test_deferred_frames_that_never_come_leave_no_false_one():
    """Three samples at 0x10 in the kernel: only the first has frames under its cookie."""
    stacks = tacho("export", "--format", "folded", "-o", "-", FIXTURES / "perfdata/deferred.data")
    assert sorted(stacks.stdout.splitlines()) == [
        "[unknown];[kernel] 2", "[unknown];[unknown];[unknown];[kernel] 1"]


def test_a_fork_keeps_its_place_in_a_file_without_times(path):
    run("perf", "record", "-q", "-N", "-e", "cpu-clock:u", "--no-timestamp", "-o", path, "--",
        "taskset", "-c", min(os.sched_getaffinity(0)),
        "sh", "-c", "(i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done); true")
    rows = tacho_json("report", "--by", "binary", path)["events"][0]["rows"]
    assert sum(row["self_percent"] for row in rows if row["name"] == "[unknown]") < 5


def test_what_perf_left_out_is_explained(path, tmp_path):
    record_with_perf(path, "--call-graph", "dwarf,64")
    assert "only perf unwinds" in tacho("report", path).stderr
    assert "--all-cgroups" in tacho("report", "--unit", "a", path).stderr
    assert "--sample-cpu" in tacho("report", "--cpu", 0, path).stderr

    record_with_perf(tmp_path / "threads", "--threads")
    assert "perf inject" in tacho("report", tmp_path / "threads", status=1).stderr


@pytest.mark.parametrize("name", ["guests/s390x-cpu-clock-g-z", "guests/arm64-cycles-g"])
def test_cut_files_never_pass_for_whole(name, tmp_path):
    data = outside_data(f"{name}.data").read_bytes()
    for i, size in enumerate(random.Random(1).sample(range(len(data)), 40)):
        (tmp_path / f"{i}.perf.data").write_bytes(data[:size])

    files = tacho_json("verify", tmp_path, status=1)["files"]
    assert len(files) == 40
    assert all("offset" in file["problem"] for file in files)
    assert any(file["samples"] > 0 for file in files)


@pytest.mark.parametrize("contents, cause", [(b"", "empty"), (b"\x1f\x8b" * 99, "unpack it")])
def test_what_is_no_recording_says_why(contents, cause, tmp_path):
    (tmp_path / "in").write_bytes(contents)
    result = tacho("info", tmp_path / "in", status=1)
    assert cause in result.stderr and not result.stdout


@needs_root
def test_every_reader_agrees_on_our_files(recording, tmp_path):
    n = tacho_json("info", recording)["samples"]
    plain = export(tmp_path / "plain", recording)
    pipe = export(tmp_path / "pipe", "--pipe", recording)
    assert n > 100
    for path in recording, plain, pipe:
        assert perf_sample_count(path) == perf_sample_count(path, new_perf()) == n
    assert perfparser_sample_count(plain) == perfparser_sample_count(pipe) == n

    old = export(tmp_path / "old", "--old-bits", recording)
    run("perf", "inject", "-i", old, "-o", tmp_path / "injected")
    assert perf_sample_count(tmp_path / "injected") == n


@needs_root
def test_perf_describes_the_host_as_from_its_own_file(recording, tmp_path):
    def described(path):
        header = run(new_perf(), "report", "--header-only", "-I", "-i", path).stdout
        wanted = r"# (e_machine|e_flags|hostname|os release|arch|nrcpus|cpudesc|cpuid|total mem|" \
                 r"sibling|CPU \d|node\d+ cpu| L\d)"
        return sorted(line for line in header.splitlines() if re.match(wanted, line))

    run(new_perf(), "record", "-N", "--no-bpf-event", "-o", tmp_path / "own", "true")
    assert described(recording) == described(tmp_path / "own")
    assert any("e_machine" in line for line in described(recording))


@needs_root
def test_info_tells_of_quality_and_keeps_labels_text(recording):
    info = tacho_json("info", recording)
    assert info["labels"] == {"role": "</b>\x1b"}
    assert info["start"] < info["end"] and info["lost"] == 0
    assert info["quality"]["stacks"] > 100 and info["quality"]["cpu_ns"] > 0
    assert 0 < info["quality"]["named_share"] <= 1
    assert "role=</b>\\x1b" in tacho("info", recording).stdout


@needs_root
def test_folders_are_added_up_and_verified(recording, tmp_path):
    data = bytearray(recording.read_bytes())
    (tmp_path / "a.perf.data").write_bytes(data)
    (tmp_path / "b.perf.data").write_bytes((FIXTURES / "perfdata" / "big.data").read_bytes())
    info = tacho_json("info", tmp_path)
    assert info["samples"] == perf_sample_count(recording) + 12
    assert len(info["hosts"]) == 2 and info["hostname"] is None
    assert tacho_json("verify", tmp_path)["whole"]
    assert "different hosts" in tacho("export", "--format", "perf", "-o", tmp_path / "out",
                                      tmp_path, status=1).stderr

    data[data.index(b"--label")] ^= 1
    (tmp_path / "a.perf.data").write_bytes(data)
    first, second = tacho_json("verify", tmp_path, status=1)["files"]
    assert "checksum" in first["problem"] and second["whole"]


@needs_root
def test_perf_names_overlapping_recordings_after_a_merge(tmp_path):
    """The inner recordings announce anew the processes that the outer one has announced."""
    outer, left, right = (tmp_path / f"{name}.perf.data" for name in ("outer", "left", "right"))
    inner = '"$0" record -z -o "$1" -- "$2" burn 150 && "$0" record -o "$3" -- "$4" burn 150'
    burns = parse_burns(tacho("record", "-F", 499, "-o", outer, "--", "sh", "-c", inner, TACHO,
                              left, LEFT, right, RIGHT).stdout)

    samples = perf_samples(export(tmp_path / "merged", outer, left, right))
    counts = [perf_sample_count(path) for path in (outer, left, right)]
    by_event = Counter(sample.event for sample in samples)
    assert sorted(by_event.values()) == sorted([counts[0], counts[1] + counts[2]])
    for event in by_event:
        assert_named([sample for sample in samples if sample.event == event], burns)


@needs_root
def test_merged_tracepoints_keep_their_formats(tmp_path):
    events = ["sched:sched_process_exit", "task:task_newtask"]
    for i, event in enumerate(events):
        result = tacho("record", "-e", event, "-o", tmp_path / f"{i}.perf.data", "--", "sh", "-c",
                       "/bin/true; /bin/true", status=None)
        if "tracefs" in result.stderr:
            pytest.skip("tracefs is not mounted")

    lines = script(export(tmp_path / "merged", tmp_path), "event,trace")
    assert {line.split()[0].rstrip(":") for line in lines} == set(events)
    assert all("comm=" in line for line in lines)
