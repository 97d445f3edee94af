"""The only name server of a test that is `isolated` (namespaces.py). To it, every name is 127.0.0.1."""

import socket
import struct
import threading
from pathlib import Path

from rig.namespaces import is_isolated

HEADER_SIZE = 12
TYPE_A = b"\0\1"
LOOPBACK_RECORD = b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 0, 4) + socket.inet_aton("127.0.0.1")


class NameServer:
    def __init__(self) -> None:
        assert is_isolated(), "this would change the whole machine's resolv.conf"
        self.silent = False
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 53))
        Path("/etc/resolv.conf").write_text("nameserver 127.0.0.1\nsearch .\n")
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(512)
            if not self.silent:
                question = query[HEADER_SIZE : query.index(0, HEADER_SIZE) + 5]
                answers = [LOOPBACK_RECORD] if question[-4:-2] == TYPE_A else []
                header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answers), 0, 0)
                self._socket.sendto(b"".join([header, question, *answers]), client)
