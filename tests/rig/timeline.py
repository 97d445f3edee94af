"""What happened, in order: printed live for a demo, or afterwards for a failed test."""

import threading
import time
from typing import NamedTuple


class Entry(NamedTuple):
    seconds: float
    who: str
    text: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f}s  {self.who:<19}  {self.text}"


class Timeline:
    def __init__(self, live: bool = False) -> None:
        self.live = live
        self.entries: list[Entry] = []
        self._start = time.monotonic()
        self._lock = threading.Lock()

    def add(self, who: str, text: str) -> None:
        with self._lock:
            self.entries.append(Entry(time.monotonic() - self._start, who, text))
            if self.live:
                print(self.entries[-1], flush=True)

    def dump(self) -> str:
        return "\n".join(map(str, list(self.entries)))
