"""A file is recorded on one architecture and read on another."""

import re

import pytest

from harness import WORKLOADS, needs_root, new_perf, perf_sample_count, perfparser_sample_count
from harness import tacho, tacho_json
from judge import folded_stacks, perf_functions, perf_header

pytestmark = pytest.mark.statistical

# Architecture, e_machine, and how the CPU id starts.
MACHINES = {"arm64": ("aarch64", 183, "0x00000000414fd0c1"), "s390x": ("s390x", 22, "QEMU,")}
BURNS = ["burn_half", "burn_third", "burn_sixth"]


def assert_same_counts(counts, path):
    """An emulator that is kept waiting drops ticks, so the shares themselves are not known."""
    rows = tacho_json("report", "--limit", 0, path)["events"][0]["rows"]
    ours = {row["name"]: row["self_samples"] for row in rows}
    assert all(counts[name] == ours[name] > 0 for name in BURNS), (counts, ours)


@pytest.mark.parametrize("compress", ["", "-z"])
def test_a_guests_file_is_read_here(foreign, compress, tmp_path):
    foreign.run(f"tacho record -e cpu-clock -F 499 {compress} -o out.data -- "
                "/workloads/acts-left shares 1200")
    path = foreign.get("out.data")
    arch, e_machine, cpuid = MACHINES[foreign.arch]

    info = tacho_json("info", path)
    assert (info["hostname"], info["arch"], info["e_machine"]) == ("guest", arch, e_machine)
    assert info["cpuid"].startswith(cpuid)
    tacho("verify", path)

    header = perf_header(path, new_perf())
    assert f"# e_machine : {e_machine}\n" in header
    assert f"# cpuid : {info['cpuid']}\n" in header

    leaves = {stack[-1] for stack in folded_stacks(path)}
    assert leaves >= set(BURNS)
    for perf in ("perf", new_perf()):
        assert perf_sample_count(path, perf) == info["samples"]
        assert_same_counts(perf_functions(path, tmp_path, perf), path)
    if not compress:
        assert perfparser_sample_count(path) == info["samples"]


def test_a_guests_kernel_functions_are_named_here(foreign, tmp_path):
    foreign.run("tacho record -e cpu-clock -o out.data -- "
                "dd if=/dev/urandom of=/dev/null bs=1M count=16")
    path = foreign.get("out.data")

    assert any("vfs_read" in frame for stack in folded_stacks(path) for frame in stack)
    for perf in ("perf", new_perf()):
        busiest, _ = perf_functions(path, tmp_path, perf).most_common(1)[0]
        assert "chacha" in busiest


def test_the_cpu_id_is_the_one_that_the_guests_perf_stores(foreign):
    foreign.run("perf record -N -B --no-bpf-event -e cpu-clock -o own.data true; "
                "tacho record -e cpu-clock -o out.data -- true")
    own, ours = (tacho_json("info", foreign.get(name)) for name in ("own.data", "out.data"))

    if foreign.arch == "arm64":
        # perf 6.1 clears the variant and the revision.
        assert int(own["cpuid"], 16) == int(ours["cpuid"], 16) & ~0xf0000f
    else:
        assert own["cpuid"] == ours["cpuid"]


@needs_root
def test_a_file_from_here_is_read_in_a_guest(foreign, tmp_path):
    path = tmp_path / "host.data"
    tacho("record", "-z", "-e", "cpu-clock", "-o", path, "--", WORKLOADS / "acts-left", "shares",
          "360")
    foreign.put(path)

    assert foreign.json("tacho info --json host.data") == tacho_json("info", "host.data",
                                                                     cwd=tmp_path)
    foreign.run("tacho export --format folded -o host.folded host.data")
    assert sorted(foreign.get("host.folded").read_text().splitlines()) == sorted(
        tacho("export", "--format", "folded", "-o", "-", path).stdout.splitlines())

    report = foreign.run("""
        tacho export --format symbols -o host-symbols host.data
        perf --buildid-dir host-symbols report --stdio --no-children -g none -F sample,sym \\
            -i host.data""").stdout
    counts = {name: int(n) for n, name in re.findall(r"(\d+) +\[\.\] (\S+)", report)}
    assert_same_counts(counts, path)


def test_two_dies_are_described_as_perf_describes_them(amd64):
    amd64.run("perf record -N -B --no-bpf-event -e cpu-clock -o own.data true; "
              "tacho record -e cpu-clock -o out.data -- true")

    def topology(name, perf):
        lines = perf_header(amd64.get(name), perf).splitlines()
        return [line for line in lines
                if re.match(r"# (sibling|CPU \d|nrcpus|cpuid|cpudesc|node0 cpu|  L\d)", line)]

    for perf in ("perf", new_perf()):
        ours = topology("out.data", perf)
        assert "# CPU 3: Core ID 1, Die ID 1, Socket ID 1" in ours
        assert ours == topology("own.data", perf)
    assert amd64.json("tacho host --json")["dies"] == 4
