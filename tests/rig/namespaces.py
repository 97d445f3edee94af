"""What a test cannot do to the whole machine, it does in namespaces of its own. Where there are none, it is skipped.

with Disk() as disk:                  # a small file system
    disk.hold(node.root / "var/lib")  # which becomes a link into it
    disk.fill(); disk.free()

@isolated                             # runs again in a network that has only loopback, with its own resolv.conf
def test_dns(world): ...
"""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import pytest

MARKER = "RIG_ISOLATED"
READY = "the namespaces are ready"

# Neither nscd nor another name service may carry a question out.
ISOLATE = f"""
set -e
ip link set lo up
for name in resolv nsswitch; do touch $0/$name; mount --bind $0/$name /etc/$name.conf; done
echo 'hosts: dns' >/etc/nsswitch.conf
if [ -d /run/nscd ]; then mount -t tmpfs tmpfs /run/nscd; fi
echo {READY}
exec "$@"
"""


def _unshare(*arguments: str) -> list[str]:
    user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *user, "--mount", *arguments]


class Disk:
    """A tmpfs that one process keeps mounted, and that others reach by way of /proc."""

    def __init__(self) -> None:
        script = f"mount -t tmpfs -o size=256k,nr_inodes=64 tmpfs /tmp && echo {READY} && read -r _"
        self._keeper = subprocess.Popen(
            _unshare("sh", "-c", script),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert self._keeper.stdout
        if READY not in (said := self._keeper.stdout.readline()):
            self._keeper.communicate()
            pytest.skip(f"a disk to fill needs a mount namespace, which is not allowed here: {said.strip()}")
        self._top = Path(f"/proc/{self._keeper.pid}/root/tmp")
        self._ballast = self._top / "ballast"

    def hold(self, directory: Path) -> None:
        """Put a directory that does not exist yet on this disk."""
        (self._top / directory.name).mkdir()
        directory.parent.mkdir(parents=True, exist_ok=True)
        directory.symlink_to(self._top / directory.name)

    def fill(self, inodes: bool = False) -> None:
        """With `inodes`, not even an empty directory fits, as on a full ext4."""
        self._ballast.mkdir(exist_ok=True)
        with _until_full(), (self._ballast / "blocks").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        with _until_full():
            for number in itertools.count() if inodes else []:
                (self._ballast / str(number)).touch()

    def free(self) -> None:
        shutil.rmtree(self._ballast)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keeper.communicate()


@contextmanager
def _until_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def isolated(test: Callable[..., None]) -> Callable[..., None]:
    def run_inside(request: pytest.FixtureRequest, tmp_path: Path) -> None:
        again = [sys.executable, "-m", "pytest", "-q", "-rP", "-p", "no:cacheprovider"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        done = subprocess.run(
            _unshare("--net", "sh", "-c", ISOLATE, str(tmp_path), *again, f"{request.path}::{test.__name__}"),
            env=environment | {MARKER: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        if READY not in done.stdout:
            pytest.skip(f"a network of its own needs namespaces, which are not allowed here: {done.stdout.strip()}")
        print(done.stdout)
        assert done.returncode == 0 and " passed" in done.stdout, "it failed in its namespaces; see its output"

    return test if is_isolated() else run_inside


def is_isolated() -> bool:
    return MARKER in os.environ
