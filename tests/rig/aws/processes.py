"""An instance's processes. The agent's detached children outlive it, so they are found through /proc."""

import contextlib
import os
import signal
import time
from pathlib import Path

from rig.wait import until

MARKER = "RIG_INSTANCE"


class Processes:
    """Those started from now on whose environment marks them as its own, or whose command line has its root."""

    def __init__(self, instance_id: str, root: Path) -> None:
        self._variables = {f"{name}={instance_id}".encode() for name in (MARKER, "MUSTER_INSTANCE_ID")}
        self._root = f"{root}/".encode()
        self._since = int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")) - 1

    def send(self, number: signal.Signals) -> list[int]:
        pids = self._find()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def kill(self) -> None:
        until(lambda: not self.send(signal.SIGKILL), "an instance's processes to die")

    def _find(self) -> list[int]:
        parents: dict[int, int] = {}
        found: list[int] = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError, IndexError):
                stat = _read(pid, "stat").rpartition(b")")[2].split()
                if stat[0] != b"Z" and int(stat[19]) >= self._since:
                    parents[pid] = int(stat[1])
                    if self._root in _read(pid, "cmdline") or self._variables & {*_read(pid, "environ").split(b"\0")}:
                        found.append(pid)
        for pid in found:  # grows as it goes: a child may have dropped its environment
            found += [child for child, parent in parents.items() if parent == pid and child not in found]
        return found


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()
