#!/bin/sh
# Usage: isolate.sh COMMAND...
# Runs a command that boots containers. It gets a network of loopback alone, and its own mounts, processes and /run,
# all of which end with it. $MUSTER_TEST_CGROUPS names a cgroup of its own in each hierarchy that systemd needs.
set -eu

[ "$(id -u)" = 0 ] || exec sudo --preserve-env=MUSTER "$0" "$@"

clean_up() {
    for cgroup in $MUSTER_TEST_CGROUPS; do
        # The kernel may still be ending its processes.
        tries=100
        until find "$cgroup" -depth -type d -delete 2>/dev/null; do
            [ $((tries -= 1)) -gt 0 ] || {
                echo "isolate: cannot remove $cgroup" >&2
                exit 1
            }
            sleep 0.1
        done
    done
}

export MUSTER_TEST_CGROUPS=
trap clean_up EXIT
trap 'exit 1' HUP INT TERM
for hierarchy in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
    [ -e "$hierarchy/cgroup.procs" ] || continue
    mkdir "$hierarchy/muster-test-$$"
    MUSTER_TEST_CGROUPS="$MUSTER_TEST_CGROUPS $hierarchy/muster-test-$$"
done

# The shell stays as process 1, to collect orphans.
setpriv --pdeathsig KILL unshare --net --mount --pid --mount-proc --fork --kill-child sh -euc '
    mount -t tmpfs tmpfs /run
    ip link set lo up
    "$@" || exit
' isolate "$@"
