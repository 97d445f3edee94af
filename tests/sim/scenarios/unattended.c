/* With a bucket and lost_quorum = auto, the cluster comes back though nobody is there. */

#include <errno.h>

#include "scenario.h"

static void unattended_cluster_up(unsigned n_control_plane, unsigned n_workers) {
        world.keeps_places = true;
        cp->settings.on_lost_quorum = ON_LOST_QUORUM_AUTO;
        cluster_up_with_backups(n_control_plane, n_workers);
}

static Machine *all_die_but(Machine *left) {
        FOREACH_LIVING(m)
                if (m->fleet == cp && m != left)
                        machine_terminate(m, false);
        return left;
}

SCENARIO(auto_recovers_though_the_list_of_voters_is_out_of_date) {
        unattended_cluster_up(3, 0);
        Machine *left = all_die_but(member_with(MEMBER_VOTER, NULL));

        FOREACH(member, left->k8s.on_file.items, left->k8s.on_file.n)
                member->role = streq(member->address, left->address) ? MEMBER_VOTER : MEMBER_SPARE;
        WITHIN(10 * MINUTE, world.n_recoveries == 1);
        converge();
}

SCENARIO(auto_recovers_though_the_table_is_emptied) {
        unattended_cluster_up(3, 0);
        all_die_but(member_with(MEMBER_VOTER, NULL));
        table_empty();
        WITHIN(10 * MINUTE, world.n_recoveries == 1);
        converge();
}

/* One voter is terminated and the table is emptied, so no member can tell who else is. */
static Machine *one_of_three_dies_unrecorded(void) {
        unattended_cluster_up(3, 0);
        machine_terminate(member_with(MEMBER_VOTER, NULL), false);
        table_empty();
        return member_with(MEMBER_VOTER, NULL);
}

SCENARIO(auto_waits_for_a_voter_that_is_only_cut_off) {
        machine_partition(one_of_three_dies_unrecorded(), 12 * MINUTE);
        THROUGHOUT(12 * MINUTE, world.standstill.kind == STANDSTILL_NONE);
}

SCENARIO(auto_waits_for_a_voter_that_restarts) {
        microk8s_start_after(one_of_three_dies_unrecorded(), 4 * MINUTE);
        THROUGHOUT(8 * MINUTE, world.standstill.kind == STANDSTILL_NONE);
}

static Machine *only_a_joiner_without_dqlite_is_left(void) {
        unattended_cluster_up(1, 0);
        Machine *voter = founder();

        world.weather.bad_joins = 1000;
        world.weather.join_fate = JOIN_CRASH_LOOPS;
        Machine *joiner = launch(cp);
        WITHIN(3 * MINUTE, joiner->k8s.state == LOCAL_CLUSTERED);
        world.weather.bad_joins = 0;
        machine_terminate(voter, false);
        return joiner;
}

SCENARIO(a_joiner_whose_dqlite_never_ran_does_not_bar_the_restore) {
        only_a_joiner_without_dqlite_is_left();
        WITHIN(20 * MINUTE, world.n_restores == 1);
        converge();
}

SCENARIO(a_joiner_whose_dqlite_never_ran_still_knows_that_without_its_state_file) {
        Machine *joiner = only_a_joiner_without_dqlite_is_left();

        WITHIN(5 * MINUTE, has_entry(joiner, ENTRY_MEMBER));
        daemon_lose_state(joiner, chance(500));
        WITHIN(20 * MINUTE, world.n_restores == 1);
        converge();
}

SCENARIO(a_joiner_whose_dqlite_never_ran_does_not_bar_the_restore_though_the_table_is_emptied) {
        only_a_joiner_without_dqlite_is_left();
        table_empty();
        WITHIN(30 * MINUTE, world.n_restores == 1);
        converge();
}

SCENARIO(a_joiner_that_has_no_list_of_members_does_not_bar_the_restore) {
        Machine *joiner = only_a_joiner_without_dqlite_is_left();

        joiner->k8s.on_file.n = 0;
        fleet_terminate(joiner);
        WITHIN(20 * MINUTE, world.n_restores == 1);
        converge();
}

SCENARIO(a_member_that_has_given_way_is_replaced_though_it_loses_its_state_file) {
        cp->settings.on_failure = ON_FAILURE_HOLD;
        unattended_cluster_up(2, 0);
        Machine *spare = all_die_but(member_with(MEMBER_SPARE, NULL));

        WITHIN(15 * MINUTE, is_in_phase(spare, PHASE_FAILED));
        world.weather.failing[ACTION_SET_UNHEALTHY] = true;
        WITHIN(MINUTE, has_no_entry(spare));
        daemon_lose_state(spare, true);
        world.weather.failing[ACTION_SET_UNHEALTHY] = false;
        WITHIN(2 * MINUTE, spare->going_since != 0);
        converge();
}

SCENARIO(a_leaver_that_is_stopped_before_it_can_remove_its_tag_bars_no_restore) {
        unattended_cluster_up(4, 0);
        Machine *leaver = member_with(MEMBER_STANDBY, NULL);

        cp->suspended = true;
        fleet_terminate(leaver);
        WITHIN(3 * MINUTE, !dqlite_is_member(leaver));
        machine_stop(leaver, false);
        daemon_pause(cluster_leader(), 30 * SEC); /* until EC2 shows that */
        WITHIN(3 * MINUTE, leaver->enrolled.value == ENROLLED_NOT);
}

SCENARIO(a_joiner_whose_dqlite_never_ran_does_not_hold_up_a_scale_to_zero) {
        Machine *joiner = only_a_joiner_without_dqlite_is_left();

        WITHIN(5 * MINUTE, joiner->inside);
        fleet_scale(cp, 0);
        WITHIN(5 * MINUTE, hook_is(joiner, HOOK_TERMINATE, HOOK_CONTINUED));
}

SCENARIO(a_member_that_cannot_be_dumped_is_not_taken_for_one_without_data) {
        unattended_cluster_up(3, 0);
        Machine *left = all_die_but(member_with(MEMBER_VOTER, NULL));

        left->k8s.crash_looping = true;
        THROUGHOUT(12 * MINUTE, !left->k8s.stopped);
        left->k8s.crash_looping = false;
        WITHIN(5 * MINUTE, world.n_recoveries == 1);
}

SCENARIO(a_backup_from_just_before_the_loss_is_restored_however_long_a_survivor_led) {
        cluster_up_with_backups(2, 1);
        Machine *spare = all_die_but(member_with(MEMBER_SPARE, NULL)), *worker = any_of(work);

        pass(10 * MINUTE);
        assert_true(daemon_status(spare).leader && daemon_obey(spare, VERB_RECOVER));
        WITHIN(10 * MINUTE, world.n_restores == 1);
        converge();
        assert_int_equal(worker->going_since, 0);
}

SCENARIO(a_survivor_does_not_go_on_over_a_newer_backup_that_needs_another_image) {
        unattended_cluster_up(3, 0);
        Machine *stale = member_with(MEMBER_VOTER, NULL);

        machine_partition(stale, 3 * MINUTE);
        pass(3 * MINUTE - SEC);
        all_die_but(stale);
        for (Object *object = world.bucket.objects; object; object = object->next)
                bucket_spoil(object, -EPROTONOSUPPORT);
        WITHIN(10 * MINUTE, daemon_says(stale, "another image"));
        THROUGHOUT(5 * MINUTE, world.n_recoveries == 0 && stale->going_since == 0);
}

SCENARIO(the_unlabelled_node_of_an_old_member_is_deleted_after_the_restore) {
        unattended_cluster_up(1, 0);
        all_die_but(NULL);
        bucket_newest()->nodes->view.instance[0] = '\0';
        converge();
        assert_int_equal(world.n_restores, 1);
}

SCENARIO(a_lone_founder_whose_state_file_is_deleted_takes_its_place_again) {
        unattended_cluster_up(1, 0);
        daemon_lose_state(founder(), false);
        WITHIN(2 * MINUTE, cluster_leader());
        converge();
        assert_int_equal(world.n_machines, 1);
}

SCENARIO(members_that_lose_their_state_files_with_the_table_keep_their_cluster) {
        unattended_cluster_up(scenario_seed % 2 ? 1 : 3, 1);
        const Roster before = world.roster;
        size_t n_machines = world.n_machines;

        table_empty();
        FOREACH_LIVING(m)
                daemon_lose_state(m, chance(500));
        WITHIN(3 * MINUTE, world.roster.n_entries == before.n_entries);
        converge();
        assert_string_equal(world.roster.generation, before.generation);
        assert_int_equal(world.n_machines, n_machines);
}

SCENARIO(a_worker_that_loses_its_state_file_as_its_cluster_is_founded_anew_is_replaced) {
        world.keeps_places = true;
        cluster_up(1, 1);
        Machine *worker = any_of(work);

        daemon_pause(worker, HOUR);
        machine_terminate(founder(), false);
        WITHIN(10 * MINUTE, world.n_machines == 3 && daemon_obey(world.machines[2], VERB_REFOUND));
        WITHIN(10 * MINUTE, cluster_leader());
        daemon_lose_state(worker, false);
        WITHIN(5 * MINUTE, worker->going_since != 0);
}

static bool is_in_use(const Machine *m) {
        return daemon_saved(m)->backup.stage == DATA_IN_USE;
}

SCENARIO_WITH_SEEDS(a_survivor_that_loses_its_state_file_at_any_step_goes_on, 48) {
        unattended_cluster_up(3, 0);
        Machine *left = all_die_but(member_with(MEMBER_VOTER, NULL));

        WITHIN(5 * MINUTE, !is_in_use(left));
        if (!run_to_a_step(left, is_in_use))
                return;
        daemon_lose_state(left, false);
        if (scenario_seed % 4 < 2)
                table_empty();
        WITHIN(10 * MINUTE, world.n_recoveries > 0 && api_is_reachable(left));
        converge();
        assert_true(world.n_restores == 0 && left->going_since == 0);
}

SCENARIO(a_founder_that_loses_its_state_file_in_a_restore_makes_way_for_the_next) {
        cp->settings.on_failure = ON_FAILURE_HOLD;
        unattended_cluster_up(1, 1);
        all_die_but(NULL);
        WITHIN(5 * MINUTE, world.last_call[ACTION_RESTORE] && world.last_call[ACTION_RESTORE]->machine->k8s.stopped);
        Machine *heir = world.last_call[ACTION_RESTORE]->machine, *worker = any_of(work);

        daemon_lose_state(heir, false);
        WITHIN(3 * MINUTE, heir->going_since != 0);
        converge();
        assert_int_equal(worker->going_since, 0);
}

SCENARIO(a_node_that_kubelet_registers_anew_without_its_daemon_is_deleted_with_its_instance) {
        unattended_cluster_up(3, 1);
        Machine *m = scenario_seed % 2 ? any_of(work) : member_with(MEMBER_VOTER, NULL);

        sickness_delete_node(m);
        machine_reboot(m, true);
        m->daemon.starts_at = USEC_NEVER;
        WITHIN(2 * MINUTE, m->k8s.node);
        machine_terminate(m, false);
        converge();
}
