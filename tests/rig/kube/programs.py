"""Finding and starting the real programs."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The kernel sends the parent-death signal when the forking *thread* ends, so one lasting thread forks them all.
_parent = ThreadPoolExecutor(1, "spawn")


def find(name: str) -> str:
    """Look next to the interpreter, then on PATH."""
    path = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if path is None:
        raise FileNotFoundError(f"{name} is neither next to {sys.executable} nor on PATH: `make test` installs it")
    return path


def spawn(name: str, arguments: list[str], log: Path) -> subprocess.Popen[bytes]:
    """Start a server that cannot outlive this process."""
    argv = [find("setpriv"), "--pdeathsig", "KILL", find(name), *arguments]
    with log.open("ab") as output:
        return _parent.submit(
            lambda: subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env={})
        ).result()
