#!/bin/sh
# Runs inside a guest. For each line "JOB SECONDS" from the host, it runs /shared/JOB.sh and answers
# with the exit status.
export HOME=/work LANG=C.UTF-8 PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
cd /work || exit

until port=$(ls /dev/vport* 2>/dev/null); do sleep 0.1; done
exec 3<>"$port"
echo ready >&3
while read -r job seconds <&3; do
    timeout -s KILL "$seconds" sh -e "/shared/$job.sh" \
        </dev/null >"/shared/$job.out" 2>"/shared/$job.err" 3>&-
    echo $? >&3
done
