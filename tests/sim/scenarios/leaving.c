/* Never the cause of lost quorum. */

#include "scenario.h"

SCENARIO(a_leaver_waits_as_a_member_until_all_answer) {
        cluster_up(3, 0);
        Machine *silent = member_with(MEMBER_VOTER, NULL), *leaver = member_with(MEMBER_VOTER, silent);

        cp->suspended = true;
        machine_partition(silent, 4 * MINUTE);
        fleet_terminate(leaver);
        THROUGHOUT(3 * MINUTE, has_entry(leaver, ENTRY_MEMBER) && !leaver->k8s.stopped);
        assert_true(daemon_says(leaver, silent->address));

        WITHIN(3 * MINUTE, hook_is(leaver, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_false(dqlite_is_member(leaver));
}

SCENARIO(a_second_leaver_waits_for_the_roles_to_settle) {
        cluster_up(3, 0);
        Store *store = cluster_store();
        Machine *first = member_with(MEMBER_VOTER, store->leader);

        cp->suspended = true;
        fleet_terminate(first);
        WITHIN(2 * MINUTE, store->n_seats == 2);
        store->adjusts_at = world.now + 30 * SEC;

        Machine *second = member_with(MEMBER_VOTER, store->leader);
        fleet_terminate(second);
        WITHIN(28 * SEC, daemon_says(second, "roles to settle"));
        WITHIN(2 * MINUTE, hook_is(second, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_true(store->n_seats == 1 && store_has_quorum(store, NULL));
}

SCENARIO(a_leaver_unmarks_itself_when_a_member_falls_silent) {
        cluster_up(3, 0);
        Machine *silent = member_with(MEMBER_VOTER, NULL), *leaver = member_with(MEMBER_VOTER, silent);

        cp->suspended = true;
        fleet_terminate(leaver);
        WITHIN(2 * MINUTE, has_entry(leaver, ENTRY_LEAVING));
        machine_partition(silent, 10 * MINUTE);
        WITHIN(10 * SEC, has_entry(leaver, ENTRY_MEMBER));
        THROUGHOUT(2 * MINUTE, !leaver->k8s.stopped);
}

SCENARIO(a_leaver_takes_the_turn_again_after_a_failed_look) {
        cluster_up(3, 0);
        Machine *leaver = member_with(MEMBER_VOTER, NULL);

        cp->suspended = true;
        fleet_terminate(leaver);
        WITHIN(2 * MINUTE, has_entry(leaver, ENTRY_LEAVING));
        world.weather.failing[ACTION_MEMBERS] = true;
        next_call(leaver, ACTION_ROSTER_WRITE)->fate = CALL_LOSES_REPLY;
        WITHIN(10 * SEC, has_entry(leaver, ENTRY_MEMBER));
        world.weather.failing[ACTION_MEMBERS] = false;
        WITHIN(MINUTE, leaver->k8s.stopped);
        assert_true(has_entry(leaver, ENTRY_LEAVING));
}

SCENARIO(all_three_are_replaced_at_once_and_the_quorum_holds) {
        cluster_up(3, 0);
        Store *store = cluster_store();

        FOREACH_LIVING(m)
                fleet_terminate(m);
        converge();
        assert_ptr_equal(cluster_store(), store);
        assert_int_equal(world.n_machines, 6);
}

SCENARIO(the_last_member_holds_on_until_it_is_relieved) {
        cluster_up(1, 0);
        Machine *last = founder();
        Store *store = cluster_store();

        cp->suspended = true;
        fleet_terminate(last);
        pass(10 * SEC);
        THROUGHOUT(20 * MINUTE, hook_is(last, HOOK_TERMINATE, HOOK_OPEN) && daemon_status(last).leader &&
                                        pods_running(last) == PODS_PER_NODE);
        assert_true(daemon_says(last, "a replacement to join"));

        cp->suspended = false;
        converge();
        assert_ptr_equal(cluster_store(), store);
        assert_true(hook_is(last, HOOK_TERMINATE, HOOK_CONTINUED));
}

SCENARIO(a_failed_handover_between_two_members_is_tried_again) {
        cluster_up(2, 0);
        Machine *voter = member_with(MEMBER_VOTER, NULL);
        Store *store = cluster_store();

        cp->suspended = true;
        world.weather.failed_handovers = 1000;
        fleet_terminate(voter);
        WITHIN(2 * MINUTE, voter->k8s.stopped);
        assert_false(store_has_quorum(store, NULL));

        world.weather.failed_handovers = 0;
        WITHIN(MINUTE, store_has_quorum(store, NULL));
        assert_true(hook_is(voter, HOOK_TERMINATE, HOOK_OPEN));
        WITHIN(2 * MINUTE, hook_is(voter, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_true(store->n_seats == 1 && store_has_quorum(store, NULL));
}

SCENARIO(spot_takes_a_voter_while_table_and_queue_are_down) {
        cluster_up(3, 0);
        Machine *voter = cluster_leader();
        Store *store = cluster_store();

        world.weather.outage_until[SERVICE_TABLE] = world.weather.outage_until[SERVICE_QUEUE] = world.now + 5 * MINUTE;
        imds_announce_spot(voter, SPOT_TERMINATE);
        WITHIN(115 * SEC, !dqlite_is_member(voter));
        assert_int_equal(pods_running(voter), 0);
        THROUGHOUT(2 * MINUTE, store_has_quorum(store, NULL));
        converge();
}

SCENARIO(the_dead_are_removed_while_another_has_the_turn) {
        cluster_up(3, 0);
        Machine *joiner = launch(cp), *dead = member_with(MEMBER_VOTER, NULL);

        WITHIN(2 * MINUTE, has_entry(joiner, ENTRY_JOINING));
        daemon_pause(joiner, 4 * MINUTE);
        machine_terminate(dead, false);
        WITHIN(3 * MINUTE, !dqlite_is_member(dead) && has_no_entry(dead));
        assert_true(has_entry(joiner, ENTRY_JOINING));
        converge();
}

SCENARIO(an_instance_that_ec2_does_not_know_is_dead_after_15_minutes) {
        world.ec2_memory = 0;
        cluster_up(3, 0);
        Machine *joiner = launch(cp);

        WITHIN(2 * MINUTE, has_entry(joiner, ENTRY_JOINING));
        cp->suspended = true;
        machine_terminate(joiner, false);
        THROUGHOUT(15 * MINUTE - 2 * SEC, has_entry(joiner, ENTRY_JOINING));
        WITHIN(2 * MINUTE, has_no_entry(joiner));
}

SCENARIO(a_dead_members_address_is_reused) {
        world.reuses_addresses = true;
        cluster_up(3, 0);
        Machine *dead = member_with(MEMBER_VOTER, NULL);

        cp->suspended = true;
        world.weather.failing[ACTION_MEMBER_REMOVE] = true;
        machine_terminate(dead, false);
        pass(MINUTE);
        cp->suspended = false;
        WITHIN(MINUTE, world.hosts[dead->host]);
        Machine *heir = world.hosts[dead->host];
        THROUGHOUT(3 * MINUTE, heir->k8s.n_joins == 0);

        world.weather.failing[ACTION_MEMBER_REMOVE] = false;
        converge();
        assert_true(dqlite_is_member(heir));
}

SCENARIO(a_rebooted_survivor_names_the_lost_quorum) {
        cluster_up(3, 0);
        Machine *survivor = cluster_leader();

        cp->suspended = true;
        FOREACH_LIVING(m)
                if (m != survivor)
                        machine_terminate(m, false);
        machine_reboot(survivor, false);
        pass(2 * MINUTE);
        THROUGHOUT(5 * MINUTE, daemon_says(survivor, "docs/recovery.md"));
        assert_true(survivor->is_protected);
}

SCENARIO(a_failed_member_that_is_left_alone_removes_the_dead) {
        cluster_up(1, 0);
        Machine *first = founder(), *joiner = launch(cp);
        Store *store = cluster_store();

        joiner->k8s.never_ready = true;
        WITHIN(5 * MINUTE, daemon_saved(joiner)->microk8s.settled);
        pass(MINUTE);
        machine_terminate(first, true);
        WITHIN(20 * MINUTE, !dqlite_is_member(first));
        converge();
        assert_ptr_equal(cluster_store(), store);
}

SCENARIO(a_joiner_that_is_handed_the_only_vote_as_it_backs_out_starts_again) {
        cluster_up(1, 0);
        Machine *first = founder(), *joiner = joiner_that_knocks();
        Store *store = cluster_store();

        cp->suspended = true;
        fleet_terminate(joiner);
        Call *stop = next_call(joiner, ACTION_STOP);
        timer_set(&stop->timer, world.now + MINUTE);
        joiner->k8s.knocks_at = world.now;
        WITHIN(30 * SEC, dqlite_is_member(joiner) && dqlite_is_up(joiner));
        machine_reboot(first, true);
        world.weather.failed_handovers = 1000;
        WITHIN(MINUTE, joiner->k8s.stopped);
        assert_false(store_has_quorum(store, NULL));

        world.weather.failed_handovers = 0;
        WITHIN(5 * MINUTE, hook_is(joiner, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_true(store->n_seats == 1 && store_has_quorum(store, NULL));
}

SCENARIO(a_voter_that_spot_will_stop_leaves_though_imds_falls_silent) {
        cluster_up(3, 0);
        Machine *voter = member_with(MEMBER_VOTER, NULL);

        cp->suspended = true;
        world.weather.failing[ACTION_ROSTER_WRITE] = true;
        imds_announce_spot(voter, SPOT_STOP);
        pass(70 * SEC);
        world.weather.failing[ACTION_IMDS_SPOT] = true;
        WITHIN(48 * SEC, !dqlite_is_member(voter));
}

SCENARIO(a_leader_on_which_microk8s_leave_is_run_admits_nobody_and_is_replaced) {
        cluster_up(3, 0);
        pass(2 * MINUTE);
        Machine *leader = cluster_leader();
        Store *store = cluster_store();

        microk8s_leave_by_hand(leader);
        launch(cp);
        WITHIN(10 * MINUTE, hook_is(leader, HOOK_TERMINATE, HOOK_CONTINUED));
        converge();
        assert_ptr_equal(cluster_store(), store);
        assert_int_equal(store->n_seats, 4);
}

SCENARIO(a_joiner_that_knows_only_a_standby_finds_the_quorum_and_leaves) {
        cluster_up(4, 0);
        Machine *standby = member_with(MEMBER_STANDBY, NULL);

        FOREACH_LIVING(m)
                if (m != standby)
                        daemon_kill(m, 2 * MINUTE);
        WITHIN(MINUTE, cluster_leader() == standby);
        world.weather.bad_joins = 1000;
        world.weather.join_fate = JOIN_CRASH_LOOPS;
        Machine *joiner = launch(cp);
        WITHIN(3 * MINUTE, joiner->k8s.state == LOCAL_CLUSTERED);

        cp->suspended = true;
        fleet_terminate(joiner);
        WITHIN(3 * MINUTE, hook_is(joiner, HOOK_TERMINATE, HOOK_CONTINUED));
}
