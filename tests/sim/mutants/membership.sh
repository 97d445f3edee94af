# shellcheck shell=bash
# Starting a cluster, joining and leaving it, hooks and pods. Read by ../mutants.sh.

mutant "no founding while another instance is tagged as enrolled" \
        an_emptied_table_founds_nothing seeds \
        microk8s/found.c 's/if (instance->enrolled != ENROLLED_WORKER)/if (false)/; s/^\( *\)worker = instance;/\1if (instance->enrolled == ENROLLED_WORKER) worker = instance;/'

mutant "shutdown: it hurries the pods of a node that was leaving anyway" \
        a_shutdown_in_mid_scale_in_hurries_the_pods_and_answers_the_hook scenario-only \
        depart/causes.c 's/ && shutdown_presses(c)/ \&\& !departure_is_final(c)/'

mutant "shutdown: the only member does not leave for it" \
        a_shutdown_does_not_cost_the_only_member_its_data scenario-only \
        depart/causes.c 's/ && shutdown_presses(c)//'

mutant "shutdown: the next boot undoes its drain" \
        a_reboot_is_held_for_the_drain_and_undone_at_the_next_boot scenario-only \
        self/shutdown.c 's/!streq(s->self.shutdown_boot, c->boot_id) || //'

mutant "no founding unasked while old workers run" \
        total_loss_waits_for_refound_while_workers_run seeds \
        microk8s/found.c 's/return c->saved->microk8s.refound ? NULL : worker;/return NULL;/'

mutant "a joiner that gives up withdraws its entry" \
        a_joiner_that_gives_up_withdraws_its_entry seeds \
        microk8s/roster-entry.c 's/if (own && (c->saved->join.standing == STANDING_LEFT || .*/if (own \&\& c->saved->join.standing == STANDING_LEFT) {/'

mutant "a joiner withdraws when all other entries are terminated" \
        a_joiner_withdraws_when_all_others_are_terminated seeds \
        microk8s/join.c 's/else if (living > 0) {/else if (living > 0 || roster_find(roster, c->identity.instance)) {/'

mutant "a leaver waits until every member answers" \
        a_leaver_waits_as_a_member_until_all_answer seeds \
        ../model/quorum.c 's/if (silent) {/if (false) {/'

mutant "a leaver waits until the roles have settled" \
        a_second_leaver_waits_for_the_roles_to_settle seeds \
        ../model/quorum.c 's/return voters == settled;/return true;/'

mutant "a leaver does its waiting as a member" \
        a_leaver_waits_as_a_member_until_all_answer seeds \
        microk8s/leave.c 's/if (!may_go) {/if (c->saved->microk8s.marked \&\& !may_go) {/; s/(c->saved->microk8s.marked || !c->saved->microk8s.settled)/!c->saved->microk8s.settled/'

mutant "a leaver unmarks its entry when it must wait after all" \
        a_leaver_unmarks_itself_when_a_member_falls_silent seeds \
        microk8s/roster-turn.c 's/if (!own || (own->state == ENTRY_MEMBER .*/if (!own || own->state != ENTRY_JOINING) {/'

mutant "the last member holds its hook" \
        the_last_member_holds_on_until_it_is_relieved seeds \
        microk8s/last-member.c 's/if (r->members->n > 2 ||/if (r->members->n != 2 ||/' \
        microk8s/leave.c 's/if (holds_nothing ||/if (true ||/'

mutant "a leaver waits for its turn" \
        all_three_are_replaced_at_once_and_the_quorum_holds seeds \
        microk8s/leave.c 's/bool is_free = roster.n_entries == 0/bool is_free = true/'

mutant "a node in mid-change takes a lost turn back" \
        a_joiner_takes_its_turn_back scenario-only \
        microk8s/roster-turn.c 's/in_mid_change && /false \&\& /'

mutant "a rebuilt roster gives no turn at first" \
        a_rebuilt_roster_gives_no_turn_at_first scenario-only \
        microk8s/roster-turn.c 's/if (has_turn || /if (true || /'

mutant "a list that comes after a stall is not acted on" \
        a_stalled_leaver_does_not_act_on_an_old_list scenario-only \
        task-table.c 's/? &stale : r;/? r : r;/'

mutant "a member that dqlite has dropped is replaced" \
        a_member_that_a_stalled_leader_removed_is_drained_and_replaced scenario-only \
        microk8s/health.c 's/h->expelled = /h->expelled = false \&\& /'

mutant "only a notice that IMDS has just confirmed forces a departure" \
        a_member_that_wakes_past_an_old_deadline_stays scenario-only \
        microk8s/leave.c 's/notice_is_sure(c)/true/'

mutant "only a notice that IMDS has just confirmed breaks a budget" \
        maintenance_that_is_cancelled_during_a_stall_breaks_no_budget scenario-only \
        depart/timing.c 's/notice_is_sure(c)/true/'

mutant "pods: a build is awaited" \
        a_build_outlasts_the_drains_timeout_and_finishes seeds \
        depart/fate.c 's/pod_claim(pod) && !pod->finished/false/'

mutant "pods: a graver cause does not begin the wait again" \
        neither_a_restart_nor_a_graver_cause_prolongs_the_wait scenario-only \
        depart/drain.c 's/s->volumes_since = 0;/& s->wait_since = c->now;/'

mutant "pods: an awaited pod gets its grace before a deadline" \
        spot_evicts_a_build_in_time_for_its_grace scenario-only \
        depart/fate.c 's/- MIN(pod->grace, u->grace_max) //'

mutant "pods: a new deadline ends the pause between two lists" \
        a_teardown_evicts_a_build_at_once scenario-only \
        depart/pods.c 's/d->rests_by != 0/false/'

mutant "pods: a drain that awaits pods is not overdue" \
        a_reboot_waits_for_a_build scenario-only \
        depart/timing.c 's/c->depart->drain.n_first > 0/true/'

mutant "pods: nothing is awaited on a dead node" \
        a_node_that_stays_not_ready_awaits_no_build scenario-only \
        depart/timing.c 's/waiting_is_vain(c) ?/false ?/'

mutant "pods: a Node that cannot be read is not taken for dead" \
        an_outage_of_the_api_does_not_count_as_time_not_ready scenario-only \
        repair/watch.c 's/MAX(since, c->repair->watch.readable_since)/since/'

mutant "a failed node drains before it lets its instance go" \
        a_failed_node_drains_before_it_answers_the_terminate_hook scenario-only \
        self/lifecycle-hooks.c 's/ && !drains//'

mutant "the launch hook waits for the start-up taints" \
        the_launch_hook_waits_for_the_startup_taints_once scenario-only \
        self/lifecycle-hooks.c 's/node_takes_pods/node_is_ready/'

mutant "a leaver stops in time to answer its hook" \
        a_leaver_that_spot_overtakes_still_answers_its_hook scenario-only \
        depart/departure.c 's/core_due(c, departure_answer_time(c))/core_due(c, departure_window(c).until)/'

mutant "a daemon that overslept looks at its hooks again" \
        a_round_trip_to_the_pool_that_the_daemon_never_saw_gets_its_answer scenario-only \
        core.c 's/lifecycle_restart(c);/;/'

mutant "a failed member may lead, to remove the dead" \
        a_failed_member_that_is_left_alone_removes_the_dead scenario-only \
        microk8s/leave.c 's/= members_find_silent(members, c->identity.address);/= false;/'

mutant "a joiner that has stopped looks again whether it got in" \
        a_joiner_that_is_handed_the_only_vote_as_it_backs_out_starts_again scenario-only \
        microk8s/leave-stop.c 's/if (r->installation->state == LOCAL_JOINING)/if (c->microk8s->joiner.local.state == LOCAL_JOINING)/'

mutant "a joiner keeps the turn until its restart shows" \
        a_joiner_that_is_killed_keeps_the_turn_until_its_restart_shows scenario-only \
        microk8s/join-finish.c 's/return c->saved->microk8s.domain_set && /return false \&\& /'

mutant "the quorum is lost only if every member that runs was reached" \
        silence_of_members_that_run_proves_no_loss scenario-only \
        microk8s/outage.c 's/r->error == -EHOSTDOWN ? OUTAGE_LOST/true ? OUTAGE_LOST/'

mutant "a broken shell is no lost quorum" \
        a_leader_with_a_broken_shell_yields_and_says_so seeds \
        microk8s/outage.c 's/outage_conclude(c, OUTAGE_TOOL,/outage_conclude(c, OUTAGE_LOST,/'

mutant "a frozen member cures itself" \
        frozen_survivors_work_again_within_90_seconds seeds \
        microk8s/revive.c 's/bool due = /bool due = false \&\& /'

mutant "frozen members take turns" \
        frozen_survivors_work_again_within_90_seconds seeds \
        microk8s/revive.c 's/if (roster.n_entries > 0 && !turn_is_free(/if (false \&\& !turn_is_free(/'

mutant "a task that ends while it is wanted begins again" \
        a_task_that_ends_as_it_gets_new_work_runs_again scenario-only \
        task.c 's/if (wanted && !task_is_busy(c, id))/if (false)/'

mutant "a joiner proves its rights" \
        a_joiner_without_its_rights_changes_nothing scenario-only \
        microk8s/join.c 's/if (!c->microk8s->joiner.has_rights)/if (false)/'

mutant "a hook is answered before its cap" \
        the_last_member_answers_at_the_cap seeds \
        ../model/cloud.c 's/WAIT_MAX) - TIMEOUTS_SPARE/WAIT_MAX) + 20 * TIMEOUTS_SPARE/'

mutant "a hook gets heartbeats in time" \
        the_last_member_holds_on_until_it_is_relieved seeds \
        self/lifecycle-hooks.c 's|task_sleep(c, timeout / HEARTBEATS_PER_TIMEOUT,|task_sleep(c, timeout * 2,|'

mutant "a joiner without a list of its own asks its peers, to back out" \
        a_joiner_whose_dqlite_never_runs_backs_out_although_its_first_question_fails scenario-only \
        microk8s/leave.c 's/else if (c->microk8s->leaver.asks_peers)/else if (false)/'

mutant "no deadline stops a member that the others need" \
        a_voter_that_the_others_need_serves_until_spot_takes_it scenario-only \
        ../model/quorum.c 's/return 2 \* (n_staying .*/return true;/'

mutant "a member without time for the turn counts its holder as gone" \
        a_voter_without_time_for_the_turn_counts_its_holder_as_gone scenario-only \
        microk8s/leave.c 's/rival ? rival->address : ""/""/'

mutant "a stop that is resumed looks at dqlite again" \
        a_leaver_that_comes_back_before_its_stop_looks_again scenario-only \
        microk8s/leave.c 's/leave_stop_again(c);/leave_stop(c);/'

mutant "members without a roster leave by the clock" \
        two_members_in_joules_mode_that_hooks_hold_leave_one_after_the_other scenario-only \
        microk8s/leave.c 's/if (wait > 0 && /if (false \&\& /'

mutant "admission: a batch ends with the lease" \
        a_batch_ends_with_the_lease scenario-only \
        task.c 's/^                branch_take(c->scheduler, branch);/break;/'

mutant "a joiner that must leave asks the whole roster" \
        a_joiner_that_knows_only_a_standby_finds_the_quorum_and_leaves scenario-only \
        microk8s/leave.c 's/peers_add_roster(c, &roster);/;/'

mutant "a Spot deadline follows the promptest reply" \
        a_spot_notice_that_arrives_late_moves_no_deadline scenario-only \
        self/notices.c 's/s->spot.until = MIN(.*/;/'

mutant "Joule's mode: a leaver's Node goes before its hook ends" \
        in_joules_mode_a_newcomer_is_not_taken_for_a_leaver_whose_hook_outlasts_it scenario-only \
        joule/remove-dead.c 's/placement && placement_is_terminating(placement)/false/'

mutant "a second kill needs a timeout that the first should have cured" \
        old_timeouts_are_no_reason_for_a_second_kill scenario-only \
        microk8s/revive.c 's/h->timed_out_at >= c->saved/c->now >= c->saved/'
