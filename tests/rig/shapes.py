"""Ways to send a sound body, of JSON or XML, so that only a limit or a deadline can refuse it.

Each yields the bytes of a whole HTTP reply. The endless ones stop when the client hangs up, or after two minutes.
"""

import time
from collections.abc import Iterator

STATUS_LINE = b"HTTP/1.1 200 OK\r\n"
BEYOND_EVERY_LIMIT = 17 * 1024 * 1024
DRIP_SECONDS = 0.2


def _repeat(piece: bytes, pause: float = 0) -> Iterator[bytes]:
    end = time.monotonic() + 120
    while time.monotonic() < end:
        yield piece
        time.sleep(pause)


def _whole(body: bytes, headers: bytes = b"") -> Iterator[bytes]:
    yield b"%b%bContent-Length: %d\r\n\r\n%b" % (STATUS_LINE, headers, len(body), body)


def _with_extra(body: bytes, xml: bytes, json: bytes) -> bytes:
    """Add what a reader would ignore: a last element to the root, or a last key."""
    if body.lstrip().startswith(b"<"):
        head, mark, tail = body.rpartition(b"</")
        return head + xml + mark + tail
    head = body.rstrip().removesuffix(b"}")
    return head + (b"" if head == b"{" else b",") + b'"extra":' + json + b"}"


def slightly_nested(body: bytes) -> Iterator[bytes]:
    """Within every limit: the proof that the others fail by their size alone."""
    return _whole(_with_extra(body + b" " * 100, b"<a><a/></a>", b"[[0]]"), b"X-Padding: x\r\n")


def nested(body: bytes) -> Iterator[bytes]:
    return _whole(_with_extra(body, b"<a>" * 500 + b"</a>" * 500, b"[" * 500 + b"]" * 500))


def deeply_nested(body: bytes) -> Iterator[bytes]:
    return _whole(_with_extra(body, b"<a>" * 9000 + b"</a>" * 9000, b'{"":' * 9000 + b"0" + b"}" * 9000))


def wide(body: bytes) -> Iterator[bytes]:
    """Few bytes that parse into much memory."""
    return _whole(_with_extra(body, b"<a/>" * 500_001, b"[" + b"0," * 500_000 + b"0]"))


def huge(body: bytes) -> Iterator[bytes]:
    return _whole(body + b" " * BEYOND_EVERY_LIMIT)


def announced_huge(body: bytes) -> Iterator[bytes]:
    yield b"%bContent-Length: %d\r\n\r\n%b" % (STATUS_LINE, BEYOND_EVERY_LIMIT, body)
    yield from _repeat(b" ", DRIP_SECONDS)


def endless(body: bytes) -> Iterator[bytes]:
    yield b"%bTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (STATUS_LINE, len(body), body)
    yield from _repeat(b"10000\r\n" + b" " * 0x10000 + b"\r\n")


def dripped(body: bytes) -> Iterator[bytes]:
    yield STATUS_LINE + b"Connection: close\r\n\r\n" + body
    yield from _repeat(b" ", DRIP_SECONDS)


def huge_header(body: bytes) -> Iterator[bytes]:
    return _whole(body, b"X-Padding: " + b"x" * 200_000 + b"\r\n")


def endless_headers(body: bytes) -> Iterator[bytes]:
    yield STATUS_LINE
    yield from _repeat(b"X-Padding: x\r\n" * 100)


def endless_preludes(body: bytes) -> Iterator[bytes]:
    return _repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 100)


def dripped_headers(body: bytes) -> Iterator[bytes]:
    yield STATUS_LINE + b"X-Padding: "
    yield from _repeat(b"x", DRIP_SECONDS)
