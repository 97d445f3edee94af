#!/bin/sh
# Usage: in-builder.sh COMMAND...
# Runs a command in the builder (see make-root.sh), with no network but loopback. It starts in /src, which is this
# tree, read-only but for dist/. /build is build/builder/, and keeps the objects from one run to the next.
set -eu

cd "$(dirname "$0")/.."
[ -d .tools/builder/src ] || {
    echo "in-builder: there is no builder yet; run: make builder" >&2
    exit 1
}
mkdir -p build/builder dist
[ "$(id -u)" = 0 ] || exec sudo --preserve-env=SOURCE_DATE_EPOCH,MAINTAINER packaging/in-builder.sh "$@"

# The mounts and every process end with the namespaces. What is written belongs to the owner of the tree.
# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount --net --pid --fork --kill-child sh -euc '
    root=.tools/builder
    mkdir -p "$root/build"
    mount --bind -o ro . "$root/src"
    mount --bind dist "$root/src/dist"
    mount --bind build/builder "$root/build"
    mount --rbind /dev "$root/dev"
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/tmp"
    ip link set lo up
    umask 022
    chroot --userspec="$(stat -c %u:%g dist)" "$root" env -i -C /src PATH=/usr/sbin:/usr/bin HOME=/tmp LC_ALL=C.UTF-8 \
        ${SOURCE_DATE_EPOCH:+"SOURCE_DATE_EPOCH=$SOURCE_DATE_EPOCH"} ${MAINTAINER:+"MAINTAINER=$MAINTAINER"} "$@"
' in-builder "$@"
