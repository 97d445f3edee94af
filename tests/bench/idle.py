"""What the control plane costs while nothing happens."""

from collections.abc import Iterator

from bench import usage
from bench.figures import Figure, Measure, check
from bench.fleet import Fleet
from rig.instance import Instance


def measure(fleet: Fleet) -> Iterator[Figure]:
    idle = watch(fleet, [])
    yield Figure(Measure.CALLS_0, idle.calls_a_minute, idle.actions)
    yield Figure(Measure.LEADER_RSS, usage.rss(fleet.leader()))
    yield Figure(Measure.LEADER_DIRTY, usage.private_dirty(fleet.leader()))


def watch(fleet: Fleet, workers: list[Instance]) -> usage.Idle:
    leader, nodes = fleet.leader(), [*fleet.control, *workers]
    fleet.settle()
    idle = usage.watch_idle(fleet.world, nodes)
    check(fleet.leader() is leader and idle.calls["DescribeAutoScalingGroups"], "the one leader went on reconciling")
    for node in nodes:
        status = node.status()
        check(status["phase"] == "ready" and not status["last_error"], f"{node} is well: {status}")
    return idle
