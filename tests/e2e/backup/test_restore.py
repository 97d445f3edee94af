"""Every control-plane instance is terminated, and the cluster comes back from the bucket, or waits and says why."""

import pytest
from losses import (
    PATIENCE,
    STEP,
    Belongings,
    back_up,
    epochs,
    grown_back,
    interrupt_at_each,
    kube_of,
    lose,
    note,
    notes,
    pod_uids,
    reasons,
)
from scenes import control_plane, in_service, leader, workers

from rig.wait import until
from rig.world import World


def backed_up(world, microk8s, size=1, **options):
    bucket = world.bucket()
    return bucket, control_plane(
        world, microk8s, size, settings={"backup.to": bucket.url}, record_hooks=True, **options
    )


def generation(world):
    return world.table.get("roster")["generation"]


def let_backup_go_stale(world, control):
    control.options["settings"] |= {"backup.interval": "1s"}
    stale_at = world.clock.now() + 6
    until(
        lambda: int(world.table.get("lease").get("quorum_at", 0)) / 1000 > stale_at,
        "the lease to show a quorum more than four of the next node's intervals after the backup",
    )


@pytest.mark.essential
def test_all_three_are_destroyed_and_the_cluster_comes_back_with_its_objects_keys_and_workers(world, microk8s):
    bucket, control = backed_up(world, microk8s, 3)
    pool = workers(world, microk8s)
    (old,), dead, before = pool.instances, control.instances, generation(world)
    belongings, kube = Belongings(microk8s, dead[0]), microk8s.cluster.kube
    kube.add_pods("web", old.hostname, 2)
    pods, kubelite = pod_uids(kube), microk8s.host(old.machine).kubelite_run
    back_up(leader(world))
    (late,) = in_service(pool.launch())
    note(kube, "after-the-backup")

    lose(dead)

    first = grown_back(world, microk8s, control)
    for each in control.instances:
        belongings.assert_back(each)
    kube = kube_of(microk8s, first)
    assert notes(kube) == {"kept", "edited"}
    assert (generation(world), epochs(bucket)) == (before, ["founded", "restored"])
    assert len(reasons(control.instances, "restored")) == 1
    assert not [each for each in control.instances if each.hook_runs("post-found") or each.hook_runs("alarm")]
    assert microk8s.host(first.machine).cluster.calico_from == []

    until(lambda: late.state == "terminated", "the worker that the backup does not know to be replaced", PATIENCE)
    in_service(*pool.instances)
    living = {each.hostname for each in control.instances + pool.instances}
    until(lambda: set(kube.nodes()) == kube.ready_nodes() == living, "the living to be the only Nodes", PATIENCE)
    assert old in pool.instances and len(microk8s.joins(old.machine)) == 1
    assert (pod_uids(kube), microk8s.host(old.machine).kubelite_run) == (pods, kubelite)
    until(lambda: bucket.archives()[0]["revision"] >= STEP, "a backup of the restored cluster", PATIENCE)


@pytest.mark.slow
def test_a_stale_backup_waits_for_recover_while_workers_run(world, microk8s):
    bucket, control = backed_up(world, microk8s)
    (worker,), (dead,) = workers(world, microk8s).instances, control.instances
    belongings = Belongings(microk8s, dead)
    back_up(dead)
    let_backup_go_stale(world, control)

    lose([dead])

    (heir,) = control.instances
    heir.wait_status("waiting_for", "`muster recover`", PATIENCE)
    assert "not from just before the loss" in until(lambda: reasons([heir], "alarm"), "the alarm")[0]
    heir.wait_calls(2, service="s3")
    assert epochs(bucket) == ["founded"] and not microk8s.commands("stop")
    assert heir.muster("recover").returncode != 0, "without a terminal it needs --yes"

    heir.muster("recover", "--yes", check=True, timeout=PATIENCE)

    belongings.assert_back(grown_back(world, microk8s, control))
    until(lambda: worker.hostname in kube_of(microk8s, heir).ready_nodes(), "the worker to reconnect", PATIENCE)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v1.28.15", "v1.34.3"])
def test_a_damaged_newest_archive_falls_back_to_the_one_before_loudly(world, microk8s, version):
    microk8s.version = version
    bucket, control = backed_up(world, microk8s)
    (dead,) = control.instances
    belongings = Belongings(microk8s, dead)
    back_up(dead)
    note(microk8s.cluster.kube, "only-in-the-newest")
    back_up(dead)
    newest, sound, *_ = bucket.archives()
    bucket.write(newest["key"], bucket.read(newest["key"])[:-1000])

    lose([dead])

    heir = grown_back(world, microk8s, control)
    belongings.assert_back(heir)
    assert "only-in-the-newest" not in notes(kube_of(microk8s, heir))
    (alarm,) = reasons([heir], "alarm")
    assert "the one before it is tried" in alarm and newest["id"] in alarm
    assert bucket.head()["epochs"][0]["archive"] == sound["id"]


@pytest.mark.slow
def test_refound_gives_up_the_backups_and_a_total_loss_just_after_it_does_not_bring_them_back(world, microk8s):
    bucket, control = backed_up(world, microk8s)
    pool = workers(world, microk8s)
    (worker,), (dead,), before = pool.instances, control.instances, generation(world)
    pool.suspend_replacement()
    belongings = Belongings(microk8s, dead)
    back_up(dead)
    let_backup_go_stale(world, control)
    lose([dead])
    (second,) = control.instances
    second.wait_status("waiting_for", "`muster refound`", PATIENCE)
    dumping = microk8s.hold(".dump", machine=second.machine)

    second.muster("refound", check=True)

    in_service(second)
    assert generation(world) != before and notes(kube_of(microk8s, second)) == set()
    until(lambda: worker.state == "terminated", "the old worker to go", PATIENCE)
    dumping.wait()
    assert bucket.archives() == []

    lose([second])

    third = grown_back(world, microk8s, control)
    assert notes(kube_of(microk8s, third)) == set()
    assert microk8s.host(third.machine).snap.authority_pem != belongings.authority
    assert "its data is lost" in reasons([third], "alarm")[0] and not third.hook_runs("restored")
    assert "restored" not in epochs(bucket)


@pytest.mark.slow
def test_a_clone_has_the_objects_and_none_of_the_nodes_and_never_writes_to_its_source(world, microk8s):
    with World("original", world.timeline) as original:
        bucket, control = backed_up(original, microk8s)
        workers(original, microk8s)
        belongings = Belongings(microk8s, *control.instances)
        back_up(*control.instances)
        theirs = generation(original)
        assert original.shut_down() == []
        source, own = world.bucket("source"), world.bucket()
        for key in bucket.keys():  # noqa: SIM118
            source.write(key, bucket.read(key))
    versions = source.versions()

    settings = {"backup.to": own.url, "backup.restore_from": source.url}
    control = control_plane(world, microk8s, settings=settings, record_hooks=True)

    (clone,) = control.instances
    belongings.assert_back(clone)
    assert set(kube_of(microk8s, clone).nodes()) == {clone.hostname}
    assert generation(world) != theirs and epochs(own) == ["cloned"]
    assert "its source's CA" in reasons([clone], "restored")[0]

    note(kube_of(microk8s, clone), "its-own")
    back_up(clone)
    lose([clone])
    heir = grown_back(world, microk8s, control)
    belongings.assert_back(heir, 2 * STEP)
    assert "its-own" in notes(kube_of(microk8s, heir)) and epochs(own) == ["cloned", "restored"]
    asked = {call.action for call in world.calls(service="s3") if call.params["Bucket"] == source.name}
    assert (asked - {"ListObjectsV2", "HeadObject"}, source.versions()) == ({"GetObject"}, versions)


@pytest.mark.slow
@pytest.mark.parametrize("blow", ["kill -9", "reboot"])
def test_a_restore_that_is_interrupted_at_each_step_is_finished_once(world, microk8s, blow):
    bucket, control = backed_up(world, microk8s)
    (dead,) = control.instances
    belongings = Belongings(microk8s, dead)
    back_up(dead)
    control.suspend_replacement()
    lose([dead])
    heir = control.launch(start_agent=False)
    steps = [
        lambda: world.faults.gate(instance=heir, action="GetObject", when=lambda call: ".tar.gz" in call.params["Key"]),
        lambda: world.faults.gate(after=True, instance=heir, action="PutObject"),
        *(
            lambda verb=verb, stage=stage: microk8s.hold(verb, stage, heir.machine, times=1)
            for verb, stage in [("stop", "midway"), ("run", "before"), ("run", "after"), ("SELECT", "after")]
        ),
        lambda: microk8s.hold("start", "after", heir.machine, times=1, program="microk8s"),
    ]

    interrupt_at_each(steps, heir, blow, heir.start_agent)

    assert grown_back(world, microk8s, control) is heir
    belongings.assert_back(heir)
    assert epochs(bucket) == ["founded", "restored"] and not heir.hook_runs("alarm")
