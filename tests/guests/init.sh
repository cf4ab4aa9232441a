#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process: mounts the disk and the shared folder, then starts agent.sh, under
# systemd if the kernel's command line says so.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
hostname guest
until [ -b /dev/vda ]; do sleep 0.1; done

mkdir /disk
mount -t ext4 /dev/vda /disk
cd /disk
mkdir -p dev proc run shared sys tmp work usr/local/bin
chmod 1777 tmp work
mount -t 9p -o trans=virtio,msize=524288 shared shared
cp /agent.sh .
cp -a /programs/. .

if [ -n "${with_systemd-}" ]; then
    if [ ! -e bin/sh ]; then
        chroot . /bin/busybox sh -c 'mount -t proc proc /proc; /bin/busybox --install -s; umount /proc'
        : >etc/machine-id
    fi
    # Emulation makes each program that starts dear, and no test needs these.
    rm -rf lib/systemd/system-generators
    for unit in getty.target sys-fs-fuse-connections.mount sys-kernel-config.mount \
        dev-hugepages.mount systemd-logind.service systemd-modules-load.service \
        systemd-pstore.service systemd-random-seed.service systemd-repart.service \
        systemd-update-utmp.service systemd-update-utmp-runlevel.service; do
        rm -f etc/systemd/system/*.wants/$unit lib/systemd/system/*.wants/$unit
    done
    mkdir -p etc/systemd/system/multi-user.target.wants
    ln -sf ../agent.service etc/systemd/system/multi-user.target.wants
    ln -sf /dev/null etc/systemd/system/timers.target
    cat >etc/systemd/system/agent.service <<EOF
[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/sh /agent.sh
EOF
    exec switch_root /disk /lib/systemd/systemd
fi

mount --move /dev dev
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 cgroup sys/fs/cgroup
mount -t tracefs trace sys/kernel/tracing
exec switch_root /disk /bin/busybox sh -c '/bin/busybox --install -s; sh /agent.sh'
