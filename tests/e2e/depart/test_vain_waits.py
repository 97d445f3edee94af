"""A drain waits for nothing that cannot end, and no pod waits for another."""

import threading

from drains import (
    LINGERS,
    end_pod,
    evictions,
    held_hooks,
    is_held,
    is_terminating,
    wait_continue,
    wait_event,
    wait_lists,
    wait_waiting,
    worker,
)

from rig.kube.admission import webhook

SOCKETS = 64  # the most evictions that the agent has in flight


def test_a_pod_that_is_put_straight_back_is_given_up(world, microk8s):
    group, node, kube = worker(world, microk8s)
    kube.add_pod("pinned-0", node.hostname, **LINGERS)

    group.scale(0)
    for n in range(3):
        node.wait(lambda n=n: is_terminating(kube, f"pinned-{n}"), "the eviction")
        kube.add_pod(f"pinned-{n + 1}", node.hostname, **LINGERS)
        end_pod(kube, f"pinned-{n}")
    wait_continue(node)

    assert not evictions(kube, "pinned-3")
    assert "default/pinned-3: it was started in spite of the cordon" in wait_event(kube, node, "PodGivenUp")["message"]
    assert "incomplete" not in node.log()


def test_a_dead_kubelet_holds_the_hook_for_no_pod_and_no_volume(world, microk8s):
    group, node, kube = worker(world, microk8s)
    kube.add_pod("web", node.hostname, grace=1, volume_detach=0)
    kube.add_pod("build", node.hostname, grace=1, owner=None, annotations={"karpenter.sh/do-not-disrupt": "true"})
    node.kill_service("kubelet")

    group.scale(0)
    wait_continue(node)

    assert sorted((each.pod, each.how) for each in kube.removals()) == [("build", "evicted"), ("web", "evicted")]
    assert "pod default/web: its grace period is long over, and kubelet has not reported it gone" in node.log()
    assert "it belongs to pod default/web, which stays" in node.log()
    assert "except 2 that it no longer waits for" in wait_event(kube, node, "Drained")["message"]


def test_only_the_volumes_of_pods_that_have_gone_are_awaited(world, microk8s):
    group, node, kube = worker(world, microk8s)
    kube.add_pod("logs", node.hostname, owner="DaemonSet", volume_detach=0)
    kube.add_pod("database", node.hostname, volume_detach=5)

    group.scale(0)
    wait_waiting(node, "1 volumes to be detached")
    wait_continue(node)

    (attached,) = kube.node(node.hostname)["status"]["volumesAttached"]
    assert f"Not waiting for volume {attached['name']}: it belongs to pod default/logs" in node.log()
    assert "incomplete" not in node.log()
    assert not [each for each in kube.requests() if each.code == 403 and each.resource.startswith("persistent")]


def test_more_slow_pods_than_sockets_delay_no_other(world, microk8s):
    group, node, kube = worker(world, microk8s)
    kube.add_pods("a-team", node.hostname, SOCKETS + 6)
    kube.add_replica_set("shop", 3, on=[node.hostname] * 3)
    kube.add_budget("shop", max_unavailable=1)
    release = threading.Event()

    def judge(request):
        if request["name"].startswith("a-team"):
            release.wait(240)

    with webhook(kube.server, "CREATE", "pods/eviction", judge):
        group.scale(0)
        # On a busy machine one of its evictions can take 2 s too, and then has to queue with the slow ones.
        node.wait(lambda: not any(name.startswith("shop") for name in kube.pods(node.hostname)), "the shop", 200)
        wait_lists(kube, node)
        assert is_held(node)
        release.set()
        wait_continue(node)

    assert {each.how for each in kube.removals()} == {"evicted"} and not kube.broken_budgets


def test_a_failed_nodes_programs_finish_before_the_terminate_hook_is_answered(world):
    def program(event):
        return f"sleep 1; echo finished-{event}"

    programs = {"pre-join/10": "exit 3"} | {f"{event}/10": program(event) for event in ("pre-drain", "post-drain")}
    group = world.group("web", programs=programs, hooks=held_hooks())
    group.suspend_replacement()
    node = group.launch()

    wait_continue(node)
    node.wait_log("Completed the terminate hook")
    before = node.log().partition("Completed the terminate hook")[0]
    assert "finished-pre-drain" in before and "finished-post-drain" in before
