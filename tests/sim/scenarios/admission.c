/* The leader admits workers side by side, and each as carefully as if it came alone. */

#include "scenario.h"

enum {
        AT_ONCE = 8,
        CROWD = 12,
};

static unsigned n_under_way(const Machine *leader, ActionType type) {
        unsigned n = 0;

        for (const Call *call = leader->daemon.calls; call; call = call->next)
                n += call->action->type == type;
        return n;
}

static unsigned n_being_answered(const Machine *leader) {
        return n_under_way(leader, ACTION_NODE_CREATE) + n_under_way(leader, ACTION_ANSWER_WRITE);
}

static unsigned n_tickets(const Machine *m) {
        char text[NAME_SIZE];

        TEXT_FORMAT(text, "Admitting %s ", m->id);
        return times_logged(NULL, text);
}

static bool all_have_asked(void) {
        size_t n_done = 0;

        FOREACH_LIVING(m) {
                bool is_done = m->k8s.node;

                FOREACH(letter, world.letters, world.n_letters)
                        is_done |= letter->kind == MESSAGE_JOIN_REQUEST && letter->machine == m;
                n_done += is_done;
        }
        return n_done == cp->desired + work->desired;
}

static Call *next_look_up(const Machine *leader) {
        return next_call(leader, ACTION_PLACEMENTS);
}

/* Runs to the look-ups of a batch for which all of these wait, but for those of a first batch that comes to nothing. */
static void crowd_asks(Machine *leader, unsigned n_control_plane, unsigned n_workers) {
        world.weather.failing[ACTION_QUEUE_RECEIVE] = true;
        calls_release(leader, ACTION_QUEUE_RECEIVE, 0);
        fleet_scale(cp, cp->desired + n_control_plane);
        fleet_scale(work, work->desired + n_workers);
        WITHIN(5 * MINUTE, all_have_asked());
        world.weather.failing[ACTION_QUEUE_RECEIVE] = false;

        Call *first = next_look_up(leader);
        first->fate = CALL_FAILS;
        timer_set(&first->timer, world.now + 4 * SEC);
        world.weather.failing[ACTION_ANSWER_WRITE] = true;
        pass(SEC);
        next_look_up(leader);
        world.weather.failing[ACTION_ANSWER_WRITE] = false;
}

static void calls_delay(const Machine *leader, ActionType type, usec_t until) {
        for (Call *call = leader->daemon.calls; call; call = call->next)
                if (call->action->type == type)
                        timer_set(&call->timer, until);
}

/* Gives the leader, just as it has begun to create as many Nodes as it may. */
static Machine *leader_in_mid_batch(void) {
        cluster_up(1, 1);
        Machine *leader = cluster_leader();

        crowd_asks(leader, 0, 2 * CROWD);
        WITHIN(5 * SEC, n_under_way(leader, ACTION_NODE_CREATE) == AT_ONCE);
        return leader;
}

static void each_worker_has_had_one_ticket(void) {
        converge();
        FOREACH_LIVING(m)
                if (m->fleet == work)
                        assert_int_equal(n_tickets(m), 1);
}

SCENARIO_WITH_SEEDS(a_crowd_is_admitted_eight_at_a_time, 2) {
        Machine *leader = leader_in_mid_batch();

        THROUGHOUT(30 * SEC, n_being_answered(leader) <= AT_ONCE);
        each_worker_has_had_one_ticket();
}

SCENARIO_WITH_SEEDS(one_failure_in_a_batch_holds_up_no_other, 2) {
        Machine *leader = leader_in_mid_batch();
        Call *create = world.last_call[ACTION_NODE_CREATE];
        Machine *unlucky = machine_find(create->action->request->node.instance);

        create->fate = CALL_FAILS;
        timer_set(&create->timer, world.now + 9 * SEC);
        next_call(leader, ACTION_ANSWER_WRITE)->fate = CALL_FAILS;
        WITHIN(2 * SEC, times_logged(leader, "Admitting") > CROWD);
        WITHIN(20 * SEC, unlucky->item.answer.kind == ANSWER_WAIT && n_under_way(leader, ACTION_NODE_CREATE) == 0);
        converge();
        assert_int_equal(world.n_machines, 2 + 2 * CROWD);
}

SCENARIO_WITH_SEEDS(a_batch_ends_with_the_lease, 2) {
        Machine *leader = leader_in_mid_batch();
        usec_t answered_at = world.now + 40 * SEC;

        calls_delay(leader, ACTION_NODE_CREATE, answered_at);
        world.weather.failing[ACTION_LEASE_WRITE] = true;
        WITHIN(30 * SEC, !daemon_status(leader).leader);

        /* It leads again before the Nodes are made, and gets no request. */
        world.weather.failing[ACTION_LEASE_WRITE] = false;
        world.weather.failing[ACTION_QUEUE_RECEIVE] = true;
        THROUGHOUT(answered_at + 5 * SEC - world.now, n_under_way(leader, ACTION_ANSWER_WRITE) == 0);
        assert_true(daemon_status(leader).leader);
        world.weather.failing[ACTION_QUEUE_RECEIVE] = false;
        each_worker_has_had_one_ticket();
}

SCENARIO_WITH_SEEDS(copies_of_a_request_in_one_batch_get_one_ticket, 2) {
        cluster_up(1, 1);
        world.weather.repeated_letters = 600;
        crowd_asks(cluster_leader(), 0, 4);
        each_worker_has_had_one_ticket();
}

SCENARIO_WITH_SEEDS(a_late_copy_of_an_earlier_request_does_not_overwrite_the_ticket, 2) {
        cluster_up(1, 1);
        Machine *joiner = launch(work);
        Letter copy = { 0 };

        next_look_up(cluster_leader())->fate = CALL_FAILS;
        FOREACH(letter, world.letters, world.n_letters)
                if (letter->kind == MESSAGE_JOIN_REQUEST)
                        copy = *letter;
        WITHIN(MINUTE, joiner->item.answer.kind == ANSWER_TICKET);
        assert_ptr_equal(copy.machine, joiner);

        copy.id = ++world.serial;
        copy.visible_at = world.now;
        *APPEND(world.letters, world.n_letters) = copy;
        THROUGHOUT(10 * SEC, !streq(joiner->item.nonce, copy.nonce));
}

SCENARIO_WITH_SEEDS(a_short_throttle_sends_no_joiner_back, 2) {
        cluster_up(1, 1);
        Machine *joiner = launch(work);

        next_look_up(cluster_leader());
        world.rates.full_at[METER_AUTOSCALING] = world.now + 9 * SEC; /* its first token comes after four */
        WITHIN(10 * SEC, joiner->item.answer.kind != ANSWER_NONE);
        assert_int_equal(joiner->item.answer.kind, ANSWER_TICKET);
}

SCENARIO_WITH_SEEDS(an_instance_that_stops_during_a_throttle_gets_no_ticket, 2) {
        world.weather.lag = 0;
        cluster_up(1, 1);
        Machine *joiner = launch(work);

        next_look_up(cluster_leader());
        world.rates.full_at[METER_AUTOSCALING] = world.now + 9 * SEC;
        pass(SEC);
        machine_stop(joiner, false);
        THROUGHOUT(20 * SEC, joiner->item.answer.kind != ANSWER_TICKET);
}

SCENARIO_WITH_SEEDS(the_leader_shows_an_obstacle_for_as_long_as_it_lasts, 2) {
        cluster_up(1, 1);
        Machine *leader = cluster_leader();

        world.weather.failing[ACTION_NODE_CREATE] = true;
        launch(work);
        WITHIN(2 * MINUTE, daemon_says(leader, "NODE_CREATE"));
        THROUGHOUT(MINUTE, daemon_says(leader, "NODE_CREATE"));
        work->suspended = true;
        machine_terminate(world.machines[2], false);
        WITHIN(MINUTE, !daemon_says(leader, "NODE_CREATE"));
}

SCENARIO_WITH_SEEDS(the_first_join_has_no_company_in_its_batch, 2) {
        cluster_up(1, 0);
        crowd_asks(cluster_leader(), 0, CROWD);

        WITHIN(MINUTE, cluster_store()->bound);
        assert_int_equal(times_logged(NULL, "Admitting"), 1);
        converge();
}

static bool control_plane_node_has_company(const Machine *leader) {
        for (const Call *call = leader->daemon.calls; call; call = call->next)
                if (call->action->request && call->action->request->node.role == ROLE_CONTROL_PLANE)
                        return n_being_answered(leader) > 1;
        return false;
}

SCENARIO_WITH_SEEDS(control_plane_nodes_in_a_crowd_are_judged_alone, 2) {
        cluster_up(1, 1);
        Machine *leader = cluster_leader();

        crowd_asks(leader, 4, 4);
        THROUGHOUT(MINUTE, !control_plane_node_has_company(leader));
        converge();
}

SCENARIO_WITH_SEEDS(the_cluster_is_asked_again_when_aws_was_slow, 2) {
        cluster_up(1, 1);
        Machine *leader = cluster_leader(), *joiner = launch(work);

        Call *look_up = next_look_up(leader);
        timer_set(&look_up->timer, world.now + 4 * SEC);
        pass(2 * SEC);
        leader->k8s.shell_broken_until = world.now + 5 * SEC;
        WITHIN(5 * SEC, joiner->item.answer.kind != ANSWER_NONE);
        assert_int_equal(joiner->item.answer.kind, ANSWER_WAIT);
        converge();
}

SCENARIO_WITH_SEEDS(the_rest_of_a_slow_batch_is_looked_up_again, 2) {
        Machine *leader = leader_in_mid_batch();

        calls_delay(leader, ACTION_NODE_CREATE, world.now + 5 * SEC);
        work->suspended = true;
        FOREACH_LIVING(m)
                if (m->fleet == work)
                        fleet_terminate(m);
        pass(20 * SEC);
        assert_int_equal(times_logged(leader, "Admitting"), 1 + AT_ONCE);
}
