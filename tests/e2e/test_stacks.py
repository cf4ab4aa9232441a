"""`--stacks auto`: both unwinders, on programs with known call chains and on real ones."""

import contextlib
import os
import platform
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import (SOURCE, TACHO, WORKLOADS, needs_root, new_perf, perfparser_sample_count, run,
                     tacho, tacho_json, wait_for)
from stacks import (BELOW, JUMPS, SHALLOW, TYPICAL, assert_hail, assert_jumps, assert_scenes,
                    perf_stacks)

pytestmark = needs_root

CHAINS = WORKLOADS / "chains"
VARIANTS = sorted(path.name for path in WORKLOADS.glob("chains*") if path.is_file())
both_unwinders = pytest.mark.parametrize("unwinder", ["copy", "bpf"])

# On a busy machine a short run can be over before the kernel has the program's rules.
LONGER = (1, 4, 16)


def record(path, unwinder, *command, rate=2000):
    return tacho("record", "--unwinder", unwinder, "-F", rate, "-o", path, "--", *command)


def record_with_perf(path, *command):
    run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", 500, "--call-graph",
        "dwarf,16384", "-o", path, "--", *command)


def counters(path):
    return Counter(tacho_json("info", path)["quality"])


@both_unwinders
@pytest.mark.parametrize("variant", VARIANTS)
def test_known_chains(path, variant, unwinder):
    for times in LONGER:
        record(path, unwinder, WORKLOADS / variant, 12, *[*SHALLOW, "thread"] * 4 * times,
               rate=4000)
        assert_scenes(perf_stacks(path), SHALLOW)
        if unwinder == "copy" or counters(path)["stacks_bpf"] > 0:
            break
    assert (counters(path)["stacks_bpf"] > 0) == (unwinder == "bpf")


@both_unwinders
def test_samples_on_the_way_into_a_signal_handler(path, unwinder):
    record(path, unwinder, CHAINS, 400, "hail", rate=4000)
    assert_hail(perf_stacks(path))
    assert counters(path)["stacks_cut"]["signal"] > 0


@both_unwinders
@pytest.mark.parametrize("how", ["throw", "swap", "fault"])
def test_frames_that_are_left_by_a_jump(path, how, unwinder):
    record(path, unwinder, WORKLOADS / "jumps", 400, how, rate=4000)
    assert_jumps(tacho("export", "--format", "folded", "-o", "-", path).stdout, how)


def test_other_readers_follow_a_stack_through_a_signal(path):
    record(path, "copy", WORKLOADS / "jumps", 200, "fault")
    for perf in "perf", new_perf():
        chains = {stack.user for stack in perf_stacks(path, perf)}
        assert any(re.fullmatch(JUMPS["fault"] + "main .*_start ", chain) for chain in chains)
    assert perfparser_sample_count(path) == tacho_json("info", path)["samples"]


def test_marks_displace_no_frames_of_a_deep_wait(path):
    """With the C library's frames, this is within two of the limit."""
    tacho("record", "--off-cpu", "-o", path, "--", WORKLOADS / "jumps", 1013, "nap")
    chains = [stack.user.split() for stack in perf_stacks(path)
              if " on_nap " in stack.user and stack.event == "offcpu-time"]
    assert chains
    assert all(len(chain) > 1022 and chain[-1] == "_start" for chain in chains), len(chains[0])


def test_chains_agree_with_perfs_dwarf_mode(path, tmp_path):
    def chains(path):
        return {stack.user for stack in perf_stacks(path) if stack.user.startswith("spin ")}

    command = [CHAINS, 60, "plain", "realign", "thread"]
    record(path, "copy", *command)
    record_with_perf(tmp_path / "dwarf.data", *command)
    assert len(chains(path)) == 3
    assert chains(path) == chains(tmp_path / "dwarf.data")


@pytest.mark.statistical
@pytest.mark.parametrize("unwinder", ["bpf", "auto"])
@pytest.mark.parametrize("scene", ["deep", "huge"])
def test_stacks_beyond_any_copy_become_whole(path, scene, unwinder):
    record(path, unwinder, CHAINS, 700 if unwinder == "bpf" else 1200, scene, rate=300)
    chains = [stack.user for stack in perf_stacks(path) if stack.user.startswith("spin ")]
    assert all(re.fullmatch(TYPICAL[scene] + BELOW, chain) for chain in chains[-30:])
    assert all(chains[-1].startswith(chain) for chain in chains)


def test_the_first_samples_get_a_longer_copy_if_they_need_it(path):
    record(path, "bpf", "sh", "-c", f"for i in 1 2 3; do {CHAINS} 10 tall; done", rate=500)
    chains = {stack.user for stack in perf_stacks(path) if stack.user.startswith("spin ")}
    assert len(chains) == 1
    assert re.fullmatch("spin (descend ){250}scene_tall " + BELOW, chains.pop())


@pytest.mark.statistical
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the JIT drops its frame pointer on x86")
def test_jit_code_that_cannot_be_unwound_is_not_copied(path):
    record(path, "bpf", WORKLOADS / "jit", "burn=600", rate=1000)
    total = counters(path)
    assert total["stacks_cut"]["no-rule"] > 0.9 * total["stacks"]
    assert total["stacks_bpf"] > 0.5 * total["stacks"]


def test_frame_pointers_go_on_where_the_copy_ends(path):
    for program, chain in (
            ("chains", "spin huge_frame "),
            ("chains-frame-pointers", r"spin huge_frame scene_huge repeat main \S+ ")):
        record(path, "copy", WORKLOADS / program, 50, "huge")
        chains = [stack.user for stack in perf_stacks(path) if stack.user.startswith("spin ")]
        assert re.fullmatch(chain, Counter(chains).most_common(1)[0][0])
        assert counters(path)["stacks_cut"]["copy-ended"] >= len(chains)


@both_unwinders
def test_code_replaced_at_the_same_address(path, unwinder):
    plugins = [WORKLOADS / "plugin-a.so", WORKLOADS / "plugin-b.so"] * 2
    addresses = record(path, unwinder, WORKLOADS / "plugin-host", 130, *plugins).stdout.split()
    assert len(set(addresses)) == 1

    chains = [stack.user for stack in perf_stacks(path) if stack.user.startswith("inner_")]
    assert {chain[:7] for chain in chains} == {"inner_a", "inner_b"}
    for chain in chains:
        assert re.fullmatch(r"inner_(.) outer_\1 plugin_run main \S+ \S+ _start ", chain)


def test_exec_of_a_program_at_the_same_address(path):
    scenes = [60, "plain", "calls", "realign"]
    record(path, "bpf", WORKLOADS / "chains-fixed", *scenes, "exec", WORKLOADS / "chains-static",
           *scenes, "exec", WORKLOADS / "chains-fixed", *scenes)
    assert_scenes(perf_stacks(path), scenes[1:])


@pytest.mark.statistical
def test_a_deleted_binary_in_a_pid_namespace(path, tmp_path):
    shutil.copy(CHAINS, tmp_path)
    script = f"exec 3<{tmp_path}/chains; rm {tmp_path}/chains; /proc/self/fd/3 400 plain"
    run("unshare", "--pid", "--fork", "--mount-proc", TACHO, "record", "--unwinder", "bpf", "-o",
        path, "--", "sh", "-c", script)
    total = counters(path)
    assert total["stacks_whole"] > 0.97 * total["stacks"] > 300
    assert total["stacks_bpf"] > 0


def test_short_lived_processes(path):
    record(path, "auto", "sh", "-c", f"for i in $(seq 40); do {CHAINS} 3 plain; done")
    assert_scenes(perf_stacks(path), ["plain"])


def compiled(folder, compiler, *arguments):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    run(compiler, *arguments, cwd=SOURCE / "tests/workloads", timeout=300)
    return [folder / "program"]


def numbers(folder):
    (folder / "numbers").write_text("".join(f"{i * 7919 % 1000003}\n" for i in range(400000)))
    return folder / "numbers"


PROGRAMS = {
    "python3": lambda _: ["/usr/bin/python3", "-c", "import json, re\nfor i in range(60000): "
                          "re.sub('1', 'x', json.dumps(sorted({i: [i] * 20}.items())))"],
    "xz": lambda folder: ["xz", "-2", "-T2", "-fk", numbers(folder)],
    "sort": lambda folder: ["sort", "-o", "/dev/null", *[numbers(folder)] * 2],
    "cc1": lambda folder: ["env", "-C", folder, "gcc", "-O2", "-S", "-D_GNU_SOURCE", f"-I{SOURCE}",
                           *sorted(SOURCE.glob("collectors/processes/*.c"))],
    "c++": lambda folder: compiled(folder, "g++", "-std=c++23", "-O2", "-pthread", "-o",
                                   folder / "program", "languages.cc"),
    "go": lambda folder: compiled(folder, "go", "build", "-ldflags=-s -w", "-o", folder / "program",
                                  "languages.go"),
    "rust": lambda folder: compiled(folder, "/usr/bin/rustc", "-O", "-o", folder / "program",
                                    "languages.rs"),
    "node": lambda _: ["node", "-e", "let m = new Map(); for (let i = 0; i < 6e5; i++) "
                       "m.set(JSON.stringify([i % 5000]), [i, 'x' + i].join())"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_real_programs_have_whole_stacks(path, tmp_path, name):
    command = PROGRAMS[name](tmp_path)

    # A sanitized recorder that cannot keep up cuts stacks short, as it should.
    for runs in LONGER:
        record(path, "bpf", "sh", "-c", 'for _ in $0; do "$@"; done', "x " * runs, *command,
               rate=2000 // runs)
        total = counters(path)
        if total["stacks_bpf"] > 0 and total["stacks"] > 300 and total["shed_stacks"] == 0:
            break
    assert total["stacks_whole"] >= 0.99 * total["stacks"] > 297, total
    assert 0 < total["stacks_bpf"] < total["stacks"]


def test_a_stripped_go_program_has_its_names(path, tmp_path):
    record(path, "copy", *PROGRAMS["go"](tmp_path))
    stacks = tacho("export", "--format", "folded", "-o", "-", path).stdout
    assert re.search(r"runtime.goexit;(main.main.func\d;)+main.shuffle;main.frameless ", stacks)


def test_go_functions_end_before_their_padding(path, tmp_path):
    def sizes(file):
        lines = run("nm", "-S", "--defined-only", file).stdout.splitlines()
        return {start: int(size, 16)
                for start, size, *_ in (line.split() for line in lines if line.count(" ") >= 3)}

    program, = compiled(tmp_path, "go", "build", "-o", tmp_path / "program", "languages.go")
    run("strip", "-o", tmp_path / "stripped", program)
    record(path, "copy", tmp_path / "stripped")
    tacho("export", "--format", "symbols", "-o", tmp_path / "symbols", path)

    ours = sizes(next(file for file in (tmp_path / "symbols").rglob("elf")
                      if b"main.shuffle" in file.read_bytes()))
    linkers = sizes(program)

    # A function's own last byte can look like padding.
    assert len(ours) > 3
    assert {linkers[start] - size for start, size in ours.items()} <= {0, 1}


@pytest.mark.parametrize("stacks", ["auto", "frame-pointers"])
def test_perf_names_a_caller_whose_last_act_is_the_call(path, tmp_path, stacks):
    source = """
        #include <time.h>
        #include <unistd.h>
        [[gnu::noipa, noreturn]] void die(void) {
            while (clock() < 100000) for (volatile int i = 0; i < 99999; i++);
            _exit(0);
        }
        [[gnu::noipa]] void caller(void) { die(); }
        [[gnu::noipa]] void bystander(void) {}
        int main(void) { caller(); }"""
    run("cc", "-xc", "-", "-Os", "-fno-toplevel-reorder", "-fno-omit-frame-pointer",
        "-falign-functions=1", "-Wl,--build-id", "-o", tmp_path / "app", input=source)
    tacho("record", "--stacks", stacks, "-o", path, "--", tmp_path / "app")

    for perf in "perf", new_perf():
        chains = [stack.user.split() for stack in perf_stacks(path, perf)]
        assert {chain[1] for chain in chains if chain[:1] == ["die"]} == {"caller"}
    assert "main;caller;die " in tacho("export", "-f", "folded", "-o", "-", path).stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the names are those of x86's kernel")
def test_kernel_code_that_a_fault_stopped_keeps_its_address(path):
    tacho("record", "-e", "cpu-clock", "-e", "page-faults:k", "-F", 2000, "-o", path, "--",
          "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
    script = run("perf", "script", "-F", "event,ip,sym", "-i", path).stdout
    faulted = set(re.findall(r"page-faults:k: *\n\s*(\w+)", script))
    stopped = Counter(re.findall(r"asm_exc_page_fault\n\s*(ffff\w+)", script))
    assert stopped.most_common(1)[0][0] in faulted


def test_a_warm_workload_sends_a_twentieth_of_the_bytes(path):
    def bytes_each(unwinder, times=1):
        record(path, unwinder, CHAINS, 200 * times, "plain", rate=10000)
        total = counters(path)
        walked = total["stacks_bpf"]
        return total["ring_bytes"], total["stacks"] - walked, walked

    size, copies, _ = bytes_each("copy")
    each_copy = size / copies
    for times in LONGER:
        size, copies, walked = bytes_each("bpf", times)
        if walked > 500:
            break
    assert walked > 500
    assert (size - copies * each_copy) / walked < each_copy / 20


@pytest.mark.parametrize("options", [["--unwinder", "copy"], ["--unwinder", "bpf", "--off-cpu"]],
                         ids=["copy", "bpf"])
def test_no_stack_contents_reach_a_file(tmp_path, spawn, options):
    marker, output = b"secret-on-the-stack", tmp_path / "perf.data"
    environment = {"SECRET": marker.decode()}
    program = spawn(CHAINS, 60000, "plain", env=environment)
    recorder = spawn(TACHO, "record", *options, "-p", program.pid, "-d", "60", "-o", output)

    def open_files():
        contents = []
        for link in Path(f"/proc/{recorder.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(link).startswith(str(tmp_path)):
                    contents.append(link.read_bytes())
        return contents

    wait_for(lambda: sum(map(len, open_files())) > 20000, "samples in the journal")
    unfinished = open_files()
    recorder.terminate()
    assert recorder.wait() == 0
    assert_scenes(perf_stacks(output), ["plain"])
    for contents in [*unfinished, output.read_bytes()]:
        assert marker[:8] not in contents and marker[8:16] not in contents

    # The marker was there to be found.
    record_with_perf(tmp_path / "dwarf.data", CHAINS, 20, "plain")
    assert marker in (tmp_path / "dwarf.data").read_bytes()


def test_a_crash_dumps_no_core(tmp_path, spawn):
    def dumps_core(*command):
        process = spawn("prlimit", "--core=unlimited", *command, cwd=tmp_path)
        wait_for(lambda: (tmp_path / "started").exists(), "the command to start")
        (tmp_path / "started").unlink()
        process.send_signal(3)
        return os.WCOREDUMP(os.waitpid(process.pid, 0)[1])

    wait = ["sh", "-c", "touch started; exec sleep 2"]
    if not dumps_core(*wait):
        pytest.skip("this host dumps no cores")
    assert not dumps_core(TACHO, "record", "-o", "perf.data", "--", *wait)
    assert not dumps_core(TACHO, "record", "--stacks", "none", "--off-cpu", "-o", "perf.data", "--",
                          *wait)


def test_without_bpf_the_file_says_why(path):
    no_btf = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf; exec "$@"', "-"]
    run(*no_btf, TACHO, "record", "-o", path, "--", CHAINS, 50, "plain")
    assert_scenes(perf_stacks(path), ["plain"])
    assert "the kernel has no BTF" in tacho("info", path).stdout

    for option in ("--off-cpu", "--unwinder=bpf"):
        failed = run(*no_btf, TACHO, "record", option, "-o", path, "--", "true", status=1)
        assert "CONFIG_DEBUG_INFO_BTF" in failed.stderr


def test_kill_leaves_nothing_in_the_kernel(path, spawn):
    recorder = spawn(TACHO, "record", "--unwinder", "bpf", "--off-cpu", "-o", path, "--", "cat",
                     stdin=subprocess.PIPE)

    def held():
        text = run("sh", "-c", f"cat /proc/{recorder.pid}/fdinfo/*", status=None).stdout
        found = set(re.findall(r"^(prog|map|link)_id:\s+(\d+)", text, re.M))
        return found if sum(kind == "link" for kind, _ in found) == 5 else None

    def exists(kind, number):
        return run("/usr/sbin/bpftool", kind, "show", "id", number, status=None).returncode == 0

    objects = wait_for(held, "the programs to be attached")
    assert all(exists(*each) for each in objects)
    recorder.kill()
    wait_for(lambda: not any(exists(*each) for each in objects), "the kernel to free them")
    recorder.stdin.close()
