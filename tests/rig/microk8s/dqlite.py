"""One machine's k8s-dqlite service, played by a real `dqlite-demo`.

A first node really listens on 127.0.0.1:19001, which machines on one kernel cannot share. Until the first join it
therefore runs on a private port, in a private directory, while its files show the address that MicroK8s would.
"""

import secrets
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import yaml

from rig.instance import Machine
from rig.kube import programs
from rig.microk8s.snap import Snap, read, write

PORT, HTTP_PORT, PRIVATE_PORT = 19001, 19002, 19003
LOOPBACK = f"127.0.0.1:{PORT}"
FIRST_ID = 3297041220608546238
HANDOVER_SECONDS = 30
RESTART_SECONDS = 1


class Dqlite:
    def __init__(self, machine: Machine, snap: Snap) -> None:
        self.address = machine.address
        self.public = f"{machine.address}:{PORT}"
        self.private = f"{machine.address}:{PRIVATE_PORT}"
        self.endpoint = self.private
        self.domains: list[int] = []
        self.dormant = True  # Nobody has needed it yet, so it runs in name only.
        self.broken = False  # It cannot start, until the next join.
        self.powered = False
        self.stopped_cleanly = False
        self._snap = snap
        self._home = machine.root / "var/lib/dqlite-demo"
        self._wanted = False
        self._paused = False
        self._process: subprocess.Popen[bytes] | None = None
        self._spawned_at = 0.0
        self._lock = threading.RLock()

    def install(self) -> None:
        self._home.mkdir(parents=True, exist_ok=True)
        self._write_identity(FIRST_ID, LOOPBACK)

    @property
    def alive(self) -> bool:
        process = self._process
        if process is None:
            return self.dormant and self._wanted
        return not self._paused and process.poll() is None

    @property
    def admitted(self) -> bool:
        return not any((self._snap.backend / name).exists() for name in ("init.yaml", "join"))

    @property
    def ready(self) -> bool:
        """dqlite-demo opens its HTTP port once it has joined and taken its role."""
        with socket.socket() as probe:
            probe.settimeout(2)
            return self.alive and probe.connect_ex((self.address, HTTP_PORT)) == 0

    def known_members(self) -> list[dict[str, int | str]]:
        """From cluster.yaml, which is up to 30 seconds old."""
        return yaml.safe_load(read(self._snap.backend / "cluster.yaml")) or []

    def start(self) -> None:
        with self._lock:
            if self._wanted or self.broken or not self.powered:
                return
            self.domains.append(int(read(self._snap.backend / "failure-domain") or 0))
            self._wanted = True
            self.supervise()

    def wake(self) -> None:
        with self._lock:
            if self.dormant and self._wanted:
                self._spawn()
                self.dormant = False

    def supervise(self) -> None:
        """Like systemd, start it again if it has exited by itself."""
        with self._lock:
            if not self._wanted or self.dormant:
                return
            rested = time.monotonic() > self._spawned_at + RESTART_SECONDS
            if self._process is None or (rested and self._process.poll() is not None):
                self._spawn()

    def stop(self) -> None:
        """Let it hand over its role first."""
        with self._lock:
            self.stopped_cleanly = self.stopped_cleanly or self.alive
            self._wanted = False
            process = self._process
        if process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(HANDOVER_SECONDS)
        with self._lock:
            if self._process is process:
                self._end()

    def kill(self) -> None:
        with self._lock:
            self.stopped_cleanly = self.stopped_cleanly and not self.alive
            self._end()

    def pause(self) -> None:
        self.wake()
        self.stopped_cleanly = False
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def rebind(self) -> None:
        """Move a first node to the machine's address, with its data. That restarts it."""
        with self._lock:
            if self.endpoint == self.public:
                return
            self.stop()
            self._write_identity(FIRST_ID, self.public)
            if segments := [*(self._home / self.private).glob("[0-9mos]*")]:
                for segment in segments:
                    shutil.move(segment, self._snap.backend)
                command = f".reconfigure {self._snap.backend} {self._snap.backend}/cluster.yaml"
                shell = [programs.find("dqlite"), "-s", self.public, "k8s", command]
                subprocess.run(shell, check=True, capture_output=True, timeout=60)
            self._go_public()
            self.start()

    def prepare_to_join(self, voters: list[str]) -> None:
        """Write what go-dqlite writes for a newcomer. It removes `join` once it is admitted."""
        with self._lock:
            self._write_identity(secrets.randbits(64), self.public)
            peers = [{"ID": 0, "Address": voter, "Role": 0} for voter in voters]
            write(self._snap.backend / "cluster.yaml", yaml.safe_dump(peers, sort_keys=False))
            write(self._snap.backend / "join", "")
            (self._snap.backend / "init.yaml").unlink()
            self._go_public()

    def _go_public(self) -> None:
        self.endpoint, self.dormant = self.public, False
        if not (self._home / self.public).is_symlink():
            (self._home / self.public).symlink_to(self._snap.backend)  # dqlite-demo names its directory so.

    def _write_identity(self, number: int, endpoint: str) -> None:
        info = {"ID": number, "Address": endpoint, "Role": 0}
        write(self._snap.backend / "info.yaml", yaml.safe_dump(info, sort_keys=False))
        write(self._snap.backend / "cluster.yaml", yaml.safe_dump([info], sort_keys=False))

    def _spawn(self) -> None:
        arguments = [f"--api={self.address}:{HTTP_PORT}", f"--db={self.endpoint}", f"--dir={self._home}", "--verbose"]
        self._process = programs.spawn("dqlite-demo", arguments, self._home / "log")
        self._spawned_at = time.monotonic()

    def _signal(self, number: signal.Signals) -> None:
        with self._lock:
            if self._process:
                self._paused = number == signal.SIGSTOP
                self._process.send_signal(number)

    def _end(self) -> None:
        self._wanted = self._paused = False
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
