/* One node falls sick. */

#include "repairs.h"

static bool is_well(const Machine *m) {
        return daemon_status(m).repair.condition == CONDITION_WELL;
}

static Machine *sick_worker(void) {
        mending_workers_up(3);
        sickness_catch(any_of(work), LASTING);
        return any_of(work);
}

SCENARIO_WITH_SEEDS(a_restart_cures_a_sick_node_a_dead_kubelet_and_a_deleted_node, 6) {
        mending_workers_up(2);
        Machine *m = any_of(work);

        for (unsigned illness = 1; illness <= 2; illness++) {
                if (scenario_seed > 4)
                        sickness_delete_node(m);
                else
                        sickness_catch(m, (Illness){ CURE_RESTART, .kills_kubelet = scenario_seed > 2 });
                WITHIN(20 * SEC, !is_well(m));
                THROUGHOUT(RESTART_AFTER - SEC, m->chart.n_restarts < illness);
                WITHIN(2 * MINUTE, is_well(m));
                assert_int_equal(m->chart.n_restarts, illness);
                converge();
                pass(2 * MINUTE);
        }
        assert_true(all_are_untouched());
}

SCENARIO(a_member_whose_api_server_has_died_with_kubelet_is_restarted) {
        mending_cluster_up(scenario_seed % 2 == 0 ? 1 : 3, 0);
        Machine *m = cluster_leader();

        sickness_catch(m, (Illness){ CURE_RESTART, .kills_kubelet = true });
        WITHIN(RESTART_AFTER + MINUTE, m->chart.n_restarts == 1);
        converge();
}

SCENARIO(an_incurable_node_is_restarted_once_drained_and_replaced) {
        mending_workers_up(6);
        Machine *m = any_of(work);

        sickness_catch(m, LASTING);
        THROUGHOUT(REPLACE_AFTER, is_untouched(m));
        WITHIN(2 * MINUTE, m->unhealthy);
        assert_int_equal(pods_running(m), 0);
        converge();
        assert_int_equal(m->chart.n_restarts, 1);
        assert_int_equal(world.n_repairs, 1);
        assert_int_equal(world.n_deleted, 0);
}

SCENARIO_WITH_SEEDS(a_node_that_cannot_be_drained_is_replaced_all_the_same, 4) {
        mending_workers_up(2);
        Machine *m = any_of(work);

        work->settings.restart_after = 0;
        daemon_restart(m);
        if (scenario_seed > 2)
                sickness_delete_node(m);
        else
                sickness_catch(m, (Illness){ CURE_NONE, .kills_kubelet = true });
        WITHIN(REPLACE_AFTER + work->settings.drain_timeout + 2 * MINUTE, m->unhealthy);
        converge();
}

SCENARIO(a_node_that_recovers_in_mid_drain_stays) {
        Machine *m = sick_worker();

        world.budget_frozen = true;
        WITHIN(REPLACED_WITHIN, is_cordoned(m));
        sickness_cure_by_hand(m);
        WITHIN(MINUTE, !is_cordoned(m) && !permits_find(&world.permits, m->id));
        THROUGHOUT(REPLACED_WITHIN, is_untouched(m));
}

SCENARIO(a_node_that_recovers_while_its_daemon_stalls_stays) {
        Machine *m = sick_worker();

        WITHIN(REPLACED_WITHIN, is_in_phase(m, PHASE_DRAINED));
        Call *commit = next_call(m, ACTION_PERMITS_WRITE);
        WITHIN(SEC, commit->performed);
        daemon_pause(m, 2 * MINUTE);
        sickness_cure_by_hand(m);
        THROUGHOUT(REPLACED_WITHIN + 10 * MINUTE, !m->unhealthy);
        converge();
}

SCENARIO_WITH_SEEDS(a_veto_bars_the_restart_and_the_replacement, 4) {
        Machine *m = sick_worker();

        sickness_veto(m, true);
        if (scenario_seed == 3)
                machine_hang(m);
        THROUGHOUT(REPLACED_WITHIN, is_untouched(m) && m->chart.n_restarts == 0);
        sickness_veto(m, false);
        WITHIN(5 * MINUTE, m->unhealthy);
}

SCENARIO_WITH_SEEDS(a_sick_node_that_an_operator_has_drained_is_left_alone, 4) {
        Machine *m = sick_worker();

        assert_true(daemon_obey(m, VERB_DRAIN));
        WITHIN(MINUTE, is_in_phase(m, PHASE_DRAINED));
        if (scenario_seed == 3)
                machine_hang(m);
        THROUGHOUT(REPLACED_WITHIN, !m->unhealthy && m->chart.n_restarts == 0);
}

SCENARIO_WITH_SEEDS(a_node_that_hangs_while_cordoned_is_replaced_unless_an_operator_has_drained_it, 4) {
        bool by_hand = scenario_seed % 2;

        work->settings.on_rebalance = ON_REBALANCE_DRAIN;
        mending_cluster_up(1, 2);
        Machine *m = any_of(work);

        imds_advise_rebalance(m);
        WITHIN(2 * MINUTE, is_in_phase(m, PHASE_DRAINED));
        assert_true(!by_hand || daemon_obey(m, VERB_DRAIN));
        pass(5 * SEC);
        machine_hang(m);
        pass(REPLACED_WITHIN);
        assert_int_equal(world.n_repairs, !by_hand);
}

SCENARIO_WITH_SEEDS(nothing_is_permitted_while_the_api_is_down_or_just_after, 4) {
        Machine *m = sick_worker();

        pass(REPLACE_AFTER - MINUTE);
        world.eks.down_until = world.now + 10 * MINUTE;
        if (any_of(cp))
                microk8s_start_after(any_of(cp), 10 * MINUTE);
        pass(40 * SEC);
        assert_true(daemon_obey(nth_of(work, 1), VERB_REBOOT));
        THROUGHOUT(8 * MINUTE, !holds_permit(m) && !holds_permit(nth_of(work, 1)));
        assert_true(daemon_obey(nth_of(work, 1), VERB_UNCORDON));
        THROUGHOUT(3 * MINUTE, !holds_permit(m));
        WITHIN(REPLACED_WITHIN, m->unhealthy);
}

SCENARIO_WITH_SEEDS(a_reboot_that_is_called_off_does_not_delay_a_replacement, 2) {
        Machine *m = sick_worker();

        pass(MINUTE);
        update_install(m, KERNEL_GOOD);
        pass(MINUTE);
        assert_true(daemon_obey(m, VERB_UNCORDON));
        WITHIN(REPLACE_AFTER, m->unhealthy);
}

SCENARIO_WITH_SEEDS(a_node_that_its_group_does_not_replace_says_so_and_frees_its_permit, 2) {
        Machine *m = sick_worker();

        work->keeps_unhealthy = true;
        WITHIN(REPLACED_WITHIN, m->unhealthy);
        THROUGHOUT(work->settings.join_timeout - MINUTE, holds_permit(m));
        WITHIN(3 * MINUTE, !holds_permit(m) && !is_cordoned(m));
        assert_int_equal(times_logged(m, "its group has not replaced it"), 1);
}

SCENARIO(a_sick_member_is_replaced_in_its_turn) {
        mending_cluster_up(3, 0);
        Machine *m = world.living[scenario_seed % 3];

        sickness_catch(m, LASTING);
        WITHIN(REPLACED_WITHIN, is_cordoned(m));
        assert_true(has_entry(m, ENTRY_LEAVING));
        WITHIN(2 * MINUTE, m->unhealthy);
        converge();
}

SCENARIO_WITH_SEEDS(a_member_that_awaits_its_end_lets_its_replacement_join_first, 4) {
        mending_cluster_up(3, 0);
        Machine *m = any_of(cp);

        cp->replaces_first = true;
        if (scenario_seed > 2)
                update_install(m, KERNEL_HANGS);
        else
                sickness_catch(m, LASTING);
        WITHIN(REPLACED_WITHIN + 5 * MINUTE, m->unhealthy);
        WITHIN(5 * MINUTE, m->going_since != 0);
        converge();
        assert_int_equal(world.n_machines, 4);
}

SCENARIO(the_only_voter_is_neither_replaced_nor_rebooted) {
        mending_cluster_up(1 + scenario_seed % 2, 0);
        Machine *m = member_with(MEMBER_VOTER, NULL);

        if (scenario_seed > 4)
                assert_true(daemon_obey(m, VERB_REBOOT));
        else
                sickness_catch(m, LASTING);
        THROUGHOUT(REPLACED_WITHIN, is_untouched(m));
        WITHIN(5 * SEC, daemon_says(m, "a control plane of three nodes"));
}

SCENARIO_WITH_SEEDS(the_leader_replaces_a_machine_that_hangs_or_cannot_reach_the_api, 6) {
        mending_cluster_up(3, 2);
        Machine *m = scenario_seed > 4 ? cluster_leader() : any_of(work);

        if (scenario_seed > 2)
                machine_hang(m);
        else
                machine_partition(m, HOUR);
        THROUGHOUT(REPLACE_AFTER + 3 * MINUTE, !m->unhealthy);
        WITHIN(5 * MINUTE, m->unhealthy);
        assert_true(holds_permit(m));
        converge();
        assert_int_equal(world.n_repairs, 1);
}

SCENARIO_WITH_SEEDS(the_leader_replaces_a_hung_member_that_keeps_the_roles_from_settling, 2) {
        mending_cluster_up(2, 0);
        Machine *m = member_with(MEMBER_SPARE, NULL);

        machine_hang(m);
        launch(cp);
        WITHIN(REPLACED_WITHIN, m->unhealthy);
}

SCENARIO_WITH_SEEDS(the_leader_leaves_a_node_whose_kubelet_reports_to_its_own_daemon, 2) {
        mending_cluster_up(1, 2);
        Machine *m = any_of(work);

        daemon_kill(m, HOUR);
        sickness_catch(m, LASTING);
        THROUGHOUT(REPLACED_WITHIN, !m->unhealthy);
}

SCENARIO_WITH_SEEDS(the_leader_keeps_a_hung_member_while_a_voter_is_silent, 2) {
        cp->settings.max_unhealthy.value = 100;
        mending_cluster_up(4, 0);

        machine_hang(member_with(MEMBER_STANDBY, NULL));
        machine_hang(member_with(MEMBER_VOTER, NULL));
        THROUGHOUT(REPLACED_WITHIN, world.n_repairs == 0);
}

SCENARIO_WITH_SEEDS(the_leader_replaces_two_hung_members_once_others_have_their_votes, 2) {
        cp->settings.max_unhealthy.value = 100;
        mending_cluster_up(5, 0);

        machine_hang(member_with(MEMBER_STANDBY, NULL));
        machine_hang(member_with(MEMBER_VOTER, NULL));
        WITHIN(2 * REPLACED_WITHIN, world.n_repairs == 2);
        converge();
}

SCENARIO_WITH_SEEDS(a_node_that_boots_sick_is_restarted_though_its_daemon_keeps_dying, 2) {
        mending_workers_up(2);
        Machine *m = any_of(work);

        sickness_catch(m, LASTING);
        machine_reboot(m, true);
        for (int i = 0; i < 2; i++) {
                pass(3 * MINUTE);
                daemon_kill(m, SEC);
        }
        WITHIN(MINUTE, m->chart.n_restarts == 1);
}

SCENARIO(a_member_that_starts_again_after_a_failed_handover_does_not_say_that_it_is_well) {
        mending_cluster_up(2, 0);
        Machine *voter = member_with(MEMBER_VOTER, NULL);

        cp->suspended = true;
        world.weather.failed_handovers = 1000;
        fleet_terminate(voter);
        WITHIN(3 * MINUTE, voter->k8s.stopped);
        WITHIN(2 * MINUTE, !voter->k8s.stopped);
        THROUGHOUT(5 * SEC, !is_well(voter) || api_is_reachable(voter));
}

SCENARIO(no_member_says_that_it_is_well_once_it_sees_no_quorum) {
        mending_cluster_up(3, 0);
        Machine *m = cluster_leader();

        m->k8s.shell_broken_until = world.now + 5 * MINUTE;
        WITHIN(2 * MINUTE, daemon_status(m).quorum_unseen);
        assert_false(is_well(m));
        WITHIN(6 * MINUTE, is_well(m));
}

static bool is_given_up(const Machine *m) {
        return m->unhealthy;
}

static Machine *sick_node_about_to_be_replaced(const Fleet *fleet) {
        mending_cluster_up(fleet == cp ? 3 : 1, fleet == work);
        Machine *m = any_of(fleet);

        sickness_catch(m, LASTING);
        pass(REPLACE_AFTER - 10 * SEC);
        return m;
}

static void replace_with_a_blow(const Fleet *fleet) {
        Machine *m = sick_node_about_to_be_replaced(fleet);

        strike_at_a_step(m, is_given_up);
        WITHIN(30 * MINUTE, m->unhealthy);
        converge();
        assert_int_equal(world.n_repairs, 1);
}

SCENARIO_WITH_SEEDS(a_workers_replacement_resumes_after_a_kill_or_reboot_at_every_step, SEEDS_FOR_EVERY_STEP / 2) {
        replace_with_a_blow(work);
}

SCENARIO_WITH_SEEDS(a_members_replacement_resumes_after_a_kill_or_reboot_at_every_step, SEEDS_FOR_EVERY_STEP * 3 / 4) {
        replace_with_a_blow(cp);
}

static void recover_and_lose_state(const Fleet *fleet) {
        Machine *m = sick_node_about_to_be_replaced(fleet);

        if (run_to_a_step(m, is_given_up)) {
                sickness_cure_by_hand(m);
                daemon_lose_state(m, scenario_seed % 4 < 2);
        }
        pass(MINUTE);
        converge();
}

SCENARIO_WITH_SEEDS(a_worker_that_recovers_and_loses_its_state_leaves_nothing_behind, SEEDS_FOR_EVERY_STEP / 2) {
        recover_and_lose_state(work);
}

SCENARIO_WITH_SEEDS(a_member_that_recovers_and_loses_its_state_leaves_nothing_behind, SEEDS_FOR_EVERY_STEP * 3 / 4) {
        recover_and_lose_state(cp);
}
