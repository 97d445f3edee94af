"""A checkout of Joule in a rig of its own, for the measures that apply to it."""

import math
import os
import random
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import usage
from bench.figures import Figure, Measure, check, spread
from bench.fleet import PATIENCE, open_rig
from rig.instance import Instance
from rig.microk8s import MicroK8s
from rig.wait import until
from rig.world import World

POLL = 6.0
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
SUDO = """\
#!/bin/sh
# The rig's microk8s has no kubectl, which Joule runs after a join to label its Node.
[ "$2" = kubectl ] || exec "$@"
"""


class Stack:
    """Joule's own arrangement: one group that is named as the queue, no hooks, and a first node that is tagged."""

    def __init__(self, world: World, microk8s: MicroK8s) -> None:
        self.world, self._microk8s = world, microk8s
        self._group = world.group(world.queue.name, hooks=[], image=microk8s, start_agent=False)
        self._group.notifies = False  # `admit` chooses the moment
        microk8s.fail("join", "", exit_code=0, times=math.inf)  # at once, and without effect
        assert world.front.ca_file
        world.front.ca_file.write_text(SYSTEM_BUNDLE.read_text() + world.front.ca_file.read_text())
        (self.first,) = self.boot(1)
        self.first.tag("joule:enrolled", "1")

    def _microk8s_runs(self, node: Instance) -> bool:
        host = self._microk8s.host(node.machine)
        return host.api_works and host.kubelet.alive and not host.kubelet.not_ready

    def boot(self, count: int) -> list[Instance]:
        nodes = [self._group.launch() for _ in range(count)]
        launcher = str(Path(__file__).with_name("joule_launcher.py"))
        for node in nodes:
            # Joule ends if `microk8s status` fails.
            until(partial(self._microk8s_runs, node), f"MicroK8s's first start on {node}", PATIENCE)
            node.write("bin/sudo", SUDO, 0o755)
            node.agent.start(
                [sys.executable, "-BP", launcher, "--provider=aws", "--applications=microk8s"],
                node.environment()
                | {
                    "PATH": f"{node.root}/bin:{node.root}/snap/bin:/usr/bin:/bin",
                    "HOME": str(node.root),
                    "AWS_METADATA_SERVICE_TIMEOUT": "60",  # boto3 allows one second, and many start at once here
                    "PYTHONPATH": os.environ["BENCH_JOULE"],
                },
            )
        for node in nodes:
            node.wait(partial(self.world.calls, instance=node, action="ReceiveMessage"), "Joule's first poll", PATIENCE)
        return nodes

    def admit(self, nodes: list[Instance]) -> float:
        """Seconds from the launch notifications, which are Joule's join requests, until the last join has started."""
        time.sleep(POLL * random.random())
        asked = time.monotonic()
        for node in nodes:
            self.world.queue.publish(self._group.messages.notification("LAUNCH", node.id, "", node.zone))
        until(lambda: all("joule:enrolled" in node.tags for node in nodes), "Joule's nodes to join", PATIENCE)
        joins = [self._microk8s.joins(node.machine)[0] for node in nodes]
        issued = "".join(command.output for command in self._microk8s.commands("add-node"))
        check(all(join.argv[2] in issued for join in joins), "each join had a token from `microk8s add-node`")
        return max(join.start for join in joins) - asked


@contextmanager
def _open_stack() -> Iterator[Stack]:
    with open_rig() as (world, microk8s):
        yield Stack(world, microk8s)


def joins() -> Iterator[Figure]:
    yield _admit_in_rounds(Measure.JOIN, count=1, rounds=25)


def bursts() -> Iterator[Figure]:
    yield _admit_in_rounds(Measure.JOIN_10, count=10, rounds=3)
    yield _admit_in_rounds(Measure.JOIN_50, count=50, rounds=1)


def _admit_in_rounds(which: Measure, count: int, rounds: int) -> Figure:
    samples = []
    with _open_stack() as stack:
        for _ in range(rounds):
            nodes = stack.boot(count)
            samples.append(stack.admit(nodes))
            for node in nodes:
                node.power_off()
    return Figure(which, statistics.median(samples), spread(samples), of="Joule")


def idle() -> Iterator[Figure]:
    """Joule has neither leader nor workers: every node does the same."""
    with _open_stack() as stack:
        nodes = stack.boot(2)
        stack.admit(nodes)
        nodes.append(stack.first)
        until(lambda: stack.world.queue.depth() == 0, "Joule to empty the queue")
        used = usage.watch_idle(stack.world, nodes)
        yield Figure(Measure.CALLS_0, len(used.calls) / usage.IDLE_MINUTES, usage.by_action(used.calls), of="Joule")
        for measures, values in (
            ((Measure.WORKER_RSS, Measure.LEADER_RSS), used.rss.values()),
            ((Measure.WORKER_DIRTY, Measure.LEADER_DIRTY), used.private_dirty.values()),
            ((Measure.CPU,), used.cpu_percent.values()),
        ):
            median = statistics.median(values)
            yield from (Figure(which, median, of="Joule") for which in measures)
