/* A member that cannot list dqlite's members says which of several things has happened, and a frozen one cures itself.
 */

#include <errno.h>

#include "scenario.h"

static bool api_is_well(const Machine *m) {
        return api_is_reachable(m) && m->k8s.freeze == FREEZE_NONE;
}

static bool survivors_are_well(void) {
        FOREACH_LIVING(m)
                if (m->inside && m->power == POWER_ON && !api_is_well(m))
                        return false;
        return true;
}

static bool anyone_says_lost(void) {
        FOREACH_LIVING(m)
                if (daemon_status(m).quorum_lost)
                        return true;
        return false;
}

static void dqlites_leader_dies(unsigned n_members) {
        cluster_up(n_members, 0);
        pass(MINUTE); /* after which the last join excuses no restart out of turn */
        Machine *dead = cluster_store()->leader;

        world.weather.freezes = 1000;
        machine_terminate(dead, false);
}

SCENARIO_WITH_SEEDS(a_silent_voter_is_out_within_30_seconds_of_ec2s_word, 40) {
        cluster_up(3, 0);
        Machine *dead = world.living[draw_below(3)];

        cp->suspended = true;
        world.weather.freezes = 1000;
        world.weather.lost_letters = 1000;
        pass(draw_span(0, MINUTE));
        machine_terminate(dead, false);
        WITHIN(MINUTE, dead->state.value == INSTANCE_TERMINATED);
        WITHIN(30 * SEC, has_no_entry(dead) && !dqlite_is_member(dead));
        pass(3 * MINUTE);
        assert_false(logged(NULL, "lost its quorum") || logged(NULL, "cut off") || logged(NULL, "No member reports"));
}

SCENARIO_WITH_SEEDS(frozen_survivors_work_again_within_90_seconds, 40) {
        dqlites_leader_dies(3);
        WITHIN(90 * SEC, survivors_are_well());
        converge();
        FOREACH_LIVING(m)
                assert_true(m->k8s.n_revivals <= 1);
}

SCENARIO_WITH_SEEDS(four_frozen_survivors_work_again_within_90_seconds, 40) {
        dqlites_leader_dies(5);
        WITHIN(90 * SEC, survivors_are_well());
}

SCENARIO(without_the_table_frozen_survivors_go_by_the_clock) {
        dqlites_leader_dies(3);
        world.weather.outage_until[SERVICE_TABLE] = USEC_NEVER;
        WITHIN(4 * MINUTE, survivors_are_well());

        usec_t earlier = 0;
        FOREACH_LIVING(m)
                if (m->k8s.n_revivals > 0) {
                        assert_true(MAX(m->k8s.revived_at - earlier, earlier - m->k8s.revived_at) > 10 * SEC);
                        earlier = m->k8s.revived_at;
                }
}

SCENARIO(old_timeouts_are_no_reason_for_a_second_kill) {
        cluster_up(3, 0);
        Machine *m = cluster_leader();

        m->k8s.freeze = FREEZE_ALL;
        m->k8s.stays_frozen = true;
        WITHIN(2 * MINUTE, m->k8s.n_revivals == 1);
        pass(40 * SEC);
        m->k8s.freeze = FREEZE_NONE;
        m->k8s.api_error = -ECONNREFUSED;
        THROUGHOUT(2 * MINUTE, m->k8s.n_revivals == 1);
}

SCENARIO(a_freeze_that_nothing_cures_is_tried_three_times) {
        cluster_up(3, 0);
        Machine *sick = cluster_leader();

        sick->k8s.freeze = FREEZE_ALL;
        sick->k8s.stays_frozen = true;
        WITHIN(3 * MINUTE, sick->k8s.n_revivals == 2);
        daemon_kill(sick, SEC);
        pass(20 * MINUTE);
        assert_int_equal(sick->k8s.n_revivals, 3);
        assert_true(logged(sick, "has not fixed it") && daemon_says(sick, "API server is stuck"));
        assert_true(cluster_leader() != sick && has_entry(sick, ENTRY_MEMBER));

        sick->k8s.stays_frozen = false;
        assert_true(daemon_obey(sick, VERB_RETRY));
        converge();
}

SCENARIO_WITH_SEEDS(frozen_survivors_do_not_wait_for_a_joiner, 16) {
        cluster_up(3, 0);
        Machine *joiner = launch(cp);

        WITHIN(3 * MINUTE, has_entry(joiner, ENTRY_JOINING));
        world.weather.freezes = 1000;
        machine_terminate(cluster_store()->leader, false);
        WITHIN(3 * MINUTE, survivors_are_well());
        converge();
}

SCENARIO(frozen_survivors_do_not_wait_for_a_leaver_that_hangs) {
        cluster_up(3, 0);
        Machine *hung = cluster_store()->leader;

        fleet_terminate(hung);
        WITHIN(5 * MINUTE, has_entry(hung, ENTRY_LEAVING));
        world.weather.freezes = 1000;
        machine_partition(hung, 2 * HOUR);
        daemon_kill(hung, 2 * HOUR);
        WITHIN(4 * MINUTE, logged(NULL, "killing and starting k8s-dqlite"));
}

SCENARIO(a_member_that_waits_to_leave_cures_itself) {
        cluster_up(1, 0);
        Machine *last = cluster_leader();

        cp->suspended = true;
        fleet_terminate(last);
        WITHIN(MINUTE, daemon_says(last, "replacement"));
        last->k8s.freeze = FREEZE_ALL;
        WITHIN(90 * SEC, survivors_are_well());
        cp->suspended = false;
        converge();
}

SCENARIO(a_leader_whose_api_server_fails_yields_whatever_the_error) {
        static const int errors[] = { -ECONNREFUSED, -EACCES };

        cluster_up(3, 0);
        FOREACH(error, errors, ELEMENTSOF(errors)) {
                Machine *sick = cluster_leader();

                sick->k8s.api_error = -ETIMEDOUT;
                next_call(sick, ACTION_API_CHECK);
                pass(SEC);
                sick->k8s.api_error = *error;
                WITHIN(2 * MINUTE, cluster_leader() && cluster_leader() != sick);
                assert_int_equal(sick->k8s.n_revivals, 0);
                sick->k8s.api_error = 0;
        }
}

SCENARIO(a_cluster_that_refuses_the_check_is_still_led) {
        cluster_up(3, 2);
        Machine *leader = cluster_leader();

        FOREACH_LIVING(m)
                m->k8s.check_error = -EIO;
        THROUGHOUT(3 * MINUTE, daemon_status(leader).leader);
        assert_true(daemon_says(leader, "a webhook refuses"));
        machine_terminate(any_of(work), false);
        WITHIN(5 * MINUTE, logged(leader, "Deleted Node"));
}

SCENARIO(the_lease_of_an_older_release_vouches_for_no_quorum) {
        cluster_up(5, 0);
        Machine *first = member_with(MEMBER_VOTER, NULL), *second = member_with(MEMBER_VOTER, first);

        FOREACH_LIVING(m)
                m->is_old = true;
        cp->suspended = true;
        machine_terminate(first, false);
        machine_terminate(second, false);
        WITHIN(2 * MINUTE, anyone_says_lost());
        pass(3 * MINUTE);
        assert_false(logged(NULL, "cut off"));
}

SCENARIO(a_leader_that_is_cut_off_yields_and_says_so) {
        cluster_up(3, 0);
        Machine *leader = cluster_leader();

        machine_partition(leader, 10 * MINUTE);
        WITHIN(MINUTE, !daemon_status(leader).leader && cluster_leader());
        WITHIN(2 * MINUTE, daemon_says(leader, "is cut off from dqlite"));
        Machine *worker = launch(work);
        WITHIN(3 * MINUTE, hook_is(worker, HOOK_LAUNCH, HOOK_CONTINUED));
        THROUGHOUT(3 * MINUTE, !anyone_says_lost());
        converge();
}

SCENARIO(a_leader_with_a_broken_shell_yields_and_says_so) {
        cluster_up(3, 0);
        Machine *leader = cluster_leader();

        leader->k8s.shell_broken_until = world.now + 5 * MINUTE;
        WITHIN(MINUTE, !daemon_status(leader).leader && cluster_leader());
        WITHIN(MINUTE, daemon_says(leader, "its own dqlite shell fails"));
        THROUGHOUT(3 * MINUTE, !anyone_says_lost());
        converge();
}

SCENARIO(silence_of_members_that_run_proves_no_loss) {
        cluster_up(3, 0);
        Machine *lonely = cluster_leader();

        FOREACH_LIVING(m)
                if (m != lonely)
                        daemon_kill(m, HOUR);
        machine_partition(lonely, HOUR);
        WITHIN(2 * MINUTE, daemon_says(lonely, "No member reports a quorum"));
        THROUGHOUT(5 * MINUTE, !anyone_says_lost());

        FOREACH_LIVING(m)
                if (m != lonely)
                        machine_terminate(m, false);
        WITHIN(45 * SEC, daemon_says(lonely, "has lost its quorum"));
}

SCENARIO_WITH_SEEDS(a_partition_that_ends_in_an_election_proves_no_loss, 40) {
        cluster_up(3, 0);
        Machine *elder = cluster_store()->leader, *lonely = member_with(MEMBER_VOTER, elder);

        machine_partition(lonely, HOUR);
        WITHIN(3 * MINUTE, daemon_says(lonely, "is cut off from dqlite"));
        FOREACH_LIVING(m)
                if (m != lonely)
                        daemon_kill(m, HOUR);
        WITHIN(2 * MINUTE, daemon_says(lonely, "No member reports a quorum"));
        pass(draw_span(0, 10 * SEC));
        lonely->partitioned_until = world.now;
        dqlite_falls_silent(elder);
        THROUGHOUT(MINUTE, !anyone_says_lost());
}

SCENARIO_WITH_SEEDS(a_quorum_that_comes_back_raises_no_other_alarm, 40) {
        cluster_up(3, 0);
        Machine *first = member_with(MEMBER_VOTER, NULL), *second = member_with(MEMBER_VOTER, first);

        first->in_group = second->in_group = false; /* so that nothing replaces them */
        cp->suspended = true;
        machine_stop(first, false);
        machine_stop(second, false);
        WITHIN(90 * SEC, anyone_says_lost());
        pass(draw_span(0, 20 * SEC));
        machine_start(first);
        WITHIN(MINUTE, !anyone_says_lost());
        pass(MINUTE);
        assert_false(logged(NULL, "cut off") || logged(NULL, "No member reports"));
}

SCENARIO(a_survivor_that_does_not_lead_is_not_told_that_it_is_cut_off) {
        cluster_up(5, 0);
        Machine *first = member_with(MEMBER_VOTER, NULL), *second = member_with(MEMBER_VOTER, first);

        cp->suspended = true;
        machine_terminate(first, false);
        machine_terminate(second, false);
        WITHIN(90 * SEC, logged(NULL, "has lost its quorum"));
        daemon_restart(cluster_leader());
        pass(5 * MINUTE);
        assert_false(logged(NULL, "cut off"));
        FOREACH_LIVING(m)
                assert_true(m->power != POWER_ON || daemon_status(m).quorum_lost);
}
