/* An orderly scale to zero loses no write. */

#include "scenario.h"

static void all_are_gone_with_every_write(const Store *store) {
        WITHIN(5 * MINUTE, fleet_size(cp) == 0);
        assert_true(head_newest(&world.bucket.head)->final);
        assert_int_equal(bucket_newest()->data.revision, store->data.revision);
        assert_false(logged(NULL, "not a final one") || logged(NULL, "Time ran out before"));
}

SCENARIO_WITH_SEEDS(a_scale_to_zero_and_back_loses_no_write, 10) {
        cluster_up_with_backups(1 + scenario_seed % 5, 1);
        Store *store = cluster_store();
        Machine *worker = any_of(work);

        fleet_scale(cp, 0);
        all_are_gone_with_every_write(store);
        pass(2 * HOUR);
        fleet_scale(cp, 3);
        converge();
        assert_true(cluster_store()->origin == store && worker->going_since == 0);
}

static bool has_finished(const Machine *m) {
        return daemon_saved(m)->depart.finished;
}

SCENARIO_WITH_SEEDS(a_closing_resumes_after_a_kill_or_reboot_at_every_step, SEEDS_FOR_EVERY_STEP) {
        cluster_up_with_backups(1, 0);
        Store *store = cluster_store();

        fleet_scale(cp, 0);
        strike_at_a_step(founder(), has_finished);
        all_are_gone_with_every_write(store);
}

SCENARIO_WITH_SEEDS(a_closing_of_three_resumes_at_every_step, SEEDS_FOR_EVERY_STEP) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        fleet_scale(cp, 0);
        strike_at_a_step(world.living[draw_below(3)], has_finished);
        all_are_gone_with_every_write(store);
}

SCENARIO(a_daemon_that_is_down_until_after_the_drain_still_takes_the_final_backup) {
        cluster_up_with_backups(1, 0);
        Machine *m = founder();

        world.budget_frozen = true;
        fleet_scale(cp, 0);
        WITHIN(MINUTE, logged(m, "and the control plane with it"));
        daemon_kill(m, 30 * SEC);
        all_are_gone_with_every_write(m->k8s.store);
}

SCENARIO(the_final_backup_waits_for_the_last_api_server) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        daemon_pause(member_with(MEMBER_VOTER, NULL), 90 * SEC);
        fleet_scale(cp, 0);
        all_are_gone_with_every_write(store);
}

SCENARIO(a_backup_that_began_earlier_does_not_count_as_the_final_one) {
        cluster_up_with_backups(1, 0);
        Machine *m = founder();

        WITHIN(2 * MINUTE, m->jobs[JOB_MAKE].action);
        m->jobs[JOB_MAKE].ends_at = world.now + MINUTE;
        fleet_scale(cp, 0);
        all_are_gone_with_every_write(m->k8s.store);
}

SCENARIO(a_final_backup_of_an_earlier_epoch_does_not_count) {
        cluster_up_with_backups(1, 0);
        fleet_scale(cp, 0);
        all_are_gone_with_every_write(cluster_store());

        world.weather.failing[ACTION_ARCHIVE_MAKE] = true;
        fleet_scale(cp, 1);
        WITHIN(5 * MINUTE, cluster_leader());
        Machine *heir = cluster_leader();

        fleet_scale(cp, 0);
        WITHIN(MINUTE, heir->k8s.api_stopped);
        world.weather.failing[ACTION_ARCHIVE_MAKE] = false;
        all_are_gone_with_every_write(heir->k8s.store);
}

SCENARIO(hooks_are_held_until_the_bucket_takes_the_final_backup) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        world.bucket.denied_until = world.now + 20 * MINUTE;
        fleet_scale(cp, 0);
        THROUGHOUT(20 * MINUTE, store_has_quorum(store, NULL));
        all_are_gone_with_every_write(store);
}

SCENARIO(instances_that_are_launched_meanwhile_wait_and_then_restore) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        world.bucket.silent_until = world.now + 2 * MINUTE;
        fleet_scale(cp, 0);
        WITHIN(MINUTE, world.standstill.n_pledges == 3);
        fleet_scale(cp, 3);
        converge();
        assert_int_equal(bucket_find(&world.bucket, world.bucket.head.epochs[0].archive)->data.revision,
                         store->data.revision);
}

SCENARIO(a_group_that_is_deleted_takes_a_final_backup) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        fleet_delete(cp);
        all_are_gone_with_every_write(store);
}

SCENARIO(a_daemon_that_stalls_on_seeing_a_deletion_still_takes_the_final_backup) {
        cluster_up_with_backups(1, 0);
        Machine *m = founder();

        fleet_delete(cp);
        WITHIN(MINUTE, logged(m, "is being deleted"));
        daemon_pause(m, 30 * SEC);
        all_are_gone_with_every_write(m->k8s.store);
}

SCENARIO(a_deletion_waits_two_minutes_for_the_bucket_and_says_so) {
        cluster_up_with_backups(1, 0);
        Machine *m = founder();

        world.bucket.silent_until = USEC_NEVER;
        fleet_scale(cp, 0);
        pass(scenario_seed % 2 * 10 * MINUTE);
        fleet_delete(cp);
        WITHIN(140 * SEC, hook_is(m, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_true(logged(m, "Time ran out before the final backup"));
}

SCENARIO(with_released_agents_gone_the_last_backup_is_taken_without_a_quorum) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();

        FOREACH_LIVING(m)
                if (m != store->leader) {
                        m->is_released = true;
                        daemon_kill(m, SEC);
                }
        world.weather.failing[ACTION_ARCHIVE_MAKE] = true;
        fleet_scale(cp, 0);
        WITHIN(2 * MINUTE, fleet_size(cp) == 1);
        world.weather.failing[ACTION_ARCHIVE_MAKE] = false;
        WITHIN(5 * MINUTE, fleet_size(cp) == 0);
        if (!head_newest(&world.bucket.head)->final)
                assert_true(logged(NULL, "not a final one"));
        assert_true(bucket_newest()->data.revision >= store->data.revision - 1);
}

SCENARIO(a_member_that_missed_a_brief_zero_closes_with_the_others) {
        cluster_up_with_backups(3, 0);
        Store *store = cluster_store();
        Machine *late = member_with(MEMBER_VOTER, NULL);

        daemon_kill(late, HOUR);
        fleet_scale(cp, 0);
        WITHIN(MINUTE, world.standstill.n_pledges == 2 && late->going_since != 0);
        cp->suspended = true;
        fleet_scale(cp, 1);
        late->daemon.starts_at = world.now;
        all_are_gone_with_every_write(store);
}

static void only_one_begins_to_close(const Machine *closer) {
        FOREACH_LIVING(m)
                m->is_protected = m != closer;
        world.weather.failing[ACTION_SET_PROTECTION] = true;
        fleet_scale(cp, 0);
        WITHIN(MINUTE, world.standstill.n_pledges == 1);
}

/* Its pledge would otherwise bar every recovery until its hook ran out. */
SCENARIO(a_member_that_loses_its_state_file_goes_on_closing_while_members_stay) {
        world.keeps_places = true;
        cluster_up_with_backups(5, 0);
        Machine *closer = member_with(MEMBER_STANDBY, NULL);

        only_one_begins_to_close(closer);
        fleet_scale(cp, 4);
        machine_hang(member_with(MEMBER_STANDBY, closer)); /* so that it cannot leave in the usual way */
        daemon_lose_state(closer, true);
        WITHIN(6 * MINUTE, hook_is(closer, HOOK_TERMINATE, HOOK_CONTINUED));
}

SCENARIO(a_leaver_joins_no_closing_while_members_stay) {
        cluster_up_with_backups(5, 0);
        Machine *closer = member_with(MEMBER_STANDBY, NULL), *leaver = member_with(MEMBER_VOTER, NULL);

        only_one_begins_to_close(closer);
        fleet_scale(cp, 3);
        fleet_terminate(leaver);
        WITHIN(2 * MINUTE, hook_is(leaver, HOOK_TERMINATE, HOOK_CONTINUED));
        assert_false(dqlite_is_member(leaver) || leaver->k8s.api_stopped);
}
