"""meson install, from a clone, under a prefix of the user's choice."""

import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from guest import must_build
from harness import needs_root, perf_sample_count, run, wait_for


@pytest.fixture(scope="module")
def prefix(checkout, tmp_path_factory):
    """Installed twice, with a setting changed in between. The build folder is then gone."""
    folder = tmp_path_factory.mktemp("install")
    build, prefix = folder / "build", folder / "prefix"
    must_build("meson", "setup", build, checkout, "--prefix", prefix, "--buildtype=plain",
               "-Dtests=false")
    must_build("meson", "install", "-C", build)
    with open(prefix / "etc/tacho/tacho.conf", "a") as settings:
        settings.write(f"\n[Daemon]\nSocket={folder}/control\nStateDirectory={folder}/store\n"
                       "AllowGroup=\n")
    must_build("meson", "install", "-C", build)
    shutil.rmtree(build)
    return prefix


def commands(prefix):
    found = re.findall(r"^  ([a-z]+)  ", run(prefix / "bin/tacho", "--help").stdout, re.MULTILINE)
    assert "record" in found
    return found


@needs_root
def test_the_daemon_finds_its_settings_and_records(prefix, tmp_path):
    # Without these the daemon would use the host's own folders.
    assert f"Socket={prefix.parent}" in (prefix / "etc/tacho/tacho.conf").read_text()
    assert bytes(prefix / "etc/tacho/tacho.conf") in (prefix / "bin/tacho").read_bytes()

    socket = prefix.parent / "control"
    with ExitStack() as stack:
        for command in [prefix / "bin/tacho", "daemon"], ["sh", "-c", "while :; do :; done"]:
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        wait_for(socket.exists, "the socket")
        run(prefix / "bin/tacho", "capture", "--socket", socket, "-d", "1s", "-o", tmp_path / "out")
    assert perf_sample_count(tmp_path / "out") > 0


def test_units_point_into_the_prefix(prefix):
    units = "".join(path.read_text() for path in (prefix / "lib/systemd/system").iterdir())
    paths = set(re.findall(r"/[^\s=+]*/(?:tacho|tacho-ship|tacho\.conf)(?=\s)", units))
    assert {path for path in paths if not path.startswith(("/var/", "/run/"))} == {
        f"{prefix}/{name}" for name in ("bin/tacho", "libexec/tacho-ship", "etc/tacho/tacho.conf")}
    assert (prefix / "libexec/tacho-ship").stat().st_mode & 0o111


def test_the_man_page_has_every_command_and_option(prefix):
    page = (prefix / "share/man/man1/tacho.1").read_text().replace("\\-", "-").replace("\\&", "")
    sections = {text.split()[1].strip('"'): text for text in page.split(".SS")[1:]}
    for command in commands(prefix):
        for option in re.findall(r"--[a-z-]+", run(prefix / "bin/tacho", command, "--help").stdout):
            assert option in sections[command]


def test_bash_completes_commands_and_options(prefix):
    def complete(line):
        return run("bash", "-c", """
            source /usr/share/bash-completion/bash_completion
            source "$0/share/bash-completion/completions/tacho"
            COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1) COMP_CWORD=$(($(wc -w <<<"$1") - 1))
            _tacho "$0/bin/tacho"
            echo "${COMPREPLY[@]}"
            """, prefix, line).stdout.split()

    assert set(complete("tacho re")) == {name for name in commands(prefix) if name[:2] == "re"}
    assert complete("tacho dump --si") == ["--since"]
    assert complete("tacho record --stacks f") == ["frame-pointers"]


def test_zsh_completes_commands_and_options(prefix):
    def complete(*words):
        lines = run("zsh", "-fc", """
            _describe() { print -l -- ${(P)2} }
            compset() { false }
            complete() { source $1/share/zsh/site-functions/_tacho }
            words=($1/bin/tacho $@[2,-1]) CURRENT=$# PREFIX=$@[-1]
            complete $1
            """, "zsh", prefix, *words).stdout.splitlines()
        return dict(line.split(":", 1) for line in lines)

    assert list(complete("r")) == commands(prefix)
    assert complete("record", "--")["--all-cpus"].startswith("The whole host")
