"""No number of messages makes the leader grow: not its memory, not its descriptors, not its log."""

import json
import time
from contextlib import closing

import pytest
from scenes import control_plane, leader

from rig.aws.flood import Flood
from rig.aws.messages import Messages
from rig.microk8s.partition import ASAN_OPTIONS

LINES_A_MINUTE = 500  # that begin alike
BACKLOG_BYTES = 1024 * 1024  # for the events that wait for hook programs
DRIFT_BYTES = 16  # a message: half the least that a leak costs. Under ASan memory creeps by about 11, and otherwise not
IDLE_CONNECTIONS = 24  # the most that the daemon keeps open
# ASan keeps freed memory from being used again, up to 256 MB, which would look like a leak.
NO_QUARANTINE = f"{ASAN_OPTIONS}:quarantine_size_mb=0:thread_local_quarantine_size_kb=0"


def join_request(instance):
    fields = {"muster": "join-request", "format": 1, "cluster": "shop", "instance": instance, "role": "worker"}
    keys = {"nonce": "0" * 32, "public_key": "AAAA", "disk_id": "1" * 32, "version": "v1.34.3"}
    return fields | keys | {"node": instance, "zone": "us-east-1a", "labels": "a=b", "taints": ""}


def mixture(world):
    """Each message names an instance of its own. Those that cost a call to moto or a process are rare."""
    ours, theirs = Messages(world.account, "control"), Messages(world.account, "blog")
    common = [
        lambda peer: f"garbage from {peer}",
        lambda peer: "[" * 1000,
        lambda peer: {"muster": "join-request", "format": 1, "instance": peer},
        lambda peer: join_request("i-0123456789abcdef0"),
        lambda peer: ours.test_notification(),
        lambda peer: ours.notification("LAUNCH", peer),
        lambda peer: {"Type": "Notification", "Message": json.dumps(ours.notification("LAUNCH", peer))},
        lambda peer: ours.notification("LAUNCH_ERROR", peer, f"There is no capacity for {peer}."),
        lambda peer: ours.spot_event(peer),
    ]
    rare = [
        join_request,
        lambda peer: ours.notification("TERMINATE", peer),
        lambda peer: theirs.notification("LAUNCH", peer),
        lambda peer: "x" * 250_000,
    ]

    def make(number):
        peer, place = f"i-{number:017x}", number % 500
        body = (rare[place] if place < len(rare) else common[number % len(common)])(peer)
        return body if isinstance(body, str) else json.dumps(body), peer

    return make


@pytest.fixture
def flood(world):
    with closing(Flood(world.account, mixture(world))) as flood:
        yield flood


def lead(world, microk8s, flood):
    control_plane(
        world,
        microk8s,
        settings={"coordination.reconcile": "1m"},
        environment=flood.environment | {"ASAN_OPTIONS": NO_QUARANTINE},
        programs={"peer-terminated/10-note": "echo noted"},
    )
    return leader(world)


def consume(node, flood, count):
    flood.pour(count)
    while (before := flood.deleted) < flood.poured:
        node.wait(lambda: flood.deleted >= min(before + 500, flood.poured), "more messages to be deleted", 120)


@pytest.mark.parametrize(("warm_up", "total"), [(1500, 4000), pytest.param(10_000, 100_000, marks=pytest.mark.slow)])
def test_a_flood_leaves_nothing_behind(world, microk8s, flood, warm_up, total):
    node = lead(world, microk8s, flood)
    began = time.monotonic()
    consume(node, flood, warm_up)
    node.wait_polls(1)  # by when its long poll is open again
    memory, descriptors = node.agent.memory(), node.agent.descriptors() + IDLE_CONNECTIONS

    consume(node, flood, total - warm_up)

    node.wait(lambda: node.agent.descriptors() <= descriptors, f"a return to {descriptors} descriptors")
    lines = node.log().count("\n")
    print(f"memory {memory} to {node.agent.memory()} bytes, {descriptors} descriptors, {lines} lines of log")
    assert node.agent.memory() - memory < BACKLOG_BYTES + DRIFT_BYTES * (total - warm_up)
    counts = node.status()["messages"]
    assert sum(counts.values()) >= total and all(counts.values())
    assert (node.status()["phase"], leader(world)) == ("ready", node)
    assert f"Not admitting i-{0:017x}" in node.log()

    minutes = 1 + (time.monotonic() - began) // 60
    assert node.log().count("Dropping message") <= LINES_A_MINUTE * minutes
    assert lines <= 5 * LINES_A_MINUTE * minutes


def test_messages_are_not_taken_faster_than_they_can_be_deleted(world, microk8s, flood):
    node = lead(world, microk8s, flood)
    flood.deletes.clear()

    flood.pour(1000)

    node.wait(lambda: flood.received, "the first messages")
    node.wait_polls(4)
    assert flood.received < 200 and node.agent.descriptors() < 200
    flood.deletes.set()
    consume(node, flood, 0)
