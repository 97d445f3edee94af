/* A member that runs out of time may do without the turn, but never takes the quorum with it. */

#include <string.h>

#include "scenario.h"

/* The pods stay, so that the node begins to leave only when it must. */
static void spot_takes_late(Machine *m) {
        cp->suspended = true;
        world.budget_frozen = true;
        imds_announce_spot(m, SPOT_TERMINATE);
}

SCENARIO(a_voter_that_the_others_need_serves_until_spot_takes_it) {
        cluster_up(3, 0);
        Machine *silent = member_with(MEMBER_VOTER, NULL), *doomed = member_with(MEMBER_VOTER, silent);

        machine_partition(silent, 10 * MINUTE);
        spot_takes_late(doomed);
        THROUGHOUT(118 * SEC, !doomed->k8s.stopped);
}

SCENARIO_WITH_SEEDS(two_voters_that_spot_takes_together_leave_the_third_its_quorum, 24) {
        cluster_up(3, 0);
        Machine *first = member_with(MEMBER_VOTER, NULL), *second = member_with(MEMBER_VOTER, first);
        const Store *store = cluster_store();

        pass(draw_span(0, 30 * SEC)); /* dqlite adjusts its roles twice a minute */
        spot_takes_late(first);
        spot_takes_late(second);
        THROUGHOUT(3 * MINUTE, store_has_quorum(store, NULL));
        assert_int_equal(store->n_seats, 1);
}

SCENARIO(a_voter_without_time_for_the_turn_counts_its_holder_as_gone) {
        cluster_up(3, 0);
        Machine *holder = member_with(MEMBER_VOTER, NULL), *doomed = member_with(MEMBER_VOTER, holder);

        cp->suspended = true;
        fleet_terminate(holder);
        Call *stop = next_call(holder, ACTION_STOP);
        timer_set(&stop->timer, world.now + 2 * MINUTE);
        spot_takes_late(doomed);
        THROUGHOUT(118 * SEC, !doomed->k8s.stopped);
}

SCENARIO(a_voter_without_time_for_the_turn_leaves_if_the_quorum_needs_neither) {
        cluster_up(3, 0);
        Machine *doomed = member_with(MEMBER_VOTER, NULL), *joiner = launch(cp);

        WITHIN(2 * MINUTE, has_entry(joiner, ENTRY_JOINING));
        daemon_pause(joiner, 4 * MINUTE);
        spot_takes_late(doomed);
        WITHIN(115 * SEC, !dqlite_is_member(doomed));
        assert_true(has_entry(joiner, ENTRY_JOINING) && logged(doomed, "The deadline is near"));
}

SCENARIO(a_leaver_that_comes_back_before_its_stop_looks_again) {
        cluster_up(3, 0);
        Machine *silent = member_with(MEMBER_VOTER, NULL), *leaver = member_with(MEMBER_VOTER, silent);

        cp->suspended = true;
        fleet_terminate(leaver);
        next_call(leaver, ACTION_STOP);
        daemon_pause(leaver, SEC); /* so that the command is never run */
        daemon_kill(leaver, 15 * SEC);
        machine_partition(silent, 3 * MINUTE);
        THROUGHOUT(3 * MINUTE, !leaver->k8s.stopped);
        WITHIN(2 * MINUTE, hook_is(leaver, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_false(dqlite_is_member(leaver));
}

SCENARIO(two_members_in_joules_mode_that_hooks_hold_leave_one_after_the_other) {
        fleet_use(cp, CLUSTER_MICROK8S, COORDINATION_JOULE);
        cp->has_only_joules_rights = false;
        cp->hooks = (HookTimeouts){ MINUTE, MINUTE };
        cluster_up(3, 0);
        Machine *first = member_with(MEMBER_VOTER, NULL), *second = member_with(MEMBER_VOTER, first);
        const Store *store = cluster_store();

        cp->suspended = true;
        FOREACH_LIVING(m)
                memset(m->k8s.pods_end, 0, sizeof m->k8s.pods_end);
        fleet_terminate(first);
        fleet_terminate(second);
        THROUGHOUT(10 * MINUTE, store_has_quorum(store, NULL));
        assert_int_equal(store->n_seats, 1);
}

SCENARIO(a_spot_notice_that_arrives_late_moves_no_deadline) {
        cluster_up(1, 0);
        Machine *last = founder();

        cp->suspended = true;
        Call *poll = next_call(last, ACTION_IMDS_SPOT);
        poll->takes = 50 * SEC;
        imds_announce_spot(last, SPOT_TERMINATE);
        fleet_terminate(last);
        WITHIN(2 * MINUTE, hook_is(last, HOOK_TERMINATE, HOOK_CONTINUED));
}
