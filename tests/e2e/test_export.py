"""`tacho export`: the text formats, pprof, and the page in a browser."""

import html
import json
import re

import compose
import pytest
from acts import LEFT
from compose import SECOND, Recording, folded, weights
from harness import needs_root, new_perf, perf_sample_count, run, tacho
from metric_tables import SOFTWARE, write_tables

HOSTILE = ["</script><script>document.title = 'hacked'</script>", "<!--<script>", "a;b 12",
           "<img src=x onerror=\"document.title = 'hacked'\">", "\x1b]0;title\x07\x1b[2J",
           "one\ntwo 3",
           "é\u2028%s\\"]

# Uses the page as a person would, and leaves what it saw in an element.
DRIVER = """<script>
const seen = [];
const frames_ = () => [...document.querySelectorAll("#graph div")];
const look = () => seen.push({
    widths: Object.fromEntries(frames_().map(
        box => [box.textContent, Math.round(parseFloat(box.style.width))])),
    marked: [...document.querySelectorAll(".match")].map(box => box.textContent),
    text: document.body.innerText, title: document.title, images: document.images.length});
const click = name => frames_().find(box => box.textContent === name).click();
function set(id, value) {
    Object.assign(document.getElementById(id), {value, checked: value});
    for (const kind of ["input", "change"])
        document.getElementById(id).dispatchEvent(new Event(kind));
}
function drag(from, to) {
    const timeline = document.getElementById("timeline");
    const {left, width} = timeline.getBoundingClientRect();
    for (const [kind, at] of [["pointerdown", from], ["pointermove", to], ["pointerup", to]])
        timeline.dispatchEvent(new PointerEvent(kind, {clientX: left + at * width, bubbles: true}));
}
%s
document.body.appendChild(document.createElement("pre")).textContent = JSON.stringify(seen);
</script>"""


def browse(path, steps):
    page = path.with_suffix(".html")
    tacho("export", "--format", "html", "-o", page, path)
    assert not re.search(r"https?://", page.read_text())
    page.write_text(page.read_text() + DRIVER % steps)
    document = run("chromium", "--headless", "--no-sandbox", "--disable-gpu",
                   "--window-size=1400,900",
                   "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                   f"--user-data-dir={path.parent / 'browser'}", "--dump-dom", page.as_uri()).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", document, re.DOTALL)[1]))


def pprof(path, *arguments):
    profile = path.with_suffix(".pb.gz")
    tacho("export", "--format", "pprof", "-o", profile, path)
    return run("go", "tool", "pprof", "-symbolize=none", *arguments, profile).stdout


@pytest.fixture
def path(tmp_path):
    recording = Recording(tmp_path / "a.perf.data",
                          events=["cpu-clock", "instructions"]).task("web")
    recording.sample("main early", 1 * SECOND, at=1, cgroup="/system.slice/web.service")
    recording.sample("main early libc`read kernel`vfs_read", 1 * SECOND, at=2)
    recording.sample("main counted", 7, event="instructions", at=50)
    return recording.sample("main late", 2 * SECOND, at=100).write()


@pytest.fixture
def hostile(tmp_path):
    recording = Recording(tmp_path / "hostile", HOSTILE[0], labels={HOSTILE[0]: HOSTILE[3]})
    recording.notes.append({"type": 2, "value": {"message": HOSTILE[3]}})
    for pid, name in enumerate(HOSTILE, 1):
        recording.task(name, pid).sample([f"{name.replace('/', '')}`{name}"], pid=pid, cgroup=name)
    return recording.write()


def test_folded(path):
    assert folded(path) == {"web;main;early": SECOND, "web;main;early;read;vfs_read": SECOND,
                            "web;main;late": 2 * SECOND}
    assert folded("-e", "instructions", "--by", "host,pid", path) == {
        "web-1;web (1);main;counted": 7}
    assert "instructions" in tacho("export", "-f", "folded", "-o", "-", path).stderr


def test_pprof(path):
    def top(*arguments):
        rows = (line.split() for line in pprof(path, "-top", *arguments).splitlines())
        return {row[5]: (row[0], row[3]) for row in rows if len(row) == 6 and row[4].endswith("%")}

    assert top() == {"main": ("0", "4s"), "early": ("1s", "2s"), "late": ("2s", "2s"),
                     "read": ("0", "1s"), "vfs_read": ("1s", "1s")}
    assert top("-sample_index=instructions") == {"main": ("0", "7"), "counted": ("7", "7")}
    assert top("-tagfocus=unit=web.service") == {"main": ("0", "1s"), "early": ("1s", "1s")}
    assert "File:" not in pprof(path, "-top")


def test_page(path):
    whole, zoomed, searched, span, inverted, other = browse(path, """
        look();
        click("early"); look();
        document.getElementById("reset").click(); set("search", "/^(vfs_)?read$/"); look();
        drag(0.9, 1); look();
        drag(0.5, 0.5); set("inverted", true); look();
        set("event", 1); look();""")

    top = {"all": 100, "web": 100, "main": 100}
    assert whole["widths"] == {**top, "early": 50, "late": 50, "read": 25, "vfs_read": 25}
    for fact in ("web-1", "Example processor", "2 sockets", "Topdown", "Samples lost", "03:12:0"):
        assert fact in whole["text"]
    assert zoomed["widths"] == {**top, "early": 100, "read": 50, "vfs_read": 50}
    assert searched["marked"] == ["read", "vfs_read"] and "25.0% match" in searched["text"]
    assert span["widths"] == {**top, "late": 100}
    assert inverted["widths"]["late"] == 50 and inverted["widths"]["main"] < 100
    assert other["widths"] == {**top, "counted": 100}


def test_a_wait_covers_its_part_of_the_timeline(tmp_path):
    recording = Recording(tmp_path / "waits", events=["offcpu-time"]).task("app")
    path = recording.sample("early", 4 * SECOND, at=4).sample("late", 6 * SECOND, at=10).write()
    early, late = browse(path, "drag(0.1, 0.3); look(); drag(0.5, 0.7); look();")
    assert (early["widths"]["early"], late["widths"]["late"]) == (100, 100)


def test_idle_threads_keep_the_page_small(tmp_path):
    recording = Recording(tmp_path / "waits", events=["offcpu-time"]).task("app")
    for i in range(2000):
        recording.sample(f"wait{i}", 10 * SECOND, at=10)
    tacho("export", "--format", "html", "-o", tmp_path / "page", recording.write())
    assert (tmp_path / "page").stat().st_size < 300_000


@needs_root
def test_page_of_a_real_recording(tmp_path):
    path = tmp_path / "perf.data"
    tacho("record", "--topdown=json-metrics", "--metric-tables", write_tables(tmp_path, SOFTWARE),
          "-o", path, "--", LEFT, "shares", 240)
    (seen,) = browse(path, "look();")
    assert 35 < seen["widths"]["burn_half"] < 65
    assert re.search(r"Backend bound\s+60.0%", seen["text"]) and "Stacks whole" in seen["text"]


def test_names_stay_text_in_the_page(hostile):
    (seen,) = browse(hostile, "look();")
    assert seen["title"] == f"{HOSTILE[0]} - tacho" and seen["images"] == 0
    assert set(HOSTILE[:4]) <= set(seen["widths"])


def test_names_stay_text_elsewhere(hostile):
    assert set(weights(hostile)) == set(HOSTILE)
    stacks = folded(hostile)
    assert len(stacks) == len(HOSTILE) and set(stacks.values()) == {1}
    assert all(stack.count(";") == 1 for stack in stacks)

    for text in (tacho("report", "--by", "process,cgroup,function", hostile).stdout,
                 tacho("diff", hostile, hostile).stdout, pprof(hostile, "-traces"), *stacks):
        assert not re.search(r"[\x00-\x09\x0b-\x1f\u2028]|\ntwo", text)


def test_perf(path, tmp_path):
    tacho("export", "-f", "perf", "--until", "2027-01-02T03:13:00Z", "-o", tmp_path / "out", path)
    assert perf_sample_count(tmp_path / "out") == 3


def test_a_failed_export_loses_nothing(path, tmp_path):
    old, before = tmp_path / "old.html", path.read_bytes()
    old.write_text("old")
    assert "no sample" in tacho("export", "-f", "html", "--host", "x", "-o", old, path,
                                status=1).stderr
    assert "inputs" in tacho("export", "-f", "folded", "-o", path, tmp_path, status=1).stderr
    assert (old.read_text(), path.read_bytes()) == ("old", before)
    for kind in ("folded", "pprof", "html"):
        assert "No space" in tacho("export", "-f", kind, "-o", "/dev/full", path, status=1).stderr


def test_stock_perf_names_a_module_that_is_mapped_late(tmp_path):
    start = -0x3f000000
    recording = Recording(tmp_path / "late.perf.data").task("app").sample("kernel`early")
    recording.add(compose.MMAP2, misc=compose.KERNEL | compose.BUILD_ID, pid=-1, start=start,
                  size=0x1000, name="[ext4]", build=200)
    recording.tables.append({"scope": compose.KERNEL_TABLE, "symbols": [
        {"start": start + 0x100, "size": 8, "name": "ext4_sync", "module": "ext4"},
        {"start": start + 0x108, "size": 8, "name": "successor", "module": "xfs",
         "since": compose.START + SECOND}]})
    recording.sample([(compose.KERNEL, start + 0x104)]).sample([(compose.KERNEL, start + 0x108)])
    tacho("export", "-f", "symbols", "-o", tmp_path / "names", recording.write())
    for perf in "perf", new_perf():
        text = run(perf, "--buildid-dir", tmp_path / "names", "script", "-G", "-F", "ip,sym",
                   "-i", recording.path).stdout
        assert text.split()[3::2] == ["ext4_sync", "[unknown]"]
