"""The Debian package and its units, under systemd as PID 1 and Debian's own kernel."""

import re

import pytest

import distribution
from guest import Guest
from harness import SOURCE, perf_sample_count, tacho, tacho_json
from judge import folded_stacks, perf_functions, perf_samples

pytestmark = pytest.mark.statistical

STORE = "/var/lib/tacho"
SETTINGS = "/etc/tacho/tacho.conf.d/test.conf"
BUDGET = "/etc/tacho/tacho.conf.d/budget.conf"
OVERRIDE = "/run/systemd/system/tacho.service.d/test.conf"
BURN_FOREVER = "/workloads/acts-left burn 3600000"


@pytest.fixture(scope="module")
def installed(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with Guest("amd64", folder, "2", with_tacho=False, randomized=False) as guest:
        # Emulation makes everything many times as dear, which would bring the rate down.
        write(guest, BUDGET, "[Daemon]\nCPUBudget=100%")
        guest.run(f"""
            dpkg -i {guest.put(package)}
            useradd -m -G tacho member
            useradd -m stranger
            chmod 700 /home/*""")
        yield guest


@pytest.fixture
def host(installed):
    """The guest, which is put back to its shipped settings afterwards."""
    yield installed
    print(installed.run(f"""
        journalctl -q -u 'tacho*' --cursor-file=/run/cursor
        systemctl stop 'test-*'
        if [ -e {OVERRIDE} ]; then
            rm -f {OVERRIDE} {SETTINGS}
            systemctl daemon-reload
            systemctl restart tacho
        elif [ -e {SETTINGS} ]; then
            rm {SETTINGS}
            tacho reload
        fi""").stdout)


def write(guest, path, text):
    guest.run(f"mkdir -p $(dirname {path}); cat >{path} <<'END'\n{text}\nEND")


def show(guest, name, unit="tacho"):
    return guest.run(f"systemctl show --value -p {name} {unit}").stdout.strip()


def leaves(path):
    return {stack[-1] for stack in folded_stacks(path)}


def dump(guest, options="--since 1h"):
    guest.run(f"tacho dump {options} -o dump.data")
    return guest.get("dump.data")


def test_it_records_once_installed_and_only_the_group_may_look(host, tmp_path):
    assert host.run("cat /proc/sys/kernel/perf_event_paranoid").stdout == "3\n"
    assert host.run("systemctl is-enabled tacho tacho.socket").stdout == "enabled\nenabled\n"
    assert show(host, "ActiveState", "tacho-ship.timer") == "inactive"
    assert host.run("ps -o user= -C tacho | sort -u").stdout == "tacho\n"

    host.run("/workloads/acts-left burn 1000; cd /home/member; "
             "runuser -u member -- tacho dump --since 1min -o past.data")
    assert perf_functions(host.get("/home/member/past.data"), tmp_path)["burn_left"] > 0

    for command in ("tacho status", "tacho pause", f"ls {STORE}"):
        assert "denied" in host.run(f"runuser -u stranger -- {command}", status=None).stderr
    host.run("tacho status")


def test_the_sandbox_is_tight(host):
    verdict = host.run("systemd-analyze security tacho").stdout
    print(verdict)
    assert float(re.search(r"tacho.service: ([\d.]+)", verdict)[1]) <= 3.0
    assert not host.run("systemd-analyze verify --man=no tacho.service tacho-ship.timer "
                        "tacho-capture@daily.timer 2>&1").stdout


def test_other_users_functions_are_named_from_inside_the_sandbox(host, tmp_path):
    """In a private home, deleted, in a mount namespace of its own, and in the kernel."""
    host.run("""
        install -o stranger -m 700 /workloads/acts-left /home/stranger
        run="systemd-run -q -p User=stranger"
        $run -u test-home /home/stranger/acts-left burn 3600000
        $run -u test-deleted -p PrivateTmp=yes sh -c \\
            'cp /workloads/acts-right /tmp/gone; exec 3</tmp/gone; rm /tmp/gone
             exec /proc/self/fd/3 burn 3600000'
        $run -u test-kernel dd if=/dev/urandom of=/dev/null bs=64k
        until pgrep -f '^/proc/self/fd/3'; do sleep 0.2; done
        tacho capture -F 99 -d 3s -o out.data
        systemctl stop 'test-*'""")
    path = host.get("out.data")

    stacks = folded_stacks(path)
    for name in ("burn_left", "burn_right"):
        assert any(stack[-1] == name and "_start" in stack for stack in stacks)
    assert any("vfs_read" in frame for stack in stacks for frame in stack)
    assert {"burn_left", "burn_right"} <= set(perf_functions(path, tmp_path))


def test_processes_that_are_gone_at_once_are_named_from_inside_the_sandbox(host):
    host.run("""
        install -o stranger -m 700 /workloads/acts-right /home/stranger/brief
        tacho capture -F 199 -d 60s -o out.data &
        until tacho status --json | jq -e '.captures | length > 0'; do sleep 0.2; done
        runuser -u stranger -- /home/stranger/brief burn 50
        kill -INT $!; wait $!""")
    assert "burn_right" in leaves(host.get("out.data"))


def assert_bpf_records(guest):
    guest.run(f"systemd-run -q -u test-burn {BURN_FOREVER}")

    # The first capture may be over before an emulated daemon has read the program's rules.
    guest.wait_for("tacho capture --unwinder bpf --off-cpu -F 99 -d 3s -o out.data && "
                   "tacho info --json out.data | grep -q stacks_bpf")
    path = guest.get("out.data")
    info = tacho_json("info", path)
    assert info["quality"]["stacks_bpf"] > 0
    assert "offcpu-time" in {event["name"] for event in info["events"] if event["samples"] > 0}
    assert any(stack[-1] == "burn_left" and "_start" in stack for stack in folded_stacks(path))


def test_bpf_loads_inside_the_sandbox(host):
    assert_bpf_records(host)


def test_bpf_loads_inside_the_sandbox_on_arm64(tmp_path):
    with Guest("arm64", tmp_path, "2", with_systemd=True) as guest:
        write(guest, "/usr/local/etc/tacho/tacho.conf.d/budget.conf", "[Daemon]\nCPUBudget=100%")
        guest.run(f"""
            cp {guest.put(SOURCE / "config/tacho.conf")} /usr/local/etc/tacho
            cp {guest.put(SOURCE / "systemd/tacho.socket")} /etc/systemd/system
            cp {guest.put(guest.build / "systemd/tacho.service")} /etc/systemd/system
            systemd-sysusers {guest.put(SOURCE / "systemd/tacho.sysusers")}
            systemctl daemon-reload
            systemctl start tacho""")
        status = guest.run(f"cat /proc/{show(guest, 'MainPID')}/status").stdout
        assert re.search(r"^Seccomp:\s2", status, re.M) and re.search(r"^Uid:\s[1-9]", status, re.M)
        assert_bpf_records(guest)


def test_reload_applies_good_settings_and_refuses_bad_ones(host):
    pid = show(host, "MainPID")
    write(host, SETTINGS, "[Recording extra]\nFrequency=19")
    host.run("systemctl reload tacho")
    host.wait_for(f"ls {STORE}/extra/*.journal")

    write(host, SETTINGS, "[Recording extra]\nFrequncy=19")
    host.run("systemctl reload tacho", status=1)
    host.wait_for("journalctl -u tacho | grep 'test.conf:2.*Frequency'")
    host.run(f"ls {STORE}/extra/*.journal {STORE}/always/*.journal")
    assert show(host, "MainPID") == pid


def test_a_client_starts_the_service_through_its_socket(host):
    host.run("systemctl stop tacho")
    assert show(host, "Result") == "success"
    assert not host.run(f"find {STORE} -name '*.journal'").stdout

    host.run("runuser -u member -- tacho status")
    assert show(host, "ActiveState") == "active"
    assert show(host, "StatusText")


def test_the_watchdog_is_fed_and_replaces_a_stuck_daemon(host):
    write(host, OVERRIDE, "[Service]\nWatchdogSec=6s\nRestartSec=0\nWatchdogSignal=KILL")
    host.run("systemctl daemon-reload; systemctl restart tacho")
    pid, fed = show(host, "MainPID"), show(host, "WatchdogTimestampMonotonic")
    host.wait_for(f"[ $(systemctl show --value -p WatchdogTimestampMonotonic tacho) != {fed} ]")
    assert show(host, "MainPID") == pid

    host.run(f"kill -STOP {pid}")
    host.wait_for("[ $(systemctl show --value -p NRestarts tacho) != 0 ] && tacho status")
    host.run("journalctl -u tacho | grep 'Watchdog timeout'")


def test_a_unit_is_followed_across_restarts(host):
    write(host, SETTINGS, "[Recording one]\nUnit=test-burn.service\nFrequency=49")
    host.run("tacho reload; systemd-run -q -u test-bystander /workloads/acts-left shares 3600000")

    for side in ("left", "right"):
        host.run(f"systemd-run -q -u test-burn /workloads/acts-{side} burn 3600000")
        host.wait_for("tacho dump --recording one --since 1h -o one.data && "
                      f"tacho report one.data | grep burn_{side}")
        host.run("systemctl stop test-burn")
    found = leaves(dump(host, "--recording one --since 1h"))
    assert {"burn_left", "burn_right"} <= found and "burn_half" not in found


def test_a_calendar_timer_captures(host):
    write(host, "/run/systemd/system/tacho-capture@.service.d/test.conf",
          '[Service]\nEnvironment="OPTIONS=-F 99 -d 1s"')
    timer = '"tacho-capture@$(systemd-escape "*:*:0/3").timer"'
    host.run(f"systemd-run -q -u test-burn {BURN_FOREVER}; systemctl start {timer}")
    host.wait_for("ls /var/lib/tacho-captures/*.perf.data")
    host.run(f"""
        systemctl stop {timer}
        set -- /var/lib/tacho-captures/*.perf.data
        cp "$1" out.data""")
    assert "burn_left" in leaves(host.get("out.data"))


def test_a_script_gets_a_dump_over_the_socket(host):
    """Unlike tacho's own client, it brings no file for the daemon to write."""
    host.run("""
        printf '%s\\0' '{"method": "io.tacho.control.Dump", "more": true,
                         "parameters": {"since": "5s"}}' |
            socat -t 60 - UNIX:/run/tacho/control | tr '\\0' '\\n' |
            jq -r '.parameters.data // empty' | base64 -d >out.data""")
    tacho("verify", host.get("out.data"))


def test_a_failing_unit_saves_an_incident(host):
    write(host, SETTINGS, "[Trigger manual]\nAfter=1s")
    host.run("tacho reload; "
             "systemd-run -q -u test-fails -p OnFailure=tacho-trigger@test-fails.service false")
    host.wait_for(f"ls {STORE}/incidents/*.perf.data")
    assert "test-fails failed" in host.run("tacho list").stdout


def test_the_shipping_unit_can_read_the_store(host):
    write(host, "/etc/tacho/ship.env", "DESTINATION=/var/lib/tacho-ship/out")
    host.run(f"""
        systemctl restart tacho
        set -- {STORE}/always/*.perf.data
        systemctl start tacho-ship
        cmp "$1" /var/lib/tacho-ship/out/guest-$(head -c 8 /etc/machine-id)/*/always/"${{1##*/}}"
        rm /etc/tacho/ship.env""")


def test_a_cpu_is_sampled_whenever_it_is_online(host):
    """It is offline when the daemon starts; then it comes, goes and comes again."""
    host.run("echo 0 >/sys/devices/system/cpu/cpu1/online; systemctl restart tacho")
    pid = show(host, "MainPID")

    for side in ("left", "right"):
        since = host.run("date -u +%FT%T.%NZ").stdout.strip()
        host.run("echo 0 >/sys/devices/system/cpu/cpu1/online; "
                 "echo 1 >/sys/devices/system/cpu/cpu1/online; "
                 f"systemd-run -q -u test-{side} taskset -c 1 /workloads/acts-{side} burn 3600000")
        host.wait_for(f"tacho dump --since {since} -o out.data && "
                      f"tacho report out.data | grep burn_{side}", timeout=60)
        host.run(f"systemctl stop test-{side}")
        path = host.get("out.data")
        assert perf_sample_count(path) == tacho_json("info", path)["samples"]
    host.run("tacho status")
    assert show(host, "MainPID") == pid


def test_a_power_cut_loses_at_most_ten_seconds(host, tmp_path):
    host.run(f"""
        systemctl stop tacho
        rm -r {STORE}/always
        sync
        systemctl start tacho
        systemd-run -q -u test-burn {BURN_FOREVER}
        sleep 13""")
    boot_id, uptime, _ = host.run("cat /proc/sys/kernel/random/boot_id /proc/uptime").stdout.split()
    host.cut_power()
    host.boot()

    host.wait_for(f"ls {STORE}/always/*.perf.data")
    path = host.get(host.run(f"ls {STORE}/always/*.perf.data").stdout.split()[0])
    tacho("verify", path)
    assert tacho_json("info", path)["hosts"][0]["boot_id"] == boot_id
    assert max(time for _, time in perf_samples(path)) > float(uptime) - 10
    assert perf_functions(path, tmp_path)["burn_left"] > 0


def test_an_upgrade_keeps_settings_and_store_and_removal_stops_it(host, package, tmp_path):
    host.run("echo '# mine' >>/etc/tacho/tacho.conf; /workloads/acts-right burn 500")
    pid = show(host, "MainPID")

    host.run(f"dpkg -i {host.put(distribution.next_version(package, tmp_path))}")
    assert show(host, "MainPID") not in (pid, "0")
    host.run("grep '# mine' /etc/tacho/tacho.conf")
    since = host.run("date -u +%FT%TZ -d \"$(uptime -s)\"").stdout.strip()
    assert "burn_right" in leaves(dump(host, f"--since {since}"))

    host.run("dpkg --remove tacho")
    host.run("pgrep -u tacho", status=1)
    host.run(f"test ! -e /run/tacho/control; ls {STORE}/always/*.perf.data /etc/tacho/tacho.conf")

    host.run(f"rm {BUDGET}; dpkg --purge tacho; test ! -e {STORE}; test ! -e /etc/tacho")
    host.run(f"dpkg -i {host.put(package)}; tacho status")
