"""Runs a test file in namespaces of its own, where a real kubelet can neither harm the machine nor leave it.

There is no default route, the cgroups are read-only, and whatever is started there ends with the run.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MARKER = "RIG_SANDBOX"
NODE_ADDRESS = "10.77.0.10"  # kubelet will not have a loopback address
NAMESPACES = "unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc"
READY = "the sandbox is ready"

# Kubelet insists on these values, and would otherwise set them for the whole machine.
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}

# The shell stays as the first process, to collect orphans.
PREPARE = f"""
set -e
for directory in /run /var/lib /var/log; do mount -t tmpfs tmpfs $directory; done
for point in $(findmnt -nlo TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro $point; done
mkdir /run/tmp
{"; ".join(f"f=$(mktemp); echo {value} >$f; mount --bind $f /proc/sys/{name}" for name, value in SYSCTLS.items())}
ip link set lo up
ip link add node type bridge
ip address add {NODE_ADDRESS}/24 dev node
ip link set node up
echo {READY}
"$@"
"""


def is_inside() -> bool:
    return MARKER in os.environ


def run(file: str, timeout: float = 600) -> None:
    """Pass, fail or skip as the tests of `file` do in the sandbox."""
    if os.geteuid() != 0:
        pytest.skip("a real kubelet needs a user namespace with a whole range of IDs, which only root can map")
    enter = f'echo; read -r _; exec setpriv --pdeathsig KILL {NAMESPACES} sh -c "$0" sh "$@"'
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with subprocess.Popen(
        ["unshare", "--user", "sh", "-c", enter, PREPARE, *tests],
        env=environment | {MARKER: "1", "TMPDIR": "/run/tmp", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output = _map_ids(process) or process.communicate("\n", timeout)[0]
        finally:
            process.kill()
    if READY not in output:
        pytest.skip(f"a real kubelet needs namespaces, which are not allowed here: {output.strip()}")
    if process.returncode != 0 or " passed" not in output:
        pytest.fail(output, pytrace=False)


def _map_ids(process: "subprocess.Popen[str]") -> str:
    """Return what went wrong, if anything."""
    assert process.stdout
    if complaint := process.stdout.readline().strip():
        return complaint
    try:
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{process.pid}/{name}").write_text("0 0 65536\n")
    except OSError as error:
        return str(error)
    return ""
