/* Work that must finish, what cannot end, and start-up taints. */

#include <errno.h>

#include "scenario.h"

static Machine *worker_with_build(usec_t takes) {
        cluster_up(1, 1);
        Machine *worker = any_of(work);

        build_start(worker, takes);
        return worker;
}

static bool is_undisturbed(const Machine *m) {
        return m->k8s.build.ends_at != 0 && m->k8s.build.evicted_at == 0;
}

static bool is_released(const Machine *m) {
        return hook_is(m, HOOK_TERMINATE, HOOK_CONTINUED);
}

static void build_has_its_grace(const Machine *m, usec_t within) {
        WITHIN(within, m->k8s.build.ends_at == 0);
        assert_int_equal(m->k8s.build.grace, 30 * SEC);
        assert_false(is_released(m));
}

SCENARIO(a_build_outlasts_the_drains_timeout_and_finishes) {
        Machine *worker = worker_with_build(50 * MINUTE);

        fleet_scale(work, 0);
        WITHIN(MINUTE, pods_running(worker) == 0);
        THROUGHOUT(48 * MINUTE, is_undisturbed(worker) && hook_is(worker, HOOK_TERMINATE, HOOK_OPEN));
        WITHIN(3 * MINUTE, is_released(worker));
        assert_int_equal(world.n_built, 1);
        assert_false(logged(worker, "incomplete"));
}

SCENARIO(neither_a_restart_nor_a_graver_cause_prolongs_the_wait) {
        Machine *worker = worker_with_build(5 * HOUR);

        assert_true(daemon_obey(worker, VERB_DRAIN));
        THROUGHOUT(20 * MINUTE, is_undisturbed(worker));
        assert_false(logged(worker, "The drain has taken over"));
        fleet_scale(work, 0);
        THROUGHOUT(20 * MINUTE, is_undisturbed(worker));
        daemon_kill(worker, SEC);
        THROUGHOUT(20 * MINUTE - SEC, is_undisturbed(worker));
        build_has_its_grace(worker, 40 * SEC);
        WITHIN(10 * SEC, is_released(worker));
}

SCENARIO(a_build_gives_a_blocked_pod_no_more_time) {
        Machine *worker = worker_with_build(30 * MINUTE);

        world.budget_frozen = true;
        fleet_scale(work, 0);
        THROUGHOUT(9 * MINUTE, pods_running(worker) == PODS_PER_NODE);
        WITHIN(70 * SEC, pods_running(worker) == 0);
        assert_true(is_undisturbed(worker));
}

SCENARIO(spot_evicts_a_build_in_time_for_its_grace) {
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        pass(20 * MINUTE);
        imds_announce_spot(worker, SPOT_TERMINATE);
        THROUGHOUT(70 * SEC, is_undisturbed(worker));
        build_has_its_grace(worker, 45 * SEC);
}

SCENARIO(maintenance_evicts_a_build_in_time_for_its_grace) {
        Machine *worker = worker_with_build(5 * HOUR);

        imds_schedule_maintenance(worker, world.now + 15 * MINUTE);
        THROUGHOUT(13 * MINUTE, is_undisturbed(worker));
        build_has_its_grace(worker, 110 * SEC);
}

SCENARIO(a_teardown_evicts_a_build_at_once) {
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        pass(20 * MINUTE);
        work->deleting = true;
        WITHIN(15 * SEC, logged(worker, "is being deleted"));
        WITHIN(SEC, !is_undisturbed(worker));
        WITHIN(20 * SEC, is_released(worker));
}

SCENARIO(the_hooks_cap_evicts_a_build_in_time_for_its_grace) {
        work->hooks.terminate = 30 * SEC;
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        THROUGHOUT(47 * MINUTE, is_undisturbed(worker));
        build_has_its_grace(worker, 2 * MINUTE);
        WITHIN(MINUTE, is_released(worker));
}

SCENARIO(without_a_terminate_hook_a_build_is_evicted_at_once) {
        work->hooks.terminate = 0;
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        WITHIN(MINUTE, is_cordoned(worker));
        WITHIN(2 * SEC, !is_undisturbed(worker));
}

SCENARIO(a_reboot_waits_for_a_build) {
        Machine *worker = worker_with_build(40 * MINUTE);

        assert_true(daemon_obey(worker, VERB_REBOOT));
        WITHIN(3 * MINUTE, is_cordoned(worker));
        THROUGHOUT(35 * MINUTE, is_undisturbed(worker) && is_cordoned(worker));
        WITHIN(10 * MINUTE, logged(worker, "Rebooting this node"));
        assert_int_equal(world.n_built, 1);
}

SCENARIO(a_node_that_stays_not_ready_awaits_no_build) {
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        pass(MINUTE);
        worker->k8s.never_ready = true;
        THROUGHOUT(5 * MINUTE, is_undisturbed(worker));
        WITHIN(2 * MINUTE, is_released(worker));
}

/* A control plane that falters first marks the Node, and kubelet takes a moment to mend that afterwards. */
SCENARIO(an_outage_of_the_api_does_not_count_as_time_not_ready) {
        Machine *worker = worker_with_build(5 * HOUR);

        fleet_scale(work, 0);
        pass(MINUTE);
        worker->k8s.never_ready = true;
        pass(MINUTE);
        worker->k8s.api_error = -ECONNREFUSED;
        pass(10 * MINUTE);
        worker->k8s.api_error = 0;
        THROUGHOUT(2 * MINUTE, is_undisturbed(worker));
        worker->k8s.never_ready = false;
        THROUGHOUT(20 * MINUTE, is_undisturbed(worker));
}

SCENARIO(a_failed_node_drains_before_it_answers_the_terminate_hook) {
        Machine *worker = launch(work);

        WITHIN(20 * MINUTE, daemon_says(worker, "the post-drain programs"));
        world.last_call[ACTION_PROGRAMS]->takes = 10 * SEC;
        WITHIN(MINUTE, is_released(worker));
        assert_int_equal(daemon_saved(worker)->depart.drain, DRAIN_DONE);
}

SCENARIO(the_launch_hook_waits_for_the_startup_taints_once) {
        cluster_up(1, 0);
        work->settings.has_startup_taints = world.has_startup_taint = true;
        Machine *worker = launch(work);

        WITHIN(5 * MINUTE, daemon_says(worker, "cni=pending"));
        daemon_kill(worker, SEC);
        THROUGHOUT(5 * MINUTE, hook_is(worker, HOOK_LAUNCH, HOOK_OPEN));
        world.has_startup_taint = false;
        WITHIN(10 * SEC, hook_is(worker, HOOK_LAUNCH, HOOK_CONTINUED));

        world.has_startup_taint = true; /* as its owner may, while its agent is down */
        daemon_kill(worker, SEC);
        pass(20 * MINUTE);
        assert_true(is_in_phase(worker, PHASE_READY));
}

SCENARIO(a_founder_whose_taint_stays_admits_workers_and_is_kept_for_another_try) {
        cp->settings.has_startup_taints = world.has_startup_taint = true;
        Machine *first = launch(cp), *worker = launch(work);

        WITHIN(10 * MINUTE, hook_is(worker, HOOK_LAUNCH, HOOK_CONTINUED));
        assert_true(hook_is(first, HOOK_LAUNCH, HOOK_OPEN));
        WITHIN(17 * MINUTE, is_in_phase(first, PHASE_FAILED));
        assert_true(logged(first, "Was waiting for the start-up taints to be lifted: cni=pending"));

        THROUGHOUT(10 * MINUTE, hook_is(first, HOOK_LAUNCH, HOOK_OPEN));
        world.has_startup_taint = false;
        assert_true(daemon_obey(first, VERB_RETRY));
        WITHIN(MINUTE, hook_is(first, HOOK_LAUNCH, HOOK_CONTINUED));
        converge();
}
