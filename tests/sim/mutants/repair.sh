# shellcheck shell=bash
# Restarts, replacements and reboots. Read by ../mutants.sh.

mutant "repair: a lost state file does not free the permit for a reboot" \
        a_state_file_that_is_lost_after_the_order_to_reboot_does_not_free_the_permit scenario-only \
        repair/entry.c 's/if (isempty(s->ordered_boot) && /if (false \&\& /'

mutant "repair: a node in a warm pool keeps no permit" \
        a_holder_that_is_stopped_in_a_warm_pool_gives_up_its_permit scenario-only \
        repair/audit.c 's/return placement && placement->lifecycle == LIFECYCLE_WARM/return false/'

mutant "repair: a Node must be sick for restart_after" \
        a_restart_cures_a_sick_node_a_dead_kubelet_and_a_deleted_node seeds \
        repair/restart.c 's/since + c->settings.restart_after/since/'

mutant "repair: one restart for each illness" \
        an_incurable_node_is_restarted_once_drained_and_replaced seeds \
        repair/restart.c 's/s->restarted_at == 0 \&\&/(s->restarted_at == 0 || c->now > s->restarted_at + 3 * USEC_PER_MINUTE) \&\&/'

mutant "repair: a new illness gets a new restart" \
        a_restart_cures_a_sick_node_a_dead_kubelet_and_a_deleted_node scenario-only \
        repair/watch.c 's/^ *s->restarted_at = 0;/;/'

mutant "repair: without the API a dead kubelet is restarted" \
        a_member_whose_api_server_has_died_with_kubelet_is_restarted seeds \
        repair/restart.c 's/c->repair->watch.service_down_since/0/'

mutant "repair: a Node must be sick for replace_after" \
        an_incurable_node_is_restarted_once_drained_and_replaced seeds \
        repair/wish.c 's/s->not_ready_since + c->settings.replace_after/s->not_ready_since/'

mutant "repair: the drain comes before the order" \
        an_incurable_node_is_restarted_once_drained_and_replaced seeds \
        repair/holder.c 's/s->depart.drain == DRAIN_DONE/true/'

mutant "repair: a sick node goes when its drain is overdue" \
        a_node_that_cannot_be_drained_is_replaced_all_the_same scenario-only \
        repair/holder.c 's/s->repair.permit == PERMIT_REPLACE && drain_is_overdue(c)/false/'

mutant "repair: a node that recovers gives up" \
        a_node_that_recovers_in_mid_drain_stays scenario-only \
        repair/holder.c 's/else if (!wish_still_holds(c, kind))/else if (false)/'

mutant "repair: no order after a stall" \
        a_node_that_recovers_while_its_daemon_stalls_stays scenario-only \
        repair/permit.c 's/round->read_at < c->awake_since/false/'

mutant "repair: the veto" \
        a_veto_bars_the_restart_and_the_replacement scenario-only \
        repair/repair.c 's/if (s->repair.vetoed)/if (false)/'

mutant "repair: the leader heeds the veto" \
        a_veto_bars_the_restart_and_the_replacement scenario-only \
        repair/hung.c 's/!s->vetoed/true/'

mutant "repair: an operator's drain bars a repair" \
        a_sick_node_that_an_operator_has_drained_is_left_alone scenario-only \
        repair/repair.c 's/(automatic || !cause_has/(!cause_has/'

mutant "repair: the leader heeds an operator's drain" \
        a_sick_node_that_an_operator_has_drained_is_left_alone scenario-only \
        repair/hung.c 's/ && s->drained_by_hand)/ \&\& false)/'

mutant "repair: no permit without the API" \
        nothing_is_permitted_while_the_api_is_down_or_just_after scenario-only \
        repair/repair.c 's/if (!watch_reaches_api(c) || .*/if (false)/'

mutant "repair: a Node gets time after an outage of the API" \
        nothing_is_permitted_while_the_api_is_down_or_just_after scenario-only \
        repair/wish.c 's/watch.readable_since + settling/watch.readable_since/'

mutant "repair: a reboot's pause is not a replacement's" \
        a_reboot_that_is_called_off_does_not_delay_a_replacement scenario-only \
        repair/wish.c 's/pause_is_over(c, s->replace_not_before)/pause_is_over(c, s->reboot_not_before)/'

mutant "repair: an order that comes to nothing is given up" \
        a_node_that_its_group_does_not_replace_says_so_and_frees_its_permit scenario-only \
        repair/holder.c 's/s->ordered_at + c->settings.join_timeout/USEC_NEVER/'

mutant "repair: a new daemon repeats the order" \
        an_order_that_dies_with_its_daemon_is_given_again scenario-only \
        repair/holder.c 's/ && !c->repair->has_ordered/ \&\& false/'

mutant "repair: a member holds the turn" \
        no_member_leaves_while_one_reboots scenario-only \
        repair/holder.c 's/if (!holder_needs_turn(c))/if (!c->repair->round.claims_turn)/'

mutant "repair: a member waits for the turn" \
        a_member_is_not_rebooted_while_another_has_the_turn scenario-only \
        microk8s/absence.c 's/else if (!turn_is_free(.*/else if (false)/'

mutant "repair: the only voter stays" \
        the_only_voter_is_neither_replaced_nor_rebooted scenario-only \
        ../model/quorum.c 's/if (members->n < 3 && (/if (false \&\& (/'

mutant "repair: the members are asked again after the drain" \
        a_member_is_not_rebooted_if_another_falls_silent_during_its_drain scenario-only \
        repair/permit.c 's/absence_claim(c, c->identity.address, on_turn_to_go_on, permit_begin)/on_turn_to_go_on(c, NULL)/'

mutant "repair: a member waits while its group changes" \
        a_member_is_not_rebooted_while_its_group_launches scenario-only \
        repair/entry.c 's/audit_found_joiner_or_leaver(c, petition.group)/false/'

mutant "repair: a member in a long drain makes way for a joiner" \
        a_member_in_a_long_drain_makes_way_for_a_joiner scenario-only \
        repair/permit.c 's/own_entry_make_way(c);/;/'

mutant "repair: a member that awaits its end frees the turn" \
        a_member_that_awaits_its_end_lets_its_replacement_join_first scenario-only \
        repair/holder.c 's/(holder_is_draining(c) || c->repair/(s->permit != PERMIT_NONE || c->repair/'

mutant "repair: the leader frees the turn of a hung member that it replaces" \
        a_member_that_awaits_its_end_lets_its_replacement_join_first scenario-only \
        leader/remove-dead.c 's/if (turn_is_forfeit(c, entry))/if (false)/'

mutant "repair: a drained member frees the turn while AWS fails" \
        a_drained_member_does_not_keep_the_turn_while_aws_fails scenario-only \
        repair/holder.c 's/heard_at + repair_round_patience(c)/USEC_NEVER/'

mutant "repair: a member that comes back sick frees the turn" \
        a_member_that_comes_back_sick_keeps_its_permit_and_not_the_turn scenario-only \
        repair/holder.c 's/s->rebooted_at != 0 && watch_is_booting(c)/s->rebooted_at != 0/'

mutant "repair: the mark alone proves no drain" \
        a_member_that_loses_its_state_in_mid_drain_is_still_drained_before_it_goes scenario-only \
        microk8s/find-place.c 's/^        place_take(c);/&\n        if (s->marked) drain_assume_done(c);/'

mutant "repair: the leader replaces a machine that hangs" \
        the_leader_replaces_a_machine_that_hangs_or_cannot_reach_the_api scenario-only \
        repair/permit.c 's/hung_take(c);/;/'

mutant "repair: the leader waits longer than a daemon would" \
        the_leader_replaces_a_machine_that_hangs_or_cannot_reach_the_api scenario-only \
        repair/hung.c 's/c->settings.replace_after + hung_margin(c)/c->settings.replace_after/'

mutant "repair: the leader replaces only the silent" \
        the_leader_leaves_a_node_whose_kubelet_reports_to_its_own_daemon scenario-only \
        repair/hung.c 's/ && s->silent && !s->vetoed/ \&\& !s->vetoed/'

mutant "kubelite: the leader takes the turn for a member whose dqlite answers" \
        a_member_with_a_dead_kubelite_is_replaced_and_leaves_at_once scenario-only \
        repair/hung.c 's/ && member && member->answers;/ \&\& false;/'

mutant "kubelite: no permit without the turn" \
        a_member_with_a_dead_kubelite_waits_for_the_turn scenario-only \
        repair/permit.c "s/c->repair->round.turn_for\[0\] = .*/;/"

mutant "kubelite: the quorum must be able to lose the member" \
        the_only_voter_stays_though_its_kubelite_is_dead scenario-only \
        repair/hung.c 's/return members_can_lose(.*/return true;/' \
        microk8s/absence.c 's/&members, a->address/\&members, c->identity.address/'

mutant "kubelite: a member that is going comes first" \
        a_member_with_a_dead_kubelite_waits_for_one_that_is_going scenario-only \
        repair/hung.c 's/!audit_found_joiner_or_leaver(c, s->group)/true/'

mutant "kubelite: the next leader repeats the order" \
        a_leader_that_dies_before_its_order_for_a_member_leaves_it_to_the_next scenario-only \
        repair/hung.c 's/ || order_is_due(c, s))/)/'

mutant "kubelite: no drain waits for a dead API server" \
        a_member_with_a_dead_kubelite_is_replaced_and_leaves_at_once scenario-only \
        depart/drain.c 's/going && drain_is_impossible(c)/false/'

mutant "kubelite: a drain waits for an API server that has just died" \
        a_member_whose_kubelite_is_dead_for_a_moment_is_drained scenario-only \
        repair/watch.c 's/c->now - w->unreadable_since/USEC_PER_HOUR/'

mutant "repair: the leader keeps a member while a voter is silent" \
        the_leader_keeps_a_hung_member_while_a_voter_is_silent scenario-only \
        repair/hung.c 's/return members_have_all_voters(&h->members);/return true;/'

mutant "repair: two silent members do not wait for each other" \
        the_leader_replaces_two_hung_members_once_others_have_their_votes scenario-only \
        repair/hung.c 's/return members_have_all_voters(&h->members);/return false;/'

mutant "repair: the grace after a boot outlasts no daemon" \
        a_node_that_boots_sick_is_restarted_though_its_daemon_keeps_dying scenario-only \
        repair/watch.c 's/c->now < c->saved->repair.started_at/c->now < c->started_at/'

mutant "repair: a member that starts again is not yet well" \
        a_member_that_starts_again_after_a_failed_handover_does_not_say_that_it_is_well scenario-only \
        repair/watch.c 's/w->ready &= wanted;//'

mutant "repair: the leader lists no passing illness" \
        nodes_that_are_not_ready_for_a_minute_raise_no_alarm scenario-only \
        repair/hung.c 's/s->not_ready_since + repair_settling_time(c)/s->not_ready_since/'

mutant "repair: a node lists no passing illness" \
        nodes_that_are_not_ready_for_a_minute_raise_no_alarm scenario-only \
        repair/intent.c 's/ + repair_settling_time(c)//'

mutant "repair: the brake" \
        a_fault_that_hits_every_node_replaces_none_and_is_told_once scenario-only \
        repair/rules.c 's/if (p->automatic && /if (false \&\& /; s/if (rules_cool_down(c, group))/if (false)/'

mutant "repair: the brake counts in each group" \
        the_brake_counts_in_each_group scenario-only \
        ../model/permits.c 's/is_too_many(n, each->size, each->limit)/false/'

mutant "repair: the brake counts in the cluster" \
        the_brake_counts_in_the_whole_cluster scenario-only \
        ../model/permits.c 's/is_too_many(n_in_all, permits->size, each->limit)/false/'

mutant "repair: the brake is judged again after the drain" \
        the_brake_is_judged_again_after_the_drain scenario-only \
        repair/entry.c 's/if (rules_object_to_going_on(c, &petition, why))/if (false)/'

mutant "repair: the brake cools down" \
        the_last_to_recover_from_a_common_fault_is_given_time scenario-only \
        repair/rules.c 's/if (rules_cool_down(c, group))/if (false)/'

mutant "repair: the others get time to list themselves" \
        after_an_outage_of_the_table_the_sick_are_counted_first scenario-only \
        repair/rules.c 's/own->seen + repair_settling_time(c)/0/'

mutant "repair: a replacement that falls sick waits for retry" \
        a_replacement_that_falls_sick_in_turn_waits_for_retry scenario-only \
        repair/rules.c 's/return group->first_repair != 0/return false/'

mutant "repair: an old node has inherited nothing" \
        an_old_node_is_replaced_although_another_was scenario-only \
        repair/rules.c 's/ && born > group->first_repair//'

mutant "repair: one teller" \
        a_fault_that_hits_every_node_replaces_none_and_is_told_once scenario-only \
        repair/alarms.c 's/if (streq(permits->tellers\[alarm\], c->identity.instance) && /if (/'

mutant "repair: a teller tells again of a new incident" \
        a_fault_that_hits_every_node_replaces_none_and_is_told_once scenario-only \
        repair/alarms.c 's/c->repair->alarms_told\[alarm\] = false;//'

mutant "repair: a count that hovers is one incident" \
        a_count_that_hovers_about_the_limit_is_told_once scenario-only \
        repair/alarms.c 's/if (alarm == ALARM_BRAKE && /if (false \&\& /'

mutant "repair: an audit is claimed first" \
        a_thousand_workers_that_wait_or_are_sick_share_one_audit scenario-only \
        repair/permit.c 's/return c->now < c->repair->audit_owed_until ||/return core_aws_now(c) > round->permits->audited_at + c->settings.reconcile ||/'

mutant "repair: a group has few permits" \
        a_trial_goes_alone_and_then_a_tenth_of_the_group scenario-only \
        repair/rules.c 's/--n_free == 0/false/'

mutant "repair: a group has five permits at most" \
        a_large_group_has_five_permits scenario-only \
        repair/rules.c 's/PERMITS_PER_GROUP_MAX = 5/PERMITS_PER_GROUP_MAX = 50/'

mutant "repair: one member at a time has a permit" \
        members_of_two_groups_are_replaced_one_at_a_time scenario-only \
        repair/rules.c 's/(p->control_plane && other->control_plane)/false/'

mutant "repair: a trial goes alone" \
        a_trial_goes_alone_and_then_a_tenth_of_the_group scenario-only \
        repair/rules.c 's/other->is_trial && /false \&\& /'

mutant "repair: a reboot that ends well proves the update" \
        a_trial_goes_alone_and_then_a_tenth_of_the_group scenario-only \
        repair/holder.c 's/r->proven_at = r->saved->rebooted_at;//'

mutant "repair: the window" \
        a_required_reboot_waits_for_its_window_and_an_ordered_one_does_not scenario-only \
        repair/wish.c 's/c->now + timetable_wait(.*/c->now);/'

mutant "repair: a sick node is not rebooted unasked" \
        a_sick_node_is_rebooted_only_by_the_operator scenario-only \
        repair/wish.c 's/ && c->repair->watch.ready//'

mutant "repair: nor one that falls sick in mid-drain" \
        a_node_that_falls_sick_in_mid_drain_is_not_rebooted_unasked scenario-only \
        repair/wish.c 's/ && c->saved->repair.not_ready_since == 0//'

mutant "repair: an overdue node stops the roll" \
        an_overdue_node_stops_a_roll_that_has_passed_its_trial scenario-only \
        repair/rules.c 's/if (permit_entry_is_overdue(other, now) && /if (false \&\& /'

mutant "repair: a node that dies in its reboot halts the roll" \
        a_node_that_does_not_come_back_stops_the_roll_and_its_end_halts_it seeds \
        repair/rules.c 's/if (!isempty(permits->halted_by))/if (false)/'

mutant "repair: retry lifts the halt" \
        a_node_that_does_not_come_back_stops_the_roll_and_its_end_halts_it scenario-only \
        repair/permit.c 's/rules_resume(round->permits);/;/'

mutant "repair: a replacement looks out for the node before it" \
        a_lone_reboot_that_ends_in_a_termination_is_told_with_no_setting_and_no_leader scenario-only \
        repair/intent.c 's/ || may_replace_a_holder(c)//'

mutant "repair: no timer frees a permit" \
        a_holder_that_stalls_keeps_its_permit scenario-only \
        repair/audit.c 's/if (is_gone || (/if (is_gone || age > 10 * USEC_PER_MINUTE || (/'

mutant "repair: a blocked drain ends the reboot" \
        a_blocked_drain_gives_the_permit_back_and_breaks_no_budget scenario-only \
        repair/holder.c 's/kind == PERMIT_REBOOT && drain_is_overdue(c)/false/'

mutant "repair: a reboot that is called off leaves no deadline" \
        a_sick_node_whose_reboot_is_called_off_at_the_last_moment_frees_its_permit scenario-only \
        repair/entry.c 's/ || streq(s->ordered_boot, c->boot_id)//'

mutant "repair: a drain ends when its permit is gone" \
        a_drain_whose_permit_is_lost_with_the_table_gives_way scenario-only \
        repair/entry.c 's/if (holder_is_draining(c) && entry.permit != s->permit)/if (false)/'

mutant "repair: a late write is fenced" \
        a_write_that_comes_late_leaves_no_permit scenario-only \
        repair/permit.c 's/bool must_fence = .*/bool must_fence = false;/'

mutant "repair: a node without its state looks twice" \
        a_write_that_comes_late_leaves_no_permit scenario-only \
        repair/intent.c 's/(c->saved->join.lost_state && /(false \&\& /'

mutant "repair: a daemon looks at the permits when it starts" \
        a_workers_reboot_leaves_nothing_behind_if_the_state_is_lost scenario-only \
        repair/intent.c 's/return !r->has_read || /return /'

mutant "repair: a denial is not tried again at once" \
        a_node_that_is_denied_the_permits_says_so_calmly_and_keeps_no_order scenario-only \
        repair/permit.c 's/^        permit_pause(c, c->settings.reconcile);/task_retry(c, permit_begin);/'

mutant "repair: a new Node is cordoned again" \
        a_node_that_is_registered_anew_in_mid_drain_is_cordoned_again scenario-only \
        repair/watch.c 's/task_stop(c, TASK_CORDON);/;/'

mutant "repair: a well worker makes no rounds" \
        a_thousand_idle_workers_cost_no_more_than_ten seeds \
        repair/intent.c 's/return !r->has_read || /return true || /'

mutant "repair: the status follows the Node" \
        a_restart_cures_a_sick_node_a_dead_kubelet_and_a_deleted_node seeds \
        repair/repair.c 's/if (!isempty(problem_of(c)))/if (false)/; s/ && c->repair->watch.ready)/)/'

mutant "repair: the status follows the datastore at once" \
        no_member_says_that_it_is_well_once_it_sees_no_quorum scenario-only \
        repair/repair.c 's/ && health_trouble(c))/ \&\& false)/'

mutant "repair: an order gets time after a stall" \
        a_machine_that_hangs_in_its_shutdown_keeps_its_permit_when_it_wakes scenario-only \
        repair/holder.c 's/c->awake_since + core_patience(c, SHORT_PAUSE)/0/'

mutant "repair: an operator's drain of a cordoned node shows on the Node" \
        a_node_that_hangs_while_cordoned_is_replaced_unless_an_operator_has_drained_it scenario-only \
        depart/drain.c 's/if (!cordoning && c->depart->drain.cordon_is_automatic/if (false \&\& c->now/'
