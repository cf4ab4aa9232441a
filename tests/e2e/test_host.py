"""`tacho host`: this host, made-up trees, and trees that other projects captured."""

import os
import platform
import re
import tarfile
from xml.etree import ElementTree

import pytest
from harness import needs_root, outside_data, run, tacho, tacho_json

CPUS = "sys/devices/system/cpu"
PMUS = "sys/bus/event_source/devices"


def members(cpus):
    ranges = [[int(end) for end in part.split("-")] for part in cpus.split(",") if part]
    return frozenset(cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1))


def groups(host, level):
    return {members(cpus) for cpus in host["topology"][level]}


def make_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def core_pmus(root):
    return [pmu for pmu in tacho_json("host", "--root", root)["pmus"] if pmu["core"]]


def test_this_host():
    host = tacho_json("host")
    assert (host["hostname"], host["release"]) == (platform.node(), platform.release())
    assert host["arch"] == platform.machine()
    assert host["cpus_online"] == os.sysconf("SC_NPROCESSORS_ONLN")
    assert "software" in [pmu["name"] for pmu in host["pmus"]]
    assert f"{host['cores']} core" in tacho("host").stdout


def test_a_tree_tells_nothing_of_this_host(tmp_path):
    host = tacho_json("host", "--root", make_tree(tmp_path, {f"{CPUS}/online": "0-1"}))
    assert [host[key] for key in ("hostname", "release", "arch", "cpuid")] == [None] * 4
    assert (host["e_machine"], host["cpus_online"], host["pmus"]) == (0, 2, [])


def test_bad_roots(tmp_path):
    assert "sys/ and proc/" in tacho("host", "--root", tmp_path, status=1).stderr
    assert "sys/ and proc/" in tacho("host", "--root", tmp_path / "none", status=1).stderr
    make_tree(tmp_path, {f"{CPUS}/online": "0", f"{PMUS}/cpu/type": "four"})
    assert "cpu/type" in tacho("host", "--root", tmp_path, status=1).stderr


def test_text_from_a_tree_stays_text(tmp_path):
    make_tree(tmp_path, {f"{CPUS}/online": "0", "proc/sys/kernel/hostname": "a\x1b[2Jb"})
    assert "a\\x1b[2Jb" in tacho("host", "--root", tmp_path).stdout


def test_big_little_takes_the_first_readable_online_cpu(tmp_path):
    midr = CPUS + "/cpu{}/regs/identification/midr_el1"
    make_tree(tmp_path, {
        f"{CPUS}/online": "1-4",
        midr.format(0): "0x00000000ffffffff",
        midr.format(1): "0x00000000410fd034",
        midr.format(3): "0x00000000412fd493",
        f"{PMUS}/little/type": 8, f"{PMUS}/little/cpus": "0-1",
        f"{PMUS}/big/type": 9, f"{PMUS}/big/cpus": "2-4",
    })
    assert [(p["name"], p["cpus"], p["cpuid"], p["cpuid_masked"]) for p in core_pmus(tmp_path)] == [
        ("little", "1", "0x00000000410fd034", "0x00000000410fd030"),
        ("big", "2-4", "0x00000000412fd493", "0x00000000410fd490"),
    ]


@pytest.mark.parametrize("cpu, events, expected", [
    (("GenuineIntel", 6, 0x6A), "slots retiring bad-spec fe-bound be-bound", "kernel-events"),
    (("AuthenticAMD", 25, 0x11), "", "json-metrics"),
    (("AuthenticAMD", 23, 1), "", "unavailable"),
])
def test_topdown_choice(tmp_path, cpu, events, expected):
    cpuinfo = "processor: 0\nvendor_id: {}\ncpu family: {}\nmodel: {}\nstepping: 1".format(*cpu)
    make_tree(tmp_path, {
        "proc/cpuinfo": cpuinfo, f"{CPUS}/online": "0", f"{PMUS}/cpu/type": 4,
        f"{PMUS}/cpu/format/event": "config:0-7,32-35", f"{PMUS}/cpu/format/umask": "config:8-15",
        f"{PMUS}/cpu/format/cmask": "config:24-31",
    })
    for number, name in enumerate(events.split()):
        name = name if name == "slots" else f"topdown-{name}"
        make_tree(tmp_path, {f"{PMUS}/cpu/events/{name}": f"event=0,umask={number + 1}"})

    [pmu] = core_pmus(tmp_path)
    assert pmu["topdown"] == expected
    assert f"{expected}: {pmu['topdown_reason']}" in tacho("host", "--root", tmp_path).stdout


def test_256_cpus_on_two_dies_a_package(tmp_path):
    files = {f"{CPUS}/online": "0-255", f"{CPUS}/present": "0-259"}
    levels = ("package", "physical_package", 128), ("die", "die", 64), ("core", "core", 2)
    for cpu in range(256):
        for level, key, size in levels:
            first = cpu // size * size
            files[f"{CPUS}/cpu{cpu}/topology/{level}_cpus_list"] = f"{first}-{first + size - 1}"
            files[f"{CPUS}/cpu{cpu}/topology/{key}_id"] = cpu // size % 2

    host = tacho_json("host", "--root", make_tree(tmp_path, files))
    assert [host[key] for key in ("packages", "dies", "cores")] == [2, 4, 128]
    assert host["topology"]["cpus"][195] == {"cpu": 195, "core_id": 1, "die_id": 1, "socket_id": 1}
    assert host["topology"]["cpus"][259]["core_id"] is None


def lscpu_groups(text):
    rows = [line.split(",") for line in text.split("# CPU,")[1].splitlines() if line[:1].isdigit()]
    return [
        {frozenset(int(row[0]) for row in rows if row[column] == one[column]) for one in rows}
        for column in (2, 1)]


def lstopo_groups(text):
    found = {"Package": [], "Core": []}
    for kind, number in re.findall(r"^ *(Package|Core|PU) L#\d+(?: \(P#(\d+))?", text, re.M):
        if kind == "PU":
            for level in found.values():
                level[-1].add(int(number))
        else:
            found[kind].append(set())
    return [{frozenset(cpus) for cpus in level} for level in found.values()]


def xml_groups(text):
    objects = list(ElementTree.fromstring(text).iter("object"))
    return [
        {frozenset(int(pu.get("os_index")) for pu in one.iter("object") if pu.get("type") == "PU")
         for one in objects if one.get("type") == kind}
        for kind in ("Package", "Core")]


# The architecture, the CPU id, and the number of dies and of NUMA nodes.
CAPTURES = {
    "hwloc/128arm-2pa2n8cluster4co": ("aarch64", "0x00000000481fd010", 0, 4),
    "hwloc/16em64t-4s2c2t-offlines": ("x86_64", "GenuineIntel,15,6,8", 0, 1),
    "hwloc/20em64t-hybrid-1p6c2t+2ca4co1t": ("x86_64", "GenuineIntel,6,186,2", 1, 1),
    "hwloc/48amd64-4pa2n6c-sparse": ("x86_64", "AuthenticAMD,16,9,1", 0, 8),
    "hwloc/fakecpuid1f-64intel64-2p4d2n2c2t": ("x86_64", "GenuineIntel,6,6,3", 8, 16),
    "hwloc/memorysidecaches": ("x86_64", "GenuineIntel,6,85,7", 2, 4),
    "hwloc/nvidia-dgx-gb10": ("aarch64", "0x00000000410fd871", 0, 1),
    "hwloc/nvidiagpunumanodes": ("ppc64le", "78,4609", 0, 8),
    "hwloc/offline-cpu0-node0": ("x86_64", "GenuineIntel,6,63,2", 0, 1),
    "util-linux/arm-A510-A710-A715-X3": ("aarch64", "0x00000000411fd461", 0, 0),
    "util-linux/ppc64-POWER7-64cpu": ("ppc64", "63,513", 0, 2),
    "util-linux/rv64-milkvpioneer": ("riscv64", "0x5b7-0x0-0x0", 0, 4),
    "util-linux/s390-lpar-drawer": ("s390x", "IBM,2964,703,N96", 0, 1),
    "util-linux/x86_64-epyc_7451": ("x86_64", "AuthenticAMD,23,1,2", 0, 8),
}


def describe_capture(name, into):
    [path] = outside_data("sysfs").glob(f"{name}.tar.*")
    wanted = re.compile(r"/proc/[^/]+$|/topology/|/regs/|/cpu/[a-z]+$|/node\d+/cpu[a-z]+$|/cpus$")
    with tarfile.open(path) as archive:
        make_tree(into, {
            member.name: archive.extractfile(member).read().decode(errors="replace")
            for member in archive if member.isfile() and wanted.search(member.name)})
    return tacho_json("host", "--root", next(into.iterdir()))


@pytest.mark.parametrize("name", CAPTURES)
def test_captured_tree(name, tmp_path):
    host = describe_capture(name, tmp_path)
    assert (host["arch"], host["cpuid"], host["dies"], host["numa_nodes"]) == CAPTURES[name]

    readers = {".expected": lscpu_groups, ".console": lstopo_groups, ".xml": xml_groups}
    [beside] = [path for path in outside_data("sysfs").glob(f"{name}.*") if path.suffix in readers]
    packages, cores = readers[beside.suffix](beside.read_text())
    assert host["cpus_online"] == sum(map(len, cores))
    if "A510" in name:
        # lscpu numbers cores and sockets afresh for each kind of core.
        assert [kind["cpus"] for kind in host["cpu_kinds"]] == ["0-2", "3-4", "5-6", "7"]
        assert (host["packages"], host["cores"]) == (3, 8)
    else:
        assert (groups(host, "packages"), groups(host, "cores")) == (packages, cores)


def test_captured_hybrid_without_proc(tmp_path):
    host = describe_capture("nri-plugins/test-data-sample1", tmp_path)
    assert (host["arch"], host["cpus_online"], host["cores"]) == ("x86_64", 16, 12)
    assert [(pmu["name"], pmu["cpus"], pmu["topdown"]) for pmu in host["pmus"]] == [
        ("cpu_core", "0-7", "unavailable"), ("cpu_atom", "8-15", "unavailable")]


@needs_root
@pytest.mark.parametrize("event", [
    "instructions:u", "branch-misses:kpp", "L1-icache-load-misses", "dTLB-stores:uk", "r1a8:h",
    "cs:D", "{faults:k,cs}:u", "task-clock/period=12345/I", "software/config=3/k", "cycles:Gk",
    "sched:sched_switch",
])
def test_attributes_agree_with_perf(event, tmp_path):
    script = ("mount -t tracefs none /sys/kernel/tracing; "
              'exec perf record -vv -NB --no-bpf-event -e "$0" true')
    printed = run("unshare", "-m", "sh", "-c", script, event, cwd=tmp_path, status=None).stderr
    first = printed.split("perf_event_attr:\n")[1].split("\n---")[0]
    theirs = {key: int(value, 0) for key, value in re.findall(r"(\w+) }? +(0x\w+|\d+)", first)}

    ours = tacho_json("host", "-e", event)[0]
    ours["config"] = int(ours["config"], 0)
    keys = ["type", "config", "pinned", "precise_ip"]
    keys += [f"exclude_{what}" for what in ("user", "kernel", "hv", "idle", "host")]
    assert {key: ours.get(key, 0) for key in keys} == {key: theirs.get(key, 0) for key in keys}


def test_every_listed_event_parses(tmp_path):
    make_tree(tmp_path, {f"{CPUS}/online": 0, f"{PMUS}/cpu/type": 4,
                         f"{PMUS}/cpu/events/own": "config=5"})
    names = tacho("host", "--root", tmp_path, "--events").stdout.split()
    assert {"cpu-clock", "own"} < set(names)
    events = tacho_json("host", "--root", tmp_path, "-e", ",".join(names))
    assert [event["name"] for event in events] == names


@needs_root
def test_perf_prints_a_tracepoint_with_its_fields(tmp_path):
    path = tmp_path / "exec.perf.data"
    tacho("record", "-e", "sched:sched_process_ex*", "-o", path, "--", "sh", "-c", "/bin/true")
    printed = run("perf", "script", "-i", path).stdout
    assert "sched:sched_process_exec: filename=/bin/true" in printed
    assert "sched:sched_process_exit: comm=true" in printed
