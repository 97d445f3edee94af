"""From the end of the leader's daemon until another node leads."""

import random
import time
from collections.abc import Callable, Iterator

from bench.figures import Figure, Measure, check, spread
from bench.fleet import Fleet
from rig.instance import Instance

KILLS = 3
STOPS = 5
RENEWAL = 5.0


def measure(fleet: Fleet) -> Iterator[Figure]:
    gaps = [_gap(fleet, Instance.kill_agent) for _ in range(KILLS)]
    yield Figure(Measure.LEADER_KILLED, max(gaps), spread(gaps))
    gaps = [_gap(fleet, Instance.stop_agent) for _ in range(STOPS)]
    yield Figure(Measure.LEADER_STOPPED, max(gaps), spread(gaps))


def _gap(fleet: Fleet, end: Callable[[Instance], object]) -> float:
    """Until the successor is at work, which is when it first reads the queue."""
    old = fleet.leader()
    time.sleep(RENEWAL * random.random())
    ended = time.monotonic()
    end(old)
    new = fleet.leader()
    check(new is not old, "another node leads")
    reads = new.wait(
        lambda: fleet.world.calls(instance=new, action="ReceiveMessage", when=lambda call: call.time > ended),
        "a read of the queue",
    )
    old.start_agent()
    old.wait_calls(1, action="GetItem")
    return float(reads[0].time - ended)
