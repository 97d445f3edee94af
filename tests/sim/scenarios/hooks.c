/* Every hook gets an answer, also at AWS's overall cap; and warm pools. */

#include "scenario.h"

#define TIMEOUT (30 * SEC)
#define CAP (100 * TIMEOUT)

/* The hook is kept alive nearly to the cap, and then answered. */
static void hook_is_held_to_its_cap(const Machine *m, HookKind kind, HookEnd end) {
        WITHIN(MINUTE, hook_is(m, kind, HOOK_OPEN));
        THROUGHOUT(CAP - 6 * TIMEOUT, hook_is(m, kind, HOOK_OPEN));
        WITHIN(6 * TIMEOUT, hook_is(m, kind, end));
}

SCENARIO(a_join_is_abandoned_at_its_timeout) {
        Machine *worker = launch(work);

        THROUGHOUT(15 * MINUTE, worker->going_since == 0);
        WITHIN(MINUTE, hook_is(worker, HOOK_LAUNCH, HOOK_ABANDONED));
        assert_true(daemon_says(worker, "a leader of cluster shop"));
}

SCENARIO(a_launch_hook_is_answered_at_its_cap) {
        work->hooks.launch = TIMEOUT;
        work->settings.join_timeout = 2 * HOUR;
        hook_is_held_to_its_cap(launch(work), HOOK_LAUNCH, HOOK_ABANDONED);
}

SCENARIO(a_failed_node_is_held_to_the_cap_and_no_longer) {
        work->hooks.launch = TIMEOUT;
        work->settings.on_failure = ON_FAILURE_HOLD;
        Machine *worker = launch(work);

        hook_is_held_to_its_cap(worker, HOOK_LAUNCH, HOOK_ABANDONED);
        assert_true(daemon_says(worker, "join_timeout"));
}

SCENARIO(a_drain_ends_at_the_terminate_hooks_cap) {
        work->hooks.terminate = TIMEOUT;
        work->settings.drain_timeout = 2 * HOUR;
        cluster_up(1, 1);
        Machine *worker = any_of(work);

        world.budget_frozen = true;
        fleet_scale(work, 0);
        hook_is_held_to_its_cap(worker, HOOK_TERMINATE, HOOK_CONTINUED);
        assert_int_equal(world.n_deleted, PODS_PER_NODE);
}

SCENARIO(the_cap_is_counted_across_restarts_and_a_reboot) {
        cp->hooks.terminate = 2 * TIMEOUT;
        cluster_up(1, 0);
        Machine *last = founder();

        cp->suspended = true;
        fleet_terminate(last);
        pass(CAP / 2);
        daemon_kill(last, SEC);
        pass(CAP / 2);
        machine_reboot(last, true);
        WITHIN(CAP, hook_is(last, HOOK_TERMINATE, HOOK_CONTINUED));
}

SCENARIO(the_last_member_answers_at_the_cap) {
        cp->hooks.terminate = TIMEOUT;
        cluster_up(1, 0);
        Machine *last = founder();

        cp->suspended = true;
        fleet_terminate(last);
        hook_is_held_to_its_cap(last, HOOK_TERMINATE, HOOK_CONTINUED);
}

SCENARIO(the_leader_answers_the_hook_of_the_dead) {
        cluster_up(1, 1);
        Machine *worker = any_of(work);

        world.weather.lost_letters = 1000;
        machine_terminate(worker, false);
        WITHIN(4 * MINUTE, hook_is(worker, HOOK_TERMINATE, HOOK_CONTINUED));
}

SCENARIO(a_hibernated_instance_joins_after_its_clock_has_jumped) {
        cluster_up(1, 0);
        work->warm_size = 1;
        work->hibernates = true;
        WITHIN(MINUTE, any_of(work));
        Machine *sleeper = any_of(work);

        WITHIN(2 * MINUTE, sleeper->power == POWER_HIBERNATED);
        assert_true(hook_is(sleeper, HOOK_LAUNCH, HOOK_CONTINUED));
        pass(9 * HOUR); /* beyond both join_timeout and the hook's cap */
        assert_int_equal(sleeper->k8s.n_joins, 0);

        fleet_scale(work, 1);
        WITHIN(3 * MINUTE, sleeper->lifecycle.value == LIFECYCLE_IN_SERVICE);
        assert_true(is_in_phase(sleeper, PHASE_READY));
}

static void reused_instance_is_replaced(Fleet *fleet, bool hibernates) {
        fleet->reuses = true;
        fleet->hibernates = hibernates;
        cluster_up(2, 1);
        Machine *sleeper = NULL;

        fleet_scale(fleet, fleet->desired - 1);
        pass(3 * MINUTE);
        FOREACH_LIVING(m)
                if (m->lifecycle.value == LIFECYCLE_WARM)
                        sleeper = m;
        if (!sleeper) {
                fail_msg("no instance is in the warm pool");
                return;
        }
        assert_true(hook_is(sleeper, HOOK_TERMINATE, HOOK_CONTINUED) && !dqlite_is_member(sleeper));

        unsigned joins = sleeper->k8s.n_joins;
        fleet_scale(fleet, fleet->desired + 1);
        WITHIN(2 * MINUTE, hook_is(sleeper, HOOK_LAUNCH, HOOK_ABANDONED));
        assert_true(daemon_says(sleeper, "has left its MicroK8s cluster"));
        converge();
        assert_int_equal(sleeper->k8s.n_joins, joins);
}

SCENARIO(a_reused_member_that_has_left_is_replaced) {
        reused_instance_is_replaced(cp, false);
}

SCENARIO(a_reused_worker_that_has_left_is_replaced) {
        reused_instance_is_replaced(work, true);
}

SCENARIO(a_leaver_that_spot_overtakes_still_answers_its_hook) {
        cluster_up(3, 0);
        Machine *leaver = member_with(MEMBER_VOTER, NULL);

        cp->suspended = true;
        world.weather.failing[ACTION_MEMBER_REMOVE] = true;
        fleet_terminate(leaver);
        imds_announce_spot(leaver, SPOT_TERMINATE);
        WITHIN(2 * MINUTE, hook_is(leaver, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_int_equal(leaver->power, POWER_ON);
}
