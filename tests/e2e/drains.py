"""What the tests of drains and their triggers share."""

import time
from datetime import datetime

from scenes import control_plane, in_service, workers

from rig.aws.imds import MAINTENANCE, SPOT, TARGET_STATE
from rig.aws.lifecycle import Hook, muster_hooks
from rig.aws.messages import TERMINATING
from rig.kube import IGNORES_SIGTERM

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
# A pod that stays until the test calls `end_pod`, or its grace is cut short.
LINGERS = {"shutdown": IGNORES_SIGTERM, "grace": 3600}


def held_hooks(timeout=300):
    """muster's hooks, and someone else's that keeps the instance for the test to look at."""
    return [*muster_hooks(timeout), Hook("someone-else", TERMINATING, 3600)]


def worker(world, microk8s, settings=None, hooks=None, **options):
    """A cluster with one worker. Returns the worker's group, the worker, and the cluster's Kube."""
    control_plane(world, microk8s)
    group = workers(world, microk8s, settings=settings, hooks=hooks or held_hooks(), record_hooks=True, **options)
    return group, group.instances[0], microk8s.cluster.kube


def plain(world, settings=None, hooks=None, **options):
    """A group with one instance of cluster.type = none. Returns both."""
    group = world.group("plain", settings=settings or {}, hooks=hooks or held_hooks(), record_hooks=True, **options)
    (node,) = in_service(*group.scale(1))
    return group, node


def guarded_pod(kube, node, name="guarded", **options):
    """A pod whose budget allows no eviction."""
    kube.add_pod(name, node.hostname, labels={"app": name}, **options)
    kube.add_budget(name, min_available=1)


def drop_budget(kube, name="guarded"):
    kube.api.delete(f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{name}")


def end_pod(kube, name, namespace="default"):
    """What kubelet does when the containers have exited."""
    kube.api.delete(f"/api/v1/namespaces/{namespace}/pods/{name}", {"gracePeriodSeconds": 0})


def is_terminating(kube, name):
    return "deletionTimestamp" in kube.pod(name)["metadata"]


def cordon(kube, node):
    """Whether the Node is unschedulable, and whether it is excluded from load balancers."""
    found = kube.node(node.hostname)
    return found["spec"].get("unschedulable", False), EXCLUDED in found["metadata"]["labels"]


def wait_cordoned(kube, node):
    node.wait(lambda: cordon(kube, node) == (True, True), "the cordon")


def wait_uncordoned(kube, node):
    node.wait(lambda: cordon(kube, node) == (False, False), "the cordon to be undone")
    node.wait_phase("ready")


def evictions(kube, pod=None):
    return [each for each in kube.requests() if each.resource == "pods/eviction" and pod in (None, each.name)]


def wait_event(kube, node, reason):
    def find():
        about = (each for each in kube.events() if each["involvedObject"]["name"] == node.hostname)
        return next((each for each in about if each["reason"] == reason), None)

    return node.wait(find, f"the Event {reason}")


def wait_waiting(node, text):
    node.wait(lambda: text in (node.status().get("waiting_for") or ""), f"a wait for '{text}'")


def wait_more(node, count, what, times=2):
    """Waits until `count()` has grown by `times`: the evidence that the agent has been round a loop."""
    goal = count() + times
    node.wait(lambda: count() >= goal, what)


def wait_polls(node, *paths):
    """Until the agent has read these IMDS items, and has come back for them."""
    goals = {path: node.imds.requests[path] + 2 for path in paths or (TARGET_STATE, SPOT)}
    node.wait(lambda: all(node.imds.requests[path] >= goal for path, goal in goals.items()), "more polls of IMDS")


def wait_calm_polls(node):
    wait_polls(node, MAINTENANCE)


def wait_lists(kube, node):
    """Until the agent has listed its pods, acted on that, and listed them again."""

    def lists():
        return sum(each.verb == "list" and each.user == f"system:node:{node.hostname}" for each in kube.requests())

    wait_more(node, lists, "more lists of pods")


def wait_continue(node, timeout=60):
    hook = node.wait_hook("muster-terminate", timeout)
    assert (hook.outcome, hook.by) == ("CONTINUE", node.id)
    return hook


def is_held(node):
    return node.hook("muster-terminate").outcome is None


def seconds_until(timestamp):
    return datetime.fromisoformat(timestamp).timestamp() - time.time()


def reasons(node, event):
    return [run["MUSTER_REASON"] for run in node.hook_runs(event)]


class Pause:
    """A hook program that runs until it is released."""

    def __init__(self, node, event):
        self._node, self._event = node, event
        self._starts, self._release = node.root / f"{event}.starts", node.root / f"{event}.release"
        script = f"echo started >>{self._starts}\nuntil [ -e {self._release} ]; do sleep 0.2; done"
        node.install_hook(event, "50-pause", script)

    @property
    def starts(self):
        return self._starts.read_text().count("\n") if self._starts.exists() else 0

    def wait(self):
        self._node.wait(lambda: self.starts, f"the {self._event} program to start")

    def release(self):
        self._release.touch()
