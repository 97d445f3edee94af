"""MicroK8s on one machine: its services, and the ports that follow from their state."""

from __future__ import annotations

import socket
import ssl
import subprocess
import threading
import time
from typing import TYPE_CHECKING

from rig.instance import Machine
from rig.kube import Kubelet, server
from rig.microk8s.cluster import Cluster
from rig.microk8s.dqlite import Dqlite
from rig.microk8s.ports import Cut, Port, hang_up, relay
from rig.microk8s.snap import AGENT_PORT, API_PORT, PROGRAMS, Snap, parse_providers, read

if TYPE_CHECKING:
    from rig.microk8s.image import MicroK8s

HEALTHY = b'HTTP/1.1 200 OK\r\nContent-Length: 15\r\nConnection: close\r\n\r\n{"status":"OK"}'


def node_labels(role: str) -> dict[str, str]:
    return {"microk8s.io/cluster": "true", f"node.kubernetes.io/microk8s-{role}": f"microk8s-{role}"}


class Host:
    def __init__(self, machine: Machine, image: MicroK8s) -> None:
        self.machine = machine
        self.image = image
        self.snap = Snap(machine, image.pool)
        self.dqlite = Dqlite(machine, self.snap)
        self.kubelet = Kubelet(
            machine.hostname.lower(),
            machine.address,
            machine.boot_id,
            labels=node_labels("controlplane"),
            not_ready=image.not_ready,
            connected=self._reaches_own_cluster,
            running=False,
        )
        self.cluster = Cluster(self, image.pool, image.note)
        self.is_worker = False
        self.powered = False
        self.disabled = False  # A stop disables the services before it leaves its lock.
        self.programs: set[socket.socket] = set()
        self._agent_tls: ssl.SSLContext | None = None
        self._ports = {
            API_PORT: Port((machine.address, API_PORT), self._serve_api),
            AGENT_PORT: Port((machine.address, AGENT_PORT), self._serve_agent),
        }
        self._cuts: dict[int, Cut] = {}
        self._providers: tuple[str, list[str]] = ("", [])  # the file's text, and the endpoints in it
        self._providers_refreshed = 0.0
        self._lock = threading.RLock()

    def popen(self, program: str, *arguments: str) -> subprocess.Popen[str]:
        argv = [str(self.snap.root / PROGRAMS[program]), *arguments]
        return subprocess.Popen(argv, env={}, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self, program: str, *arguments: str, timeout: float = 120) -> subprocess.CompletedProcess[str]:
        argv = [str(self.snap.root / PROGRAMS[program]), *arguments]
        return subprocess.run(argv, env={}, text=True, capture_output=True, timeout=timeout)

    def set_version(self, version: str) -> None:
        self.snap.version = self.kubelet.version = version

    def cut(self, port: int, how: Cut = Cut.REFUSE) -> None:
        if port not in self._ports:
            raise ValueError(f"only ports {API_PORT} and {AGENT_PORT} can be cut; kill or pause dqlite instead")
        self._cuts[port] = how
        self.image.note(self.machine.instance_id, f"port {port} {how.value}")
        self.update_ports()

    def mend(self, port: int) -> None:
        del self._cuts[port]
        self.update_ports()

    @property
    def stopped(self) -> bool:
        return self.snap.locked("stopped.lock")

    @property
    def api_works(self) -> bool:
        """Of this machine's own API server, which needs the dqlite beside it."""
        running = self.kubelet.running and not self.is_worker and self.dqlite.alive
        return running and self.dqlite.admitted and self.cluster.has_quorum

    def boot(self, machine: Machine) -> None:
        self.machine = machine
        self.powered = self.dqlite.powered = True
        if not self.disabled and not self.stopped:
            self.start_services()

    def power_off(self) -> None:
        with self._lock:
            self.powered = self.dqlite.powered = False
            for program in list(self.programs):
                hang_up(program)
            self.stop_kubelite()
            self.stop_agent()
        self.dqlite.kill()

    def start_services(self) -> None:
        if not self.is_worker:
            self.dqlite.start()
        if self._agent_tls is None:
            self.start_agent()
        if not self.kubelet.running:
            self.start_kubelite()

    def start_kubelite(self) -> None:
        self.cluster.watch_quorum()
        with self._lock:
            if self.powered:
                self.snap.copy_failure_domain()
                self.kubelet.boot_id, self.kubelet.version = self.machine.boot_id, self.snap.version
                self.kubelet.start()
                self._providers_refreshed = time.monotonic()
                self.update_ports()

    def stop_kubelite(self) -> None:
        self.kubelet.stop()
        self.update_ports()

    def stop_dqlite(self) -> None:
        self.cluster.watch_quorum()  # What follows is judged against the members of this moment.
        self.dqlite.stop()
        self.cluster.watch_quorum()

    def start_agent(self) -> None:
        """It goes on serving the certificate that it finds now."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.snap.data / "certs/server.crt", self.snap.data / "certs/server.key")
        with self._lock:
            self._agent_tls = tls if self.powered else None
            self.update_ports()

    def stop_agent(self) -> None:
        self._agent_tls = None
        self.update_ports()

    def move_to(self, cluster: Cluster) -> None:
        if cluster is not self.cluster:
            self.cluster.remove(self)
            self.cluster = cluster
            cluster.add(self)

    def tick(self) -> None:
        self.dqlite.supervise()
        self.update_ports()
        if self.is_worker and time.monotonic() > self._providers_refreshed + self.image.proxy_refresh:
            self._refresh_providers()

    def update_ports(self) -> None:
        with self._lock:
            # A worker's proxy accepts connections even when it has nowhere to send them.
            api = self.kubelet.running if self.is_worker else self.api_works
            for port, is_open in ((API_PORT, api), (AGENT_PORT, self._agent_tls is not None)):
                cut = self._cuts.get(port) if self.powered else Cut.REFUSE
                self._ports[port].set(cut or (None if is_open else Cut.REFUSE))

    def providers(self) -> list[str]:
        """The endpoints that a worker's proxy knows."""
        text = read(self.snap.provider_file)
        if text != self._providers[0]:
            self._providers = (text, parse_providers(text))
        return self._providers[1]

    def _refresh_providers(self) -> None:
        """The proxy asks through itself, so it cannot recover once all that it knows are gone."""
        self._providers_refreshed = time.monotonic()
        if self.kubelet.running and (upstream := self._upstream()):
            live = [f"{host.machine.address}:{API_PORT}" for host in upstream.cluster.hosts if host.api_works]
            if live != self.providers():
                self.snap.write_providers(live)

    def _serves_api(self) -> bool:
        return self.api_works and API_PORT not in self._cuts

    def _upstream(self) -> Host | None:
        if not self.is_worker:
            return self if self._serves_api() else None
        hosts = (self.image.listening_at(endpoint, API_PORT) for endpoint in self.providers())
        return next((host for host in hosts if host and host._serves_api()), None)

    def _reaches_own_cluster(self) -> bool:
        upstream = self._upstream()
        return API_PORT not in self._cuts and upstream is not None and upstream.cluster is self.cluster

    def _serve_api(self, connection: socket.socket) -> None:
        # A mere probe of the port sends nothing, and is no reason to start an API server.
        if connection.recv(1, socket.MSG_PEEK) and (upstream := self._upstream()):
            api_server = upstream.cluster.kube.server
            api_server.cover(self.machine.address)
            relay(connection, (api_server.address, server.PORT), upstream._serves_api)

    def _serve_agent(self, connection: socket.socket) -> None:
        if tls := self._agent_tls:
            with tls.wrap_socket(connection.dup(), server_side=True) as secured:
                if secured.recv(4096).startswith(b"GET /health "):
                    secured.sendall(HEALTHY)
