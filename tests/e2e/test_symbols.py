"""The names that a recording carries: each is right, whatever became of the file it is from."""

import os
import platform
import re
import shutil
import signal
import struct
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from acts import perf_samples
from harness import TACHO, WORKLOADS, needs_root, run, tacho, tacho_json, wait_for

JIT, BPF_BURN = WORKLOADS / "jit", WORKLOADS / "bpf-burn"

# Runs for so many milliseconds of CPU time, or else for ever.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
int fun_before(int x) { return x + 1; }
static __attribute__((noinline)) void NAME(void) {
    for (volatile int i = 0; i < 300000; i++) { WORK; }
}
int main(int argc, char **argv) {
    puts("ready");
    fflush(stdout);
    while (argc < 2 || clock() < atoi(argv[1]) * 1000L)
        NAME();
}
"""
SAME_ID, NO_ID = "-Wl,--build-id=0x" + "ab" * 20, "-Wl,--build-id=none"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(path, name, *flags, work=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    run("cc", "-xc", "-", "-O1", "-fno-toplevel-reorder", f"-DNAME={name}", f"-DWORK={work}",
        *flags, "-o", path, input=PROGRAM)
    return Path(path).absolute()


@pytest.fixture
def start(spawn):
    def start_and_wait(*command):
        process = spawn(*command, stdout=subprocess.PIPE)
        assert process.stdout.readline()
        return process

    return start_and_wait


def functions(*filters):
    """Samples by function, from nothing but the file."""
    (event,) = tacho_json("report", *filters, "perf.data")["events"]
    return sum((Counter({row["name"]: row["self_samples"]}) for row in event["rows"]), Counter())


def record(*command):
    result = tacho("record", "-o", "perf.data", "--", *command)
    return functions(), result.stdout


def watch(*processes):
    """Records programs that run already, until each has been sampled well."""
    def sampled():
        tacho("record", "-o", "perf.data", "-d", "300ms", "-p", pids)
        rows = tacho_json("report", "--by", "pid", "perf.data")["events"][0]["rows"]
        return sum(row["self_samples"] >= 30 for row in rows) >= len(processes)

    pids = ",".join(str(process.pid) for process in processes)
    wait_for(sampled, "samples")
    return functions()


def ours(found):
    return {name for name in found if name.startswith("fun_")}


def top(found):
    return found.most_common(1)[0][0]


def extent(path, name):
    """What a function is called when only its place in the file is known."""
    address = re.search(rf"^(\w+) t {name}$", run("nm", path).stdout, re.M)[1]
    return f"{Path(path).name}+{int(address, 16):#x}"


@pytest.mark.parametrize("change", ["rm app", "mv new app", "mv app old; cp new app", "touch app"])
def test_binary_changed_under_its_process(start, change):
    build("new", "fun_b")
    process = start(build("app", "fun_a"))
    run("sh", "-c", change)
    assert ours(watch(process)) == {"fun_a"}


def test_binary_rewritten_between_runs():
    build("a", "fun_a")
    build("b", "fun_b")
    script = "cp a app; ./app 30; cp -p b app; ./app 150"
    tacho("record", "-o", "perf.data", "--", "sh", "-c", script)

    rows = tacho_json("report", "--by", "pid,function", "--process", "app", "perf.data")
    first, second = (ours(row["name"] for row in process["rows"])
                     for process in sorted(rows["events"][0]["rows"], key=lambda row: row["self"]))
    assert first <= {"fun_a"}
    assert second == {"fun_b"}


def test_binary_in_memory(start):
    script = ("import os; fd = os.memfd_create('app'); os.write(fd, open('app', 'rb').read());"
              "os.execve(fd, ['app'], {})")
    build("app", "fun_a")
    assert top(watch(start("python3", "-c", script))) == "fun_a"


@pytest.mark.parametrize("flag", [SAME_ID, NO_ID], ids=["same", "none"])
def test_build_ids_that_tell_nothing(start, flag):
    a, b = start(build("a", "fun_a", flag)), start(build("b", "fun_b", flag))
    watch(a, b)
    for name in "ab":
        assert top(functions("--process", name)) == f"fun_{name}"


def container(folder, *command, mount=":"):
    script = f'{mount}; exec chroot {folder} "$@"'
    return "unshare", "--mount", "sh", "-ec", script, "-", *command


OVERLAY = "mkdir -p {0}.up {0}.work; mount -t overlay -o lowerdir={0},upperdir={0}.up," \
          "workdir={0}.work none {0}"
TMPFS = "cp {0}/app {0}.app; mount -t tmpfs none {0}; cp {0}.app {0}/app"


@needs_root
@pytest.mark.parametrize("mount", [":", OVERLAY, TMPFS], ids=["plain", "overlay", "tmpfs"])
def test_two_containers_with_one_path(start, mount):
    processes = {}
    for name in "ab":
        build(f"{name}/app", f"fun_{name}", "-static")
        processes[name] = start(*container(name, "/app", mount=mount.format(name)))
    watch(*processes.values())
    for name, process in processes.items():
        assert top(functions("--process", process.pid)) == f"fun_{name}"


@needs_root
def test_running_code_written_over_in_an_overlay(start):
    """The process keeps the lower file, under the new one's inode number. Run by the loader, a
    program can be written to like a library."""
    app = build("a/app", "fun_a")
    build("new", "fun_b", work="i += i % 7 * i % 3")
    loader = re.search(r"interpreter: (.*)]", run("readelf", "-l", app).stdout)[1]
    old = start(*container("/", loader, app, mount=OVERLAY.format("a")))
    run("cp", "new", f"/proc/{old.pid}/root{app}")
    new = start("nsenter", "--mount", "--target", old.pid, loader, app)

    watch(old, new)
    assert not ours(functions("--process", old.pid))
    assert ours(functions("--process", new.pid)) == {"fun_b"}


@needs_root
def test_container_that_has_finished():
    build("a/app", "fun_a", "-static")
    found, _ = record(*container("a", "/app", "600", mount=OVERLAY.format("a")))
    assert top(found) == "fun_a"


@needs_root
def test_file_system_that_never_answers(start, monkeypatch):
    """The search for the first one's debug file runs into a FUSE mount that nobody serves."""
    script = """if True:
        import ctypes, os, time
        fuse = os.open("/dev/fuse", os.O_RDWR)
        options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse
        assert ctypes.CDLL(None).mount(b"none", b"a/usr", b"fuse", 0, options) == 0

        # Not for ever: behind another recorder's look-up, one cannot even be killed.
        if os.fork() == 0:
            time.sleep(15)
            os._exit(0)
        os.chroot("a")
        os.execv("/app", ["app"])"""
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")

    # LeakSanitizer would wait for the thread that is stuck.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    run("strip", build("a/app", "fun_a", "-static"))
    Path("a/usr").mkdir()
    stuck = start("unshare", "--mount", "python3", "-c", script)
    assert ours(watch(stuck, start(build("b", "fun_b")))) == {"fun_b"}


@needs_root
@pytest.mark.skipif(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2,
                    reason="this host lets no ordinary user record")
def test_ordinary_user_and_a_deleted_binary():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        os.chown(build(f"{folder}/app", "fun_a"), 65534, 65534)
        run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
            shutil.copy(TACHO, folder), "record", "--stacks=none", "-o", "perf.data", "--",
            "sh", "-c", "exec 3<app; rm app; exec /proc/self/fd/3 500", cwd=folder)
        shutil.copy(f"{folder}/perf.data", ".")
    assert top(functions()) == "fun_a"


def test_short_processes_that_are_gone():
    app = build("app", "fun_a")
    found, _ = record("sh", "-c", f"for i in $(seq 20); do {app} 15; done")
    assert found["fun_a"] > 0.5 * found.total()


@pytest.mark.parametrize("flags", [[], ["-static", "-Wl,--no-eh-frame-hdr"]], ids=str)
def test_stripped_code_is_not_given_to_a_neighbour(flags):
    app = build("app", "fun_a", "-rdynamic", "-no-pie", "-Wl,-Ttext-segment=0x400000", *flags)
    name, address = extent(app, "fun_a").split("+")
    run("strip", "--keep-symbol=fun_before", app)
    found, _ = record(app, "100")
    assert not ours(found)
    assert top(found) == f"{name}+{int(address, 16) - 0x400000:#x}"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the assembly is x86's")
def test_entry_points_without_sizes_under_one_rule():
    source = r"""
        asm("fun_a: .cfi_startproc; ret; fun_b: dec %rdi; jnz fun_b; ret; .cfi_endproc");
        void fun_b(long);
        int main(void) { fun_b(300000000); }"""
    run("cc", "-xc", "-", "-o", "app", input=source)
    found, _ = record("./app")
    assert top(found) == "fun_b" and "fun_a" not in found


def test_one_build_id_in_two_runs_gives_a_merge_no_wrong_name():
    for name, work in ("fun_a", ""), ("fun_b", "i++"):
        tacho("record", "-o", f"{name}.data", "--", build(name, name, SAME_ID, work=work), 100)
        Path(name).unlink()
    tacho("export", "--format", "perf", "-o", "perf.data", "fun_a.data", "fun_b.data")
    assert "fun_b" not in functions("--process", "fun_a")
    assert "fun_a" not in functions("--process", "fun_b")

    tacho("export", "--format", "symbols", "-o", "names", "perf.data")
    script = run("perf", "--buildid-dir", "names", "script", "-G", "-F", "comm,ip,sym",
                 "-i", "perf.data").stdout
    assert "fun_a+0x" in script and not re.search(r"fun_a .* fun_b$|fun_b .* fun_a$", script, re.M)


def split(app, debug):
    Path(debug).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", app, debug)
    run("strip", app)


def test_mini_debug_info():
    split(build("app", "fun_a"), "mini")
    run("xz", "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    assert top(record("./app", "100")[0]) == "fun_a"


@pytest.mark.parametrize("flag", ["-Wl,--build-id", NO_ID], ids=["id", "checksum"])
def test_debug_link(flag):
    name = extent(build("app", "fun_a", flag), "fun_a")
    split("app", ".debug/app.debug")
    run("objcopy", "--add-gnu-debuglink=.debug/app.debug", "app")
    assert top(record("./app", "100")[0]) == "fun_a"

    split(build("other", "fun_b", flag, work="i += 0"), ".debug/app.debug")
    assert top(record("./app", "100")[0]) == name


@needs_root
def test_debug_file_by_build_id_in_the_root_of_the_process(start):
    app = build("a/app", "fun_a", "-static", SAME_ID)
    split(app, f"a/usr/lib/debug/.build-id/ab/{'ab' * 19}.debug")
    assert top(watch(start(*container("a", "/app")))) == "fun_a"


def test_vdso():
    work = "i += 99; clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0})"
    record(build("app", "fun_a", work=work), "100")
    in_vdso = functions("--binary", "[vdso]")
    assert in_vdso
    assert len(in_vdso) <= 4, "its addresses should be gathered into functions"


def test_names_agree_with_perf():
    record("sh", "-c", "ls -lR /usr/share /usr/include >/dev/null")
    samples = perf_samples("perf.data")
    for binary in {sample.binary for sample in samples if re.search("libc|kernel", sample.binary)}:
        theirs = Counter(re.sub("@+GLIBC.*", "", sample.symbol) for sample in samples
                         if sample.binary == binary)
        mine = functions("--binary", Path(binary).name.replace(".kallsyms", ""))
        differing = {name: count for name, count in (theirs - mine).items()
                     if name != "[unknown]" and not name.endswith("@plt")}
        assert sum(differing.values()) <= 0.02 * theirs.total(), (differing, mine - theirs)


def damage(path, offset, layout, value):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(struct.pack(layout, value))


@pytest.mark.parametrize("spoil", [
    lambda: os.truncate("bad", struct.unpack_from("Q", Path("bad").read_bytes(), 0x28)[0] - 900),
    lambda: os.truncate("bad", 200 << 30),
    lambda: damage("bad", 0x28, "Q", 1 << 62),
    lambda: damage("bad", 0x28, "Q", 3),
    lambda: damage("bad", 0x3c, "H", 0xfeff),
], ids=["truncated", "huge", "sections-beyond", "sections-askew", "sections-many"])
def test_bad_binary_costs_only_its_own_names(spoil):
    build("bad", "fun_b", NO_ID)
    build("good", "fun_a")
    spoil()
    found, _ = record("sh", "-c", "./bad 60; ./good 60")
    assert {"fun_a"} <= ours(found) <= {"fun_a", "fun_b"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds an i386 program")
def test_32_bit_program_has_its_own_vdso(start):
    source = """
        __attribute__((used)) static void begin(unsigned *stack) {
            unsigned *auxiliary = stack + 3, call = 4;
            while (*auxiliary++);
            while (*auxiliary != 32 /* AT_SYSINFO */) auxiliary += 2;
            asm volatile("int $0x80" : "+a"(call) : "b"(1), "c"("\\n"), "d"(1));
            for (;;) asm volatile("mov $20, %%eax; call *%0" : : "r"(auxiliary[1]) : "eax");
        }
        asm(".globl _start; _start: push %esp; call begin");"""
    run("cc", "-xc", "-", "-m32", "-O1", "-static", "-nostdlib", "-o", "app", input=source)
    try:
        process = start("./app")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    watch(process)
    rows = tacho_json("report", "perf.data")["events"][0]["rows"]
    assert ("__kernel_vsyscall", "[vdso]") in {(row["name"], row["binary"]) for row in rows}


def record_jit(*steps):
    found, path = record(JIT, *steps)
    Path(path.strip()).unlink(missing_ok=True)
    return found


def test_jit_line_that_follows_its_code_and_process_that_ends_at_once():
    assert top(record_jit("burn=20", "line=fun_late </script>")) == "fun_late </script>"


def test_jit_code_in_a_memfd(monkeypatch):
    monkeypatch.setenv("JIT_MEMFD", "1")
    assert top(record_jit("line=fun_a", "burn=50")) == "fun_a"


def test_jit_address_used_again():
    found = record_jit("line=fun_a", "burn=400", "line=fun_b", "burn=200")
    assert found["fun_a"] / found["fun_b"] == pytest.approx(2, rel=0.25)


@pytest.mark.parametrize("step", [
    "mv $MAP real; ln -s $PWD/real $MAP",
    "rm $MAP; mkfifo $MAP",
    "touch -d '1 minute ago' $MAP",
    pytest.param("chown 65534 $MAP", marks=needs_root),
], ids=["symlink", "fifo", "stale", "owner"])
def test_jit_map_that_is_refused(step):
    assert not ours(record_jit("line=fun_a", f"sh={step}", "burn=50"))


@needs_root
def test_jit_in_a_container():
    shutil.copy(JIT, "jit")  # the build may be below /tmp
    found, _ = record("unshare", "--mount", "--pid", "--fork", "sh", "-ec",
                      "mount -t tmpfs none /tmp; exec ./jit line=fun_a burn=600")
    assert top(found) == "fun_a"


def record_runtime(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    found, pid = record(*command)
    Path(f"/tmp/perf-{int(pid)}.map").unlink()
    return found


def test_node():
    script = """function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
                fib(36); console.log(String(process.pid))"""
    assert re.search(r"\bfib\b", top(record_runtime("node", "--perf-basic-prof", "-e", script)))


def test_jvm_that_writes_its_map_as_it_exits():
    if not shutil.which("javac"):
        pytest.skip("javac is not installed")
    Path("A.java").write_text("""class A {
        static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        public static void main(String[] a) {
            fib(41);
            System.out.println(ProcessHandle.current().pid());
        }
    }""")
    run("javac", "A.java")
    found = record_runtime("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "A")
    assert "A.fib" in top(found)


@needs_root
@pytest.mark.parametrize("loaded", ["before", "during"])
def test_bpf_program(start, loaded):
    found = watch(start(BPF_BURN, "60000")) if loaded == "before" else record(BPF_BURN, "150")[0]
    assert re.fullmatch(r"bpf_prog_[0-9a-f]{16}_counts_down", top(found))
    assert top(Counter(sample.symbol for sample in perf_samples("perf.data"))) == top(found)


def inspector_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return Path(f"/proc/{children[0]}") if children else None


def has_ended(folder):
    try:
        return "State:\tZ" in (folder / "status").read_text()
    except OSError:
        return True


def test_inspector_holds_nothing_and_dies_with_its_parent(start, spawn):
    pid = start(build("app", "fun_a")).pid
    recorder = spawn(TACHO, "record", "-o", "perf.data", "-d", "1min", "-p", pid)
    inspector = wait_for(lambda: inspector_of(recorder), "the inspector")
    wait_for(lambda: str(Path("app").absolute()) in (inspector / "maps").read_text(), "its work")
    wait_for(lambda: set(os.listdir(inspector / "fd")) <= {"0", "2"}, "it to close the file")

    os.kill(int(inspector.name), signal.SIGSTOP)
    recorder.kill()
    wait_for(lambda: has_ended(inspector), "the inspector to die")
