"""Names in real recordings: against stock perf, without the binaries, and later by build id."""

import http.server
import os
import re
import shlex
import shutil
import threading
from collections import Counter

import pytest
from acts import LEFT, LEFT_LIBRARY, RIGHT
from compose import weights
from harness import needs_root, new_perf, outside_data, run, tacho, tacho_json

pytestmark = needs_root

# The flood comes last: on a loaded host, what follows it can go unnamed.
ACTS = ["shares", 120, "thread", "library", LEFT_LIBRARY, 50, "fork", "flood", 20000, "end"]


@pytest.fixture(scope="module")
def perfs():
    """Found before a test changes HOME, below which the newer one is kept."""
    return "perf", new_perf()


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    """Neither perf nor tacho may find names in a cache that the test did not fill."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("PERF_BUILDID_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)


def record(path, *command):
    tacho("record", "-e", "cpu-clock", "-o", path, "--", *command)
    return path


def perf_record(path, *command, cache=False):
    run("perf", "record", "-e", "cpu-clock", "-g", "--buildid-all", *([] if cache else ["-N"]),
        "-o", path,
        "--", *command)
    return path


def perf_weights(*command, children=False):
    """Periods, or with `children` percentages, by binary and function."""
    text = run(*command, "--stdio", "-g", "none",
               "--children" if children else "--no-children", "-t", "|",
               "-w", "0,0,0", "-F",
               f"{'overhead_children' if children else 'period'},dso,sym").stdout
    found = Counter()
    for weight, binary, name in (line.split("|", 2) for line in text.splitlines() if "|[" in line):
        found[binary.strip().replace(".kallsyms", ""), name[4:].strip()] += float(
            weight.strip(" %"))
    return found


def own_weights(path, column="self"):
    rows = tacho_json("report", path)["events"][0]["rows"]
    return {(row["binary"], row["name"]): row[column]
            for row in rows if row[column] and row["named"]}


def assert_agree(ours, theirs):
    """The two may choose different aliases, in the C library and the kernel."""
    burns = {key: weight for key, weight in ours.items() if key[1].startswith("burn_")}
    assert len(burns) >= 4 and burns == {
        key: theirs[key] for key in theirs if key[1].startswith("burn_")}

    kernel = {key: weight for key, weight in ours.items() if key[0] == "[kernel]"}
    agreed = sum(weight for key, weight in kernel.items() if theirs[key] == weight)
    assert agreed > 0.8 * sum(kernel.values()) > 0


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_report_agrees_with_perf(tmp_path, recorder):
    path = recorder(tmp_path / "perf.data", LEFT, *ACTS)
    assert_agree(own_weights(path), perf_weights("perf", "report", "-i", path))

    totals = perf_weights("perf", "report", "-i", path, children=True)
    ours = own_weights(path, "total_percent")
    for key in [("acts-left", "act"), ("acts-left", "burn_half"), ("[kernel]", "do_mmap")]:
        assert ours[key] == pytest.approx(totals[key], abs=0.01)


def test_stock_perf_names_functions_from_exported_symbols(tmp_path, perfs):
    program, library = shutil.copy(LEFT, tmp_path), shutil.copy(LEFT_LIBRARY, tmp_path)
    path = record(tmp_path / "it's.data", program,
                  *(library if word == LEFT_LIBRARY else word for word in ACTS))
    os.remove(program)
    os.remove(library)
    ours = own_weights(path)

    # With another build id in the file, perf cannot use this machine's own kallsyms.
    listing = run("perf", "buildid-list", "-i", path).stdout
    kernel = re.search(r"(\w+) +\[kernel.kallsyms\]", listing)[1]
    printed = tacho("export", "-f", "symbols", "-o", tmp_path / "a b", path).stdout
    command = shlex.split(printed.replace(kernel, kernel[::-1]))
    path.write_bytes(path.read_bytes().replace(bytes.fromhex(kernel), bytes.fromhex(kernel[::-1])))
    kernels = tmp_path / "a b" / "[kernel.kallsyms]"
    (kernels / kernel).rename(kernels / kernel[::-1])

    assert not any(name.startswith(("burn_", "do_mmap"))
                   for _, name in perf_weights("perf", "report", "-i", path))
    for perf in perfs:
        assert_agree(ours, perf_weights(perf, *command[1:]))


def test_symbols_stay_out_of_perfs_own_cache(tmp_path):
    path = record(tmp_path / "ours", LEFT, "burn", 20)
    perf_record(tmp_path / "theirs", shutil.copy(LEFT, tmp_path), "burn", 20, cache=True)
    assert "perf's own" in tacho("export", "-f", "symbols", "-o", tmp_path / ".debug", path,
                                 status=1).stderr
    assert "perf archive" in tacho("export", "-f", "symbols", "-o", tmp_path, tmp_path / "theirs",
                                   status=1).stderr


@pytest.fixture
def stripped(tmp_path):
    run("strip", "-o", tmp_path / "app", LEFT)
    (tmp_path / "debug").mkdir()
    return tmp_path / "app"


def hottest(*arguments, **options):
    found = weights(*arguments, **options)
    return max(found, key=found.get)


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


@pytest.mark.parametrize("recorder", [record, perf_record])
def test_a_debug_folder_names_a_stripped_program(tmp_path, stripped, recorder):
    path = recorder(tmp_path / "perf.data", stripped, "burn", 100)
    address = int(re.search(r"(\w+) T burn_left", run("nm", LEFT).stdout)[1], 16)
    assert hottest(path) == f"app+0x{address & 0xffff:x}"

    # Another build is no help, even where the right one belongs.
    wanted = build_id(LEFT)
    place = tmp_path / "debug" / ".build-id" / wanted[:2] / f"{wanted[2:]}.debug"
    place.parent.mkdir(parents=True)
    shutil.copy(RIGHT, place)
    assert hottest("--debug-dir", tmp_path / "debug", path).startswith("app+0x")

    run("objcopy", "--only-keep-debug", LEFT, tmp_path / "debug" / "any name")
    assert hottest("--debug-dir", tmp_path / "debug", path) == "burn_left"


@pytest.mark.parametrize("cache", [False, True])
def test_a_replaced_program_never_lends_its_names(tmp_path, cache):
    path = perf_record(tmp_path / "perf.data", shutil.copy(LEFT, tmp_path / "app"), "burn", 100,
                       cache=cache)
    os.remove(tmp_path / "app")
    shutil.copy(RIGHT, tmp_path / "app")
    assert re.fullmatch("burn_left" if cache else r"app\+0x\w+", hottest(path))

    os.remove(tmp_path / "app")
    os.mkfifo(tmp_path / "app")
    assert "burn_right" not in weights(path)


def test_debuginfod(tmp_path, stripped):
    path = record(tmp_path / "perf.data", stripped, "burn", 100)
    stripped.unlink()
    served = tmp_path / "debug" / "buildid" / build_id(LEFT) / "debuginfo"
    served.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", LEFT, served)

    def handler(*arguments):
        return http.server.SimpleHTTPRequestHandler(*arguments, directory=tmp_path / "debug")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"HOME": str(tmp_path),
                       "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}
        assert hottest(path, env=environment) == "burn_left"
        server.shutdown()

    loaded = tacho("report", path, env={"HOME": str(tmp_path), "LD_DEBUG": "files"})
    assert "libelf" in loaded.stderr and "curl" not in loaded.stderr
    assert "burn_left" not in loaded.stdout


@pytest.mark.parametrize("folder", ["perfdata", "guests"])
def test_other_peoples_files(folder, tmp_path):
    paths = sorted(outside_data(folder).glob("*.data"))
    assert paths
    for path in paths:
        report = tacho_json("report", path)
        assert report["events"] and report["files_damaged"] == 0, path
        for event in report["events"]:
            assert sum(row["self"] for row in event["rows"]) == event["weight"], path
    for kind in ("folded", "pprof", "html"):
        tacho("export", "-f", kind, "-o", tmp_path / kind, *paths)
        assert (tmp_path / kind).stat().st_size > 100
