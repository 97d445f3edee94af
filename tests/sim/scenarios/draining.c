/* Notices from IMDS, and what they do to the pods. */

#include "scenario.h"

static Machine *worker_up(void) {
        cluster_up(1, 1);
        return any_of(work);
}

SCENARIO(a_budget_is_honoured_until_the_last_stretch) {
        Machine *worker = worker_up();

        world.budget_frozen = true;
        fleet_scale(work, 0);
        THROUGHOUT(9 * MINUTE, pods_running(worker) == PODS_PER_NODE);
        assert_true(daemon_says(worker, "budget shop/web"));
        WITHIN(70 * SEC, hook_is(worker, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_int_equal(pods_running(worker), 0);
}

SCENARIO(spot_shortens_a_drain) {
        Machine *worker = worker_up();

        world.budget_frozen = true;
        world.pod_grace = 5 * MINUTE;
        fleet_scale(work, 0);
        pass(2 * MINUTE);
        imds_announce_spot(worker, SPOT_TERMINATE);
        THROUGHOUT(80 * SEC, world.n_deleted == 0);
        WITHIN(39 * SEC, hook_is(worker, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_int_equal(pods_running(worker), 0);
}

SCENARIO(a_rebalance_cordon_expires) {
        work->settings.on_rebalance = ON_REBALANCE_CORDON;
        Machine *worker = worker_up();

        imds_advise_rebalance(worker);
        WITHIN(10 * SEC, is_cordoned(worker));
        pass(10 * MINUTE);
        daemon_kill(worker, SEC);
        THROUGHOUT(20 * MINUTE - 5 * SEC, is_cordoned(worker) && pods_running(worker) == PODS_PER_NODE);
        WITHIN(10 * SEC, !is_cordoned(worker));
        THROUGHOUT(5 * MINUTE, !is_cordoned(worker));
}

static Machine *worker_drained_for_maintenance(void) {
        Machine *worker = worker_up();

        imds_schedule_maintenance(worker, world.now + 20 * MINUTE);
        THROUGHOUT(5 * MINUTE - SEC, !is_cordoned(worker));
        WITHIN(MINUTE, is_in_phase(worker, PHASE_DRAINED));
        assert_int_equal(pods_running(worker), 0);
        return worker;
}

SCENARIO(maintenance_honours_a_budget_until_just_before_the_event) {
        Machine *worker = worker_up();

        world.budget_frozen = true;
        imds_schedule_maintenance(worker, world.now + 15 * MINUTE);
        THROUGHOUT(13 * MINUTE, pods_running(worker) == PODS_PER_NODE);
        WITHIN(115 * SEC, pods_running(worker) == 0);
}

SCENARIO(cancelled_maintenance_is_undone) {
        Machine *worker = worker_drained_for_maintenance();

        imds_schedule_maintenance(worker, 0);
        WITHIN(10 * SEC, !is_cordoned(worker) && is_in_phase(worker, PHASE_READY));
}

SCENARIO(maintenance_is_undone_after_its_reboot) {
        Machine *worker = worker_drained_for_maintenance();

        THROUGHOUT(worker->maintenance_at - world.now, is_cordoned(worker));
        WITHIN(MINUTE, !is_cordoned(worker) && is_in_phase(worker, PHASE_READY));
        assert_true(worker->maintenance_at != 0); /* IMDS still lists it */
        THROUGHOUT(5 * MINUTE, !is_cordoned(worker));
}

SCENARIO(a_slow_cordon_does_not_overtake_the_uncordon) {
        Machine *worker = worker_up();

        assert_true(daemon_obey(worker, VERB_DRAIN));
        timer_set(&next_call(worker, ACTION_NODE_CORDON)->timer, world.now + 4 * SEC);
        assert_true(daemon_obey(worker, VERB_UNCORDON));
        pass(MINUTE);
        assert_false(is_cordoned(worker));
}

SCENARIO(a_drain_waits_calmly_for_the_api) {
        Machine *worker = worker_up();

        machine_partition(worker, HOUR);
        fleet_scale(work, 0);
        pass(MINUTE);
        THROUGHOUT(8 * MINUTE, hook_is(worker, HOOK_TERMINATE, HOOK_OPEN) && worker->daemon.n_steps < 300);
        WITHIN(2 * MINUTE, hook_is(worker, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_true(logged(worker, "The drain is incomplete"));
}
