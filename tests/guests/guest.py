"""QEMU guests under software emulation, with no network, for whatever would change a host."""

import fcntl
import functools
import itertools
import json
import os
import select
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, SOURCE, rig, run

HERE = Path(__file__).parent

# QEMU's options, the virtio bus and the console.
MACHINES = {
    # Linux finds dies only on Intel's processors. What is turned off is slow to emulate.
    "amd64": ("qemu-system-x86_64 -M q35 -cpu max,vendor=GenuineIntel,la57=off,smap=off,pku=off",
              "pci", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt,gic-version=3 -cpu neoverse-n1", "pci", "ttyAMA0"),
    "s390x": ("qemu-system-s390x", "ccw", "ttysclp0"),
}
# QEMU translates a library again for each address that it is loaded at, and emulated CPUs spin
# while they wait for each other. So systemd boots at fixed addresses and on one CPU.
SYSTEMD_OPTIONS = "with_systemd=1 systemd.unit=multi-user.target norandmaps maxcpus=1"
ALL_CPUS = "for cpu in /sys/devices/system/cpu/cpu[1-9]; do echo 1 >$cpu/online; done"
ASLR = "echo 2 >/proc/sys/kernel/randomize_va_space"


@functools.cache
def build_for(arch):
    """The build folder with this architecture's programs, brought up to date."""
    if arch == "amd64":
        return BUILD
    sysroot = rig("root", arch)
    build = SOURCE / sysroot.name.replace("root", "build")
    build.mkdir(exist_ok=True)
    with open(build / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (build / "build.ninja").exists():
            must_build("meson", "setup", build, SOURCE, "--cross-file", sysroot / "cross.ini",
                       "-Dwerror=true", "-Doptimization=1", "-Ddebug=false")
        must_build("ninja", "-C", build)
    return build


def must_build(*command, **options):
    """Build tools explain their failures on standard output. They give way to running guests."""
    result = run("nice", "-n", 5, *command, status=None, timeout=1200, **options)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    return result


class Guest:
    """Commands run as root in /work. The workloads are in /workloads, and perf is on the path;
    so is the tacho under test, unless with_tacho is false. An amd64 guest always runs systemd.
    It boots and starts programs much sooner if its addresses are not randomized."""

    def __init__(self, arch, folder, smp, with_tacho=True, with_systemd=False, randomized=True):
        self.arch, self.folder, self.smp, self.randomized = arch, folder, smp, randomized
        self.options = SYSTEMD_OPTIONS if with_systemd or arch == "amd64" else ""
        self.build = build_for(arch)
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.jobs = itertools.count()
        self.qemu = None
        run("cp", "--sparse=always", rig("disk", arch) / "disk.img", folder)
        self.pack_initrd(with_tacho)

    def pack_initrd(self, with_tacho):
        tree = self.folder / "initrd"
        shutil.copytree(rig("kernel", self.arch) / "initrd", tree)
        shutil.copy(HERE / "init.sh", tree / "init")
        shutil.copy(HERE / "agent.sh", tree)
        shutil.copytree(self.build / "tests/workloads", tree / "programs/workloads",
                        ignore=shutil.ignore_patterns("*.p"))
        if with_tacho:
            (tree / "programs/usr/local/bin").mkdir(parents=True)
            shutil.copy(self.build / "tacho", tree / "programs/usr/local/bin")
        run("sh", "-c", "find . | cpio -o -H newc -R 0:0 >../initrd.cpio", cwd=tree)
        shutil.rmtree(tree)

    def __enter__(self):
        self.boot()
        return self

    def __exit__(self, *exception):
        self.cut_power()
        (self.folder / "disk.img").unlink()

    def boot(self):
        machine, bus, console = MACHINES[self.arch]
        options = f"""
            -accel tcg -smp {self.smp} -m 1024 -nodefaults -nic none -display none -no-reboot
            -serial file:console -initrd initrd.cpio
            -drive file=disk.img,format=raw,if=none,id=disk,cache=unsafe
            -device virtio-blk-{bus},drive=disk
            -fsdev local,id=shared,path=shared,security_model=none
            -device virtio-9p-{bus},fsdev=shared,mount_tag=shared
            -chardev stdio,id=agent,signal=off
            -device virtio-serial-{bus},max_ports=2 -device virtserialport,chardev=agent"""
        # Only the compressed kernel moves itself, but it is slow to unpack.
        kernel = rig("kernel", self.arch) / ("vmlinuz" if self.randomized else "vmlinux")
        self.qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *machine.split(), *options.split(),
             "-kernel", kernel, "-append",
             f"console={console} loglevel=5 oops=panic panic=-1 mitigations=off no_timer_check "
             "init_on_alloc=0 cryptomgr.notests " + self.options],
            cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert self.answer(600) == "ready"
        if self.options:
            self.run(f"{ALL_CPUS}; {ASLR}" if self.randomized else ALL_CPUS)

    def cut_power(self):
        """What the guest had not yet written to its disk is lost. boot() starts it again."""
        self.qemu.kill()
        self.qemu.communicate()

    def answer(self, timeout):
        ready, _, _ = select.select([self.qemu.stdout], [], [], timeout)
        line = self.qemu.stdout.readline().decode().strip() if ready else ""
        if not line:
            self.qemu.kill()
        assert line, "the guest is gone:\n" + self.text(self.folder / "console")[-4000:]
        return line

    @staticmethod
    def text(path):
        return path.read_text(errors="replace")

    def run(self, script, status=0, timeout=300):
        """Runs a script with sh -e, and checks its exit status, unless that is None. What it
        starts in the background goes on."""
        job = self.shared / f"job{next(self.jobs)}"
        job.with_suffix(".sh").write_text(script)
        os.write(self.qemu.stdin.fileno(), f"{job.name} {timeout}\n".encode())
        result = subprocess.CompletedProcess(
            script, int(self.answer(timeout + 60)),
            self.text(job.with_suffix(".out")), self.text(job.with_suffix(".err")))
        assert status in (None, result.returncode), (
            f"exit {result.returncode}: {script}\n{result.stdout}{result.stderr}")
        return result

    def json(self, script, **options):
        return json.loads(self.run(script, **options).stdout)

    def wait_for(self, condition, timeout=120):
        """Repeats a command until it succeeds."""
        self.run(f"until {condition}; do sleep 0.5; done", timeout=timeout)

    def get(self, path):
        """Copies a file or folder out of the guest, and returns its path here."""
        folder = self.transfer_folder()
        self.run(f"cp -r '{path}' /shared/{folder.name}")
        return folder / Path(path).name

    def put(self, path):
        """Copies a file or folder into /work, and returns its path there."""
        folder = self.transfer_folder()
        run("cp", "-rL", path, folder)
        self.run(f"cp -r /shared/{folder.name}/. .")
        return f"/work/{Path(path).name}"

    def transfer_folder(self):
        folder = self.shared / f"files{next(self.jobs)}"
        folder.mkdir()
        return folder
