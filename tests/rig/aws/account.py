"""What all services of one test's AWS account share: a number, a clock, a lock and timers."""

import heapq
import itertools
import random
import threading
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime

from rig.timeline import Timeline

REGION = "us-east-1"
ZONES = {"us-east-1a": "use1-az4", "us-east-1b": "use1-az6", "us-east-1c": "use1-az1"}


def iso(seconds: float, milliseconds: bool = False) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds" if milliseconds else "seconds").replace("+00:00", "Z")


class Clock:
    """AWS's time of day. `offset` moves it away from the instances' time; it does not move timers."""

    offset = 0.0

    def now(self) -> float:
        return time.time() + self.offset


class Account:
    def __init__(self, timeline: Timeline) -> None:
        self.id = str(random.SystemRandom().randrange(10**11, 10**12))
        self.timeline = timeline
        self.clock = Clock()
        self.lock = threading.Condition()  # guards EC2, Auto Scaling and load balancing
        self.errors: list[str] = []
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self.closed = False
        threading.Thread(target=self._run_timers, daemon=True).start()

    def arn(self, service: str, resource: str) -> str:
        return f"arn:aws:{service}:{REGION}:{self.id}:{resource}"

    def later(self, seconds: float, work: Callable[[], object]) -> None:
        """Run `work` under the lock, `seconds` from now. It must not block."""
        with self.lock:
            heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), work))
            self.lock.notify()

    def report(self, error: BaseException) -> None:
        """Keep a fault of the rig's own threads, so that it fails the test."""
        self.errors.append("".join(traceback.format_exception(error)))
        self.timeline.add("rig", f"broke: {error!r}")

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.lock.notify()

    def _run_timers(self) -> None:
        with self.lock:
            while not self.closed:
                wait = self._timers[0][0] - time.monotonic() if self._timers else None
                if wait is None or wait > 0:
                    self.lock.wait(wait)
                    continue
                try:
                    heapq.heappop(self._timers)[2]()
                except Exception as error:
                    self.report(error)
