"""TCP ports that can be open, refuse, or let connections time out."""

import enum
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Cut(enum.Enum):
    REFUSE = "refuses"
    TIME_OUT = "times out"


class Port:
    """Serves each connection in a thread of its own. It starts out refusing."""

    def __init__(self, address: str | tuple[str, int], serve: Callable[[socket.socket], None]) -> None:
        self._address = address  # a string names a Unix socket
        self._serve = serve
        self._cut: Cut | None = Cut.REFUSE
        self._sockets: set[socket.socket] = set()
        self._lock = threading.RLock()

    def set(self, cut: Cut | None) -> None:
        """Any change drops the connections that are open."""
        with self._lock:
            if cut == self._cut:
                return
            for each in self._sockets:
                hang_up(each)
            self._sockets = set()
            self._cut = cut
            if cut is None:
                threading.Thread(target=self._accept, args=[self._listen(128)], daemon=True).start()
            elif cut is Cut.TIME_OUT:
                # With its backlog full, the kernel drops further SYNs as a firewall would.
                self._sockets.add(socket.create_connection(self._listen(0).getsockname()))

    def _listen(self, backlog: int) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX if isinstance(self._address, str) else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(self._address)
        listener.listen(backlog)
        self._sockets.add(listener)
        return listener

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                threading.Thread(target=self._handle, args=[listener, listener.accept()[0]], daemon=True).start()

    def _handle(self, listener: socket.socket, connection: socket.socket) -> None:
        with connection:
            with self._lock:
                if listener not in self._sockets:
                    return
                self._sockets.add(connection)
            try:
                with suppress(OSError):
                    self._serve(connection)
            finally:
                with self._lock:
                    self._sockets.discard(connection)


def hang_up(connection: socket.socket) -> None:
    """Unlike close, this wakes a thread that is blocked on the socket."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def relay(client: socket.socket, address: tuple[str, int], works: Callable[[], bool]) -> None:
    """Copy bytes both ways until one side closes, or the path no longer `works`."""
    with socket.create_connection(address) as server:
        watch = select.poll()
        for side in (client, server):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            watch.register(side, select.POLLIN)
        while True:
            for descriptor, _ in watch.poll():
                source, sink = (client, server) if descriptor == client.fileno() else (server, client)
                data = source.recv(65536)
                if not data or not works():
                    return
                sink.sendall(data)
