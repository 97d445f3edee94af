/* Scale-in protection, and a teardown that it never holds up. */

#include "scenario.h"

static unsigned count_protected(void) {
        unsigned n = 0;

        FOREACH_LIVING(m)
                n += m->is_protected && m->lifecycle.value == LIFECYCLE_IN_SERVICE;
        return n;
}

static bool just_the_voters_are_protected(void) {
        const Store *store = cluster_store();

        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine->is_protected != (seat->role == MEMBER_VOTER))
                        return false;
        return true;
}

static void five_with_protection(void) {
        cluster_up(5, 0);
        pass(draw_span(MINUTE, 2 * MINUTE));
        WITHIN(2 * MINUTE, just_the_voters_are_protected());
}

SCENARIO(no_protection_without_another_victim) {
        cluster_up(3, 0);
        THROUGHOUT(5 * MINUTE, count_protected() == 0);
}

SCENARIO(protection_steers_scale_in_away_from_voters) {
        five_with_protection();
        Machine *one = member_with(MEMBER_STANDBY, NULL), *other = member_with(MEMBER_STANDBY, one);

        fleet_scale(cp, 3);
        converge();
        assert_true(!one->in_group && !other->in_group);
        WITHIN(MINUTE, count_protected() == 0);
}

SCENARIO(protection_follows_the_vote) {
        five_with_protection();
        Machine *voter = member_with(MEMBER_VOTER, NULL);

        machine_reboot(voter, true);
        assert_false(just_the_voters_are_protected());
        WITHIN(3 * MINUTE, just_the_voters_are_protected());
}

SCENARIO(protection_is_lifted_below_the_number_protected) {
        five_with_protection();
        fleet_scale(cp, 1);
        WITHIN(30 * SEC, count_protected() == 0);
        converge();
}

SCENARIO(protection_is_lifted_during_an_instance_refresh) {
        five_with_protection();
        cp->refreshing = true; /* of the same template, and yet to pick its first instance */
        cp->acts_at = world.now + 5 * MINUTE;
        WITHIN(30 * SEC, count_protected() == 0);
        THROUGHOUT(4 * MINUTE, count_protected() == 0);
        WITHIN(3 * MINUTE, just_the_voters_are_protected());
}

SCENARIO(protection_is_lifted_during_a_rolling_update) {
        five_with_protection();
        cp->template ++;
        WITHIN(30 * SEC, count_protected() == 0);
        THROUGHOUT(4 * MINUTE, count_protected() == 0);
}

SCENARIO(an_instance_refresh_replaces_every_member) {
        five_with_protection();
        Store *store = cluster_store();

        fleet_refresh(cp, chance(500));
        converge();
        assert_ptr_equal(cluster_store(), store);
        FOREACH_LIVING(m)
                assert_int_equal(m->template, cp->template);
}

static bool all_were_launched_after(usec_t time) {
        FOREACH_LIVING(m)
                if (m->launched_at <= time)
                        return false;
        return true;
}

SCENARIO_WITH_SEEDS(protection_keeps_no_voter_past_the_maximum_lifetime, 3) {
        five_with_protection();
        Store *store = cluster_store();
        usec_t since = world.now;

        cp->lifetime = 15 * MINUTE;
        WITHIN(45 * MINUTE, all_were_launched_after(since));
        cp->lifetime = 0;
        converge();
        assert_ptr_equal(cluster_store(), store);
}

SCENARIO(a_foreign_protection_is_left_alone_and_named) {
        cluster_up(3, 0);
        Machine *one = member_with(MEMBER_VOTER, NULL), *other = member_with(MEMBER_VOTER, one);

        one->is_protected = other->is_protected = true;
        fleet_scale(cp, 5);
        converge();
        pass(3 * MINUTE);
        fleet_scale(cp, 1);
        THROUGHOUT(10 * MINUTE, one->is_protected && other->is_protected);
        assert_int_equal(fleet_size(cp), 2);
        WITHIN(10 * SEC, daemon_says(cluster_leader(), "someone to lift the scale-in protection"));
}

static bool all_are_released(void) {
        FOREACH_LIVING(m)
                if (m->power == POWER_ON && !hook_is(m, HOOK_TERMINATE, HOOK_CONTINUED))
                        return false;
        return true;
}

SCENARIO_WITH_SEEDS(a_deleted_group_is_released_within_a_minute, 30) {
        work->desired = 2;
        five_with_protection();
        world.budget_frozen = true;
        fleet_delete(cp);
        fleet_delete(work);
        WITHIN(MINUTE, all_are_released());
}

SCENARIO_WITH_SEEDS(a_control_plane_scaled_to_zero_is_released_within_a_minute, 30) {
        five_with_protection();
        world.budget_frozen = true;
        fleet_scale(cp, 0);
        WITHIN(MINUTE, all_are_released());
}

SCENARIO_WITH_SEEDS(a_group_without_quorum_is_released_within_a_minute, 30) {
        five_with_protection();
        cp->suspended = true;
        machine_terminate(member_with(MEMBER_VOTER, NULL), false);
        machine_terminate(member_with(MEMBER_VOTER, NULL), false);
        WITHIN(5 * MINUTE, fleet_size(cp) == 3 && count_protected() == 3);
        pass(draw_span(0, MINUTE));

        fleet_delete(cp);
        WITHIN(MINUTE, all_are_released());
}

SCENARIO(protection_is_lifted_when_the_table_is_deleted) {
        five_with_protection();
        world.table_is_deleted = true;
        WITHIN(10 * SEC, count_protected() == 0);
        THROUGHOUT(2 * MINUTE, count_protected() == 0);
}

SCENARIO(a_table_that_is_down_does_not_hide_the_other_control_plane_group) {
        Fleet *next = fleet_add("next", ROLE_CONTROL_PLANE, 0);

        cluster_up(3, 0);
        Store *store = cluster_store();
        launch(next);
        converge();

        world.weather.outage_until[SERVICE_TABLE] = world.now + 40 * SEC;
        fleet_delete(cp);
        converge();
        assert_true(cluster_store() == store && store->n_seats == 1 && store_has_quorum(store, NULL));
}

SCENARIO(protection_that_an_earlier_leader_places_during_a_pass_is_lifted) {
        cluster_up(4, 0);
        pass(3 * MINUTE); /* for the roles and the protection to settle */
        Machine *leader = cluster_leader(), *standby = member_with(MEMBER_STANDBY, NULL);

        next_call(leader, ACTION_CLUSTER_GROUPS);
        next_call(leader, ACTION_ROSTER_READ);
        roster_edit(&world.roster, standby->id)->is_protected = standby->is_protected = true;
        WITHIN(2 * MINUTE, !standby->is_protected && !roster_find(&world.roster, standby->id)->is_protected);
}

SCENARIO(no_protection_is_placed_by_a_roster_that_is_only_remembered) {
        five_with_protection();
        Machine *leader = cluster_leader();

        next_call(leader, ACTION_CLUSTER_GROUPS);
        world.weather.failing[ACTION_ROSTER_READ] = true;
        FOREACH_LIVING(m)
                roster_edit(&world.roster, m->id)->is_protected = m->is_protected = false;
        THROUGHOUT(2 * MINUTE, count_protected() == 0);
}
