"""What idle workers cost: 100 real agents, and then 900 more workers that exist only as records."""

import math
import statistics
import time
from collections.abc import Iterator
from typing import cast
from urllib.parse import parse_qs, urlsplit

from bench import idle, usage
from bench.figures import Figure, Measure, check
from bench.fleet import Fleet, in_service
from rig.aws.ec2 import Record
from rig.aws.group import Group
from rig.aws.imds import SPOT
from rig.aws.lifecycle import Member
from rig.instance import Instance, new_instance_id
from rig.kube.client import Json

AGENTS = 100
WORKERS = 1000
IMAGES = 50  # as many as kubelet reports, and most of a Node's size


def measure(fleet: Fleet) -> Iterator[Figure]:
    group = fleet.workers()
    agents = in_service(fleet.launch(group, AGENTS))
    polls = [node.imds.requests[SPOT] for node in agents]
    few = idle.watch(fleet, agents)
    fewest = min(node.imds.requests[SPOT] - before for node, before in zip(agents, polls, strict=True))
    check(fewest >= 59 * usage.IDLE_MINUTES, "every worker kept to its poll of IMDS")
    yield Figure(Measure.CALLS_100, few.calls_a_minute, few.actions)
    for which, values in (
        (Measure.WORKER_RSS, [usage.rss(node) for node in agents]),
        (Measure.WORKER_DIRTY, [usage.private_dirty(node) for node in agents]),
        (Measure.CPU, [few.cpu_percent[node] for node in agents]),
    ):
        yield Figure(which, statistics.median(values), f"{AGENTS} from {min(values):.3g} to {max(values):.3g}")

    _add_records(fleet, group, agents[0])
    added = time.time()
    many = idle.watch(fleet, agents)
    check(_nodes_listed(fleet, added) >= WORKERS, "the leader listed all Nodes")
    check(len(fleet.kube.ready_nodes()) == WORKERS + len(fleet.control), "all Nodes are still there, and Ready")
    yield Figure(Measure.CALLS_1000, many.calls_a_minute, many.actions)
    leader = fleet.leader()
    at_rest = f"at rest {usage.rss(leader):.2f}, of which {usage.private_dirty(leader):.2f} private dirty"
    yield Figure(Measure.LEADER_PEAK, usage.peak_rss(leader), at_rest)


def _nodes_listed(fleet: Fleet, since: float) -> int:
    """By the size of the pages that were served."""
    return sum(
        int(parse_qs(urlsplit(each.uri).query)["limit"][0])
        for each in fleet.kube.requests()
        if each.time > since and (each.verb, each.resource, each.code) == ("list", "nodes", 200)
    )


def _add_records(fleet: Fleet, group: Group, model: Instance) -> None:
    """Copies of a real worker in all that the leader can see: EC2, the group, the table and Kubernetes."""
    world, leader = fleet.world, fleet.leader()
    item, node = world.table.get(f"node#{model.id}"), fleet.kube.node(model.hostname)
    assert item and node
    fleet.kube.controllers.node_grace = math.inf  # no kubelet speaks for them
    records = [
        Record(new_instance_id(), f"127.1.{n // 250}.{1 + n % 250}", model.zone, world.clock.now(), spot=False)
        for n in range(WORKERS - AGENTS)
    ]
    with world.account.lock:
        for record in records:
            record.state = "running"
            record.set_tags(model.tags)
            world.ec2.records[record.id] = record
            group.members.append(Member(group, cast(Instance, record)))  # it is asked only for its id and zone
            group.members[-1].state = "InService"
        group.desired = group.max_size = WORKERS
    with fleet.kube.controllers.lock:
        for record in records:
            world.table.put(item | {"id": f"node#{record.id}"})
            fleet.kube.api.post("/api/v1/nodes", _node_like(node, record))
    world.queue.publish(group.messages.notification("LAUNCH", records[0].id, "", model.zone))  # brings on a pass
    last = records[-1].id.encode()
    leader.wait(lambda: world.calls(instance=leader, when=lambda call: last in call.reply), "a look at the group")


def _node_like(model: Json, record: Record) -> Json:
    labels = model["metadata"]["labels"] | {"muster/instance": record.id, "kubernetes.io/hostname": record.hostname}
    names = [[f"registry.example/app-{n}@sha256:{n:064x}", f"registry.example/app-{n}:v1"] for n in range(IMAGES)]
    return {
        "metadata": {"name": record.hostname, "labels": labels},
        "spec": {"providerID": f"aws:///{record.zone}/{record.id}"},
        "status": model["status"]
        | {
            "addresses": [{"type": "InternalIP", "address": record.address}],
            "images": [{"names": each, "sizeBytes": 10**8} for each in names],
        },
    }
