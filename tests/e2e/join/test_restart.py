"""A restart or a reboot in any phase resumes, and a disk that is not what it was is noticed."""

import json
import shutil
from datetime import datetime

import pytest
from drains import Pause, drop_budget, guarded_pod, is_held, wait_continue, wait_waiting, worker
from scenes import control_plane, in_service, leader, miss_failure_domain, roster, workers

from rig.wait import until

STATE = "var/lib/muster/state.json"


def kill(node):
    node.kill_agent()
    node.start_agent()


def reboot(node):
    node.reboot()


def events(node):
    return [run["event"] for run in node.hook_runs() if run["event"] in ("pre-join", "post-join", "post-found")]


def interrupt_at(gates, node, interrupt):
    for gate in gates:
        gate.wait()
        interrupt(node)
        gate.release()


@pytest.mark.essential
@pytest.mark.parametrize("interrupt", [kill, pytest.param(reboot, marks=pytest.mark.slow)])
def test_a_founder_interrupted_at_each_step_founds_once(world, microk8s, interrupt):
    gates = [
        world.faults.gate(after=True, action="PutItem"),
        world.faults.gate(after=True, action="CreateTags"),
        world.faults.gate(after=True, action="PutItem", when=lambda call: "member" in str(call.params)),
        microk8s.hold("enable"),
        world.faults.gate(action="CompleteLifecycleAction"),
    ]
    node = world.group("control", image=microk8s, record_hooks=True).launch()

    interrupt_at(gates, node, interrupt)

    in_service(node)
    assert leader(world) is node
    written = [call.params["Item"] for call in world.calls(action="PutItem")]
    assert len({item["generation"]["S"] for item in written if "generation" in item}) == 1
    assert events(node) == ["pre-join", "post-found"]
    assert set(microk8s.cluster.addons) == {"dns", "rbac"}


@pytest.mark.parametrize(
    ("role", "interrupt"),
    [
        ("control-plane", kill),
        ("worker", reboot),
        pytest.param("control-plane", reboot, marks=pytest.mark.slow),
        pytest.param("worker", kill, marks=pytest.mark.slow),
    ],
)
def test_a_joiner_interrupted_at_each_step_joins_once(world, microk8s, role, interrupt):
    (first,) = control_plane(world, microk8s).instances
    group = world.group("joiners", image=microk8s, settings={"cluster.role": role}, record_hooks=True)
    node = group.launch(start_agent=False)
    gates = [
        world.faults.gate(after=True, instance=node, action="SendMessage"),
        world.faults.gate(after=True, instance=node, action="CreateTags"),
        *(microk8s.hold("join", stage) for stage in ("before", "after")),
    ]
    if role == "control-plane":
        if interrupt is kill:  # After a reboot, dqlite has its failure domain and needs no restart.
            miss_failure_domain(microk8s, node)
            gates += [microk8s.hold("restart", "after") for _ in ("cluster agent", "dqlite")]
        gates.append(world.faults.gate(instance=node, action="PutItem"))
    gates.append(world.faults.gate(instance=node, action="CompleteLifecycleAction"))
    node.start_agent()

    interrupt_at(gates, node, interrupt)

    in_service(node)
    node.wait_phase("ready")
    assert len([command for command in microk8s.joins() if "Contacting cluster" in command.output]) == 1
    assert events(node) == ["pre-join", "post-join"]
    assert microk8s.cluster.kube.ready_nodes() == {first.hostname, node.hostname}
    assert roster(world) == {each.id: "member" for each in ([first] if role == "worker" else [first, node])}


def test_a_join_cut_short_by_a_reboot_is_brought_to_an_end(world, microk8s):
    group = control_plane(world, microk8s)
    gate = microk8s.hold("join", "midway")
    node = group.launch()

    interrupt_at([gate], node, reboot)

    in_service(node)
    assert node.hostname in microk8s.cluster.kube.ready_nodes()
    assert not microk8s.host(node.machine).snap.locked("join-in-progress")


def test_after_a_reboot_only_this_boots_ready_counts(world, microk8s):
    control_plane(world, microk8s)
    (node,) = workers(world, microk8s, record_hooks=True).instances
    kubelet = microk8s.host(node.machine).kubelet
    connected, kubelet.connected = kubelet.connected, lambda: False

    node.reboot()

    node.wait_status("waiting_for", "in this boot")
    assert node.status()["phase"] == "starting"
    kubelet.connected = connected
    node.wait_phase("ready")
    assert (len(microk8s.joins()), events(node)) == (1, ["pre-join", "post-join"])


def test_a_restart_does_not_put_off_join_timeout(world):
    programs = {"pre-join/10-wait": "sleep 600"}
    node = world.group("web", programs=programs).launch()
    node.wait_phase("joining")
    deadline = datetime.fromisoformat(node.status()["deadline"])
    node.wait_polls(3)

    node.reboot()

    node.wait_phase("joining")
    assert abs(datetime.fromisoformat(node.status()["deadline"]) - deadline).total_seconds() <= 1


def test_a_member_with_a_new_root_volume_has_itself_replaced(world, microk8s):
    group = control_plane(world, microk8s, 2)
    group.suspend_replacement()
    first, second = group.instances

    second.replace_root_volume()

    second.wait(lambda: second.state == "terminated", "its termination")
    assert "lists this instance with another disk" in second.log()
    assert len(microk8s.joins()) == 1
    until(lambda: list(roster(world)) == [first.id], "its entry to go")
    assert list(microk8s.cluster.members()) == [first.address]


def test_a_cloned_disk_starts_afresh(world):
    group = world.group("web", record_hooks=True)
    (original,) = in_service(*group.scale(1))

    def copy_state(clone):
        shutil.copytree(original.root / "var/lib/muster", clone.root / "var/lib/muster")

    (clone,) = in_service(world.group("other", record_hooks=True, prepare=copy_state).launch())

    assert f"The state file belongs to instance {original.id}" in clone.log()
    assert (clone.status()["group"], events(clone)) == ("other", ["pre-join", "post-join"])


def test_a_clone_of_a_members_disk_is_refused(world, microk8s):
    group = control_plane(world, microk8s, 2, settings={"lifecycle.on_failure": "hold"})
    original = group.instances[1]
    clone = group.launch(start_agent=False)
    clone.write(STATE, (original.root / STATE).read_text())
    microk8s.host(clone.machine).wait_installed()
    for name in ("cluster.yaml", "info.yaml"):
        shutil.copy(microk8s.host(original.machine).snap.backend / name, microk8s.host(clone.machine).snap.backend)

    clone.start_agent()

    clone.wait_status("last_error", "Launch the node from an image that was never in a cluster")
    assert (microk8s.joins(clone.machine), clone.id in roster(world)) == ([], False)


def test_a_clone_of_a_workers_disk_is_refused(world, microk8s):
    control_plane(world, microk8s)
    group = workers(world, microk8s, settings={"lifecycle.on_failure": "hold"})
    (original,) = group.instances
    clone = group.launch(start_agent=False)
    for path in (STATE, "var/snap/microk8s/current/var/lock/clustered.lock"):
        clone.write(path, (original.root / path).read_text())

    clone.start_agent()

    clone.wait_status("last_error", "Launch the node from an image that was never in a cluster")


@pytest.mark.parametrize("damage", ["", '{"format": 1, "inst', "\0" * 100_000], ids=["empty", "cut short", "zeroed"])
def test_a_damaged_state_file_is_set_aside(world, damage):
    (node,) = in_service(*world.group("web").scale(1))
    node.stop_agent()
    node.write(STATE, damage)

    node.reboot()

    node.wait_phase("ready")
    assert "state.json is damaged" in node.log()
    assert (node.root / f"{STATE}.damaged").read_text() == damage


def test_damage_is_not_forgotten_by_a_restart_before_imds_has_answered(world):
    (node,) = in_service(*world.group("web").scale(1))
    node.stop_agent()
    node.write(STATE, "torn")
    with node.imds.faults.status(500):
        node.start_agent()
        node.wait_status("waiting_for", "the instance metadata service")
        node.kill_agent()

    node.start_agent()

    node.wait(lambda: '"was_damaged":true' in (node.root / STATE).read_text(), "the damage to be on record")
    assert (node.root / f"{STATE}.damaged").read_text() == "torn"


def test_a_damaged_state_file_costs_neither_a_second_join_nor_the_only_data(world, microk8s):
    (first,) = control_plane(world, microk8s).instances
    (worker,) = workers(world, microk8s).instances

    for each in (worker, first):
        each.stop_agent()
        each.write(STATE, "{")
        (each.root / "run/muster/status.json").unlink()
        each.start_agent()
        each.wait_phase("ready", "failed")
        assert each.status()["phase"] == "ready"

    assert leader(world) is first
    assert len(microk8s.joins()) == 1


def test_an_only_member_whose_state_file_is_deleted_takes_its_place_again(world, microk8s):
    (first,) = control_plane(world, microk8s).instances
    generation = json.loads((first.root / STATE).read_text())["generation"]
    first.stop_agent()
    (first.root / STATE).unlink()
    (first.root / "run/muster/status.json").unlink()

    first.start_agent()

    first.wait_phase("ready", "failed")
    assert first.status()["phase"] == "ready"
    assert json.loads((first.root / STATE).read_text())["generation"] == generation


@pytest.mark.parametrize("moment", ["draining", pytest.param("stopped", marks=pytest.mark.slow)])
def test_a_state_file_torn_in_a_departure_costs_neither_the_hook_nor_the_quorum(world, microk8s, moment):
    group = control_plane(world, microk8s, 2)
    node, other = group.instances  # the only voter, and a spare
    gate = Pause(node, "pre-drain") if moment == "draining" else microk8s.hold("stop", "after")
    group.terminate(node, decrement=True)
    gate.wait()

    node.kill_agent()
    whole = (node.root / STATE).read_text()
    node.write(STATE, whole[: len(whole) // 2])
    node.write(f"{STATE}.muster-new", whole[:10])
    gate.release()
    node.start_agent()

    hook = node.wait_hook("muster-terminate")
    assert (hook.outcome, hook.by) == ("CONTINUE", node.id)
    until(lambda: list(roster(world)) == [other.id], "its entry to go")
    assert (list(microk8s.cluster.members()), microk8s.cluster.quorum_losses) == ([other.address], [])


@pytest.mark.slow
def test_a_last_member_with_a_torn_state_file_still_waits_for_its_relief(world, microk8s):
    group = control_plane(world, microk8s)
    (node,) = group.instances
    microk8s.cluster.put("key", "kept")
    node.kill_agent()
    node.write(STATE, "{")
    group.terminate(node)

    node.start_agent()

    wait_continue(node, 180)
    in_service(*group.instances)
    assert microk8s.cluster.get("key") == "kept"


def test_a_state_file_torn_in_a_drain_costs_no_pod_its_eviction(world, microk8s):
    group, node, kube = worker(world, microk8s)
    guarded_pod(kube, node)
    group.scale(0)
    wait_waiting(node, "guarded")

    node.kill_agent()
    node.write(STATE, (node.root / STATE).read_text()[:-1])
    (node.root / "run/muster/status.json").unlink()
    node.start_agent()

    node.wait(lambda: node.status().get("blocked_pods") or not is_held(node), "the drain to go on")
    assert is_held(node)
    drop_budget(kube)
    wait_continue(node)
    assert [each.pod for each in kube.removals()] == ["guarded"]


def test_a_state_file_of_a_later_format_is_left_alone(world):
    (node,) = in_service(*world.group("web").scale(1))
    node.stop_agent()
    later = json.dumps(json.loads((node.root / STATE).read_text()) | {"format": 2})
    node.write(STATE, later)

    done = node.muster("run")

    assert done.returncode == 1
    assert "written by a later muster" in done.stderr
    assert (node.root / STATE).read_text() == later
