/* Joule's mode: no table, no hooks, and only the rights of Joule's stack. */

#include "scenario.h"

static void joule_up(unsigned n) {
        fleet_use(cp, CLUSTER_MICROK8S, COORDINATION_JOULE);
        cluster_up(n, 0);
}

SCENARIO(a_cluster_in_joules_mode_replaces_a_dead_voter_and_moves_to_the_table) {
        joule_up(3);
        Store *store = cluster_store();

        machine_terminate(member_with(MEMBER_VOTER, NULL), false);
        converge();
        joule_move_to_table(cp);
        converge();
        assert_ptr_equal(cluster_store(), store);
        assert_int_equal(world.roster.n_entries, 3);
}

SCENARIO(members_in_joules_mode_whose_state_files_are_deleted_are_adopted) {
        joule_up(3);
        FOREACH_LIVING(m)
                daemon_lose_state(m, false);
        converge();
        FOREACH_LIVING(m)
                assert_true(daemon_saved(m)->joule.adopted);
        assert_int_equal(world.n_machines, 3);
}

SCENARIO(the_node_of_a_joiner_that_left_before_it_was_labelled_is_deleted) {
        joule_up(3);
        world.weather.failing[ACTION_NODE_LABEL] = true;
        Machine *joiner = launch(cp);

        next_call(joiner, ACTION_NODE_LABEL);
        imds_announce_spot(joiner, SPOT_TERMINATE);
        WITHIN(MINUTE, !dqlite_is_member(joiner));
        world.weather.failing[ACTION_NODE_LABEL] = false;
        converge();
}

SCENARIO(false_news_of_a_termination_does_not_stay_on_joules_queue) {
        joule_up(1);
        queue_notify(MESSAGE_TERMINATED, any_of(cp));
        WITHIN(15 * MINUTE, world.n_letters == 0);
}

SCENARIO(no_offer_is_made_while_a_dead_instance_has_a_node) {
        world.reuses_addresses = true;
        joule_up(4);
        Machine *leaver = member_with(MEMBER_STANDBY, NULL);

        cp->suspended = true;
        imds_announce_spot(leaver, SPOT_TERMINATE);
        WITHIN(2 * MINUTE, !dqlite_is_member(leaver));
        leaver->k8s.node->heard_at = world.now + 4 * MINUTE; /* Ready outlives its kubelet */
        WITHIN(4 * MINUTE, !leaver->in_group);
        cp->suspended = false;
        THROUGHOUT(2 * MINUTE, !leaver->k8s.node || world.n_machines == 4 || world.machines[4]->k8s.n_joins == 0);
        converge();
}

SCENARIO(a_member_in_joules_mode_whose_state_file_is_deleted_as_it_departs_still_leaves_dqlite) {
        joule_up(3);
        Machine *leaver = member_with(MEMBER_VOTER, NULL);

        imds_announce_spot(leaver, SPOT_TERMINATE);
        daemon_lose_state(leaver, false);
        WITHIN(100 * SEC, !dqlite_is_member(leaver));
        assert_int_equal(pods_running(leaver), 0);
}

SCENARIO(a_joiner_in_joules_mode_that_has_lost_its_state_file_calls_no_quorum_lost) {
        joule_up(1);
        cp->hooks.terminate = 5 * MINUTE;
        cp->has_only_joules_rights = false;
        world.weather.bad_joins = 1000;
        world.weather.join_fate = JOIN_CRASH_LOOPS;
        Machine *joiner = launch(cp);

        WITHIN(3 * MINUTE, joiner->k8s.crash_looping && !joiner->k8s.joining);
        daemon_lose_state(joiner, true);
        fleet_terminate(joiner);
        THROUGHOUT(2 * MINUTE, !daemon_status(joiner).quorum_lost);
}

SCENARIO(in_joules_mode_a_newcomer_is_not_taken_for_a_leaver_whose_hook_outlasts_it) {
        world.reuses_addresses = true;
        fleet_use(cp, CLUSTER_MICROK8S, COORDINATION_JOULE);
        cp->has_only_joules_rights = false;
        cp->hooks = (HookTimeouts){ 10 * MINUTE, 10 * MINUTE };
        cluster_up(3, 0);
        Machine *leaver = member_with(MEMBER_VOTER, NULL);
        Node *const *nodes = &cluster_store()->nodes;

        imds_announce_spot(leaver, SPOT_TERMINATE);
        WITHIN(3 * MINUTE, leaver->state.value == INSTANCE_TERMINATED);
        WITHIN(3 * MINUTE, world.n_machines == 4 && world.machines[3]->k8s.joining);
        for (const Node *node = *nodes; node; node = node->next)
                assert_string_not_equal(node->view.instance, leaver->id);
        converge();
}
