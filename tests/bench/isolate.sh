#!/bin/sh
# Usage: isolate.sh COMMAND...
# Runs a command with a network of loopback alone, and with processes and temporary files that end with it. It sees a
# copy of the system's trust store, to which it can add through $BENCH_TRUST_STORE. This needs no privilege.
set -eu

TMPDIR=$(mktemp -d)
BENCH_TRUST_STORE=$TMPDIR/certs
export TMPDIR BENCH_TRUST_STORE
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 1' HUP INT TERM
cp -RL /etc/ssl/certs "$BENCH_TRUST_STORE"

# The shell stays as process 1, to collect orphans.
# shellcheck disable=SC2016 # the inner shell expands these
setpriv --pdeathsig KILL unshare --map-root-user --net --mount --pid --mount-proc --fork --kill-child sh -euc '
    mount --bind "$BENCH_TRUST_STORE" /etc/ssl/certs
    PATH=$PATH:/usr/sbin ip link set lo up
    "$@" || exit
' isolate "$@"
