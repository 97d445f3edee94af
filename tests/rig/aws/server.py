"""A small HTTP/1.1 server. Unlike http.server it is cheap per request, and may misbehave on demand."""

import contextlib
import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.utils import formatdate
from http.client import responses
from typing import BinaryIO

from rig.aws.account import Account


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    connection: socket.socket

    def client_gone(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLRDHUP)
        return bool(poll.poll(0))


@dataclass
class Response:
    status: int
    body: bytes = b""
    content_type: str = "text/plain"
    headers: dict[str, str] = field(default_factory=dict)
    wire: Iterable[bytes] | None = None  # sent in place of all that, and then the connection is closed


Handler = Callable[[Request], Response | None]  # None closes the connection without a reply


class Server:
    def __init__(self, account: Account, handler: Handler, host: str, tls: ssl.SSLContext | None = None) -> None:
        self._account = account
        self._handler = handler
        self._tls = tls
        self._connections: set[socket.socket] = set()
        ipv6 = ":" in host
        self._listener = socket.create_server((host, 0), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
        authority = f"[{host}]" if ipv6 else host
        self.url = f"{'https' if tls else 'http'}://{authority}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        for each in [self._listener, *self._connections]:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # wakes its thread, and bypasses TLS

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._connections.add(connection)
            with connection.makefile("rb") as stream:
                while (request := _read(stream, connection)) and (response := self._handler(request)):
                    for piece in response.wire or [self._encode(response)]:
                        connection.sendall(piece)
                    if response.wire or request.headers.get("connection") == "close":
                        break
        except OSError:
            pass  # clients are killed at any instant
        except Exception as error:
            self._account.report(error)
        finally:
            self._connections.discard(connection)
            connection.close()

    def _encode(self, response: Response) -> bytes:
        headers = {
            "Date": formatdate(self._account.clock.now(), usegmt=True),
            "Content-Type": response.content_type,
            "Content-Length": len(response.body),
            **response.headers,
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {response.status} {responses.get(response.status, '')}\r\n{head}\r\n".encode() + response.body


def _read(stream: BinaryIO, connection: socket.socket) -> Request | None:
    words = stream.readline().decode("latin-1").split()
    if len(words) != 3:
        return None
    headers: dict[str, str] = {}
    while (line := stream.readline()) != b"\r\n":
        if not line:
            return None
        name, _, value = line.decode("latin-1").partition(":")
        name, value = name.lower(), value.strip()
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    if headers.get("expect") == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    length = int(headers.get("content-length", 0))
    body = stream.read(length)
    return Request(words[0], words[1], headers, body, connection) if len(body) == length else None
