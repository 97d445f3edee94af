# shellcheck shell=bash
# The lease, admission, protection and the removal of terminated nodes. Read by ../mutants.sh.

mutant "the leader never drops a living joiner's entry" \
        a_stalled_joiner_keeps_its_entry seeds \
        leader/remove-dead.c 's/return is_terminated(c, entry->instance, entry->recorded) ||/& (entry->state == ENTRY_JOINING \&\& core_aws_now(c) > entry->recorded + USEC_PER_MINUTE) ||/'

mutant "the last member keeps leading" \
        the_last_member_holds_on_until_it_is_relieved seeds \
        leader/lease.c 's/if (s->join.standing != STANDING_INSIDE || s->depart.finished)/if (s->join.standing != STANDING_INSIDE || departure_is_final(c))/'

mutant "the dead are removed without a turn" \
        the_dead_are_removed_while_another_has_the_turn seeds \
        leader/remove-dead.c 's/^\( *\)if (has_gone(c, entry)) {/\1if (has_gone(c, entry) \&\& !roster_in_transit(\&pass->roster, entry->instance)) {/'

mutant "a joiner's Node carries its address" \
        a_joiner_that_dies_before_kubelet_reports_is_no_stray scenario-only \
        leader/admit.c 's/TEXT_SET(m->request.node.address,/streq("",/'

mutant "a stopped member that dqlite does not list loses its entry" \
        a_leaver_that_could_not_remove_its_entry_loses_it_when_it_is_stopped scenario-only \
        leader/remove-dead.c 's/ && is_stopped(pass, entry))/ \&\& false)/'

mutant "protection yields to a maximum lifetime" \
        protection_keeps_no_voter_past_the_maximum_lifetime scenario-only \
        leader/protect.c 's/ && !group->has_lifetime//'

mutant "a stalled leader lifts the protection that it placed too late" \
        protection_that_a_stalled_leader_places_too_late_is_lifted scenario-only \
        leader/protect.c 's/!isempty(c->leader->protecting.instance)/false/'

mutant "the lease outlasts one slow renewal" \
        one_slow_or_failed_renewal_does_not_end_a_lead scenario-only \
        leader/lease.c 's|return MIN(MAX(c->settings.lease \* 2 / 3, .*|return c->settings.lease / 2;|'

mutant "a leader without a quorum yields" \
        a_leader_that_is_cut_off_yields_and_says_so scenario-only \
        leader/lease.c 's/is_free || is_yielded/is_free/'

mutant "a pause between two looks at the lease" \
        a_thousand_idle_workers_cost_no_more_than_ten scenario-only \
        leader/lease.c 's|task_sleep(c, MIN(period, left .*, lease_read);|task_sleep(c, 0, lease_read);|'

mutant "a step that ends" \
        all_three_are_replaced_at_once_and_the_quorum_holds seeds \
        leader/reconcile.c 's|task_sleep(c, MIN(USEC_PER_SEC, .*, reconcile_idle);|task_sleep(c, 0, reconcile_idle);|'

mutant "admission: only so many at once" \
        a_crowd_is_admitted_eight_at_a_time scenario-only \
        leader/admit.c 's/? 1 : AT_ONCE/? 1 : BATCH_MAX/'

mutant "admission: the first join has no company" \
        the_first_join_has_no_company_in_its_batch scenario-only \
        leader/admit.c 's/batch->unbound ? 1 : AT_ONCE/AT_ONCE/'

mutant "admission: a control-plane node is judged alone" \
        control_plane_nodes_in_a_crowd_are_judged_alone scenario-only \
        leader/requests.c 's/node.role == ROLE_CONTROL_PLANE/node.role == -1/'

mutant "admission: an instance's requests do not race" \
        copies_of_a_request_in_one_batch_get_one_ticket scenario-only \
        leader/requests.c 's/streq((\*other)->sender, m->sender)/false/'

mutant "admission: an earlier request overwrites no ticket" \
        a_late_copy_of_an_earlier_request_does_not_overwrite_the_ticket scenario-only \
        leader/requests.c 's/m->sent < grant->sent/false/'

mutant "admission: the cluster is asked again after a slow answer from AWS" \
        the_cluster_is_asked_again_when_aws_was_slow scenario-only \
        leader/vet.c 's/c->now <= batch->cluster_seen_at + SEEN_FRESH/true/'

mutant "admission: old look-ups are not acted on" \
        the_rest_of_a_slow_batch_is_looked_up_again scenario-only \
        leader/admit.c 's/ && c->now < batch->vetted_at + VETTED_FRESH//'

mutant "admission: a throttled look-up is repeated" \
        a_short_throttle_sends_no_joiner_back scenario-only \
        leader/vet.c 's/return r->error == -EBUSY/return false/'

mutant "a claim is not dropped on a list of the groups that is older than it" \
        protection_that_an_earlier_leader_places_during_a_pass_is_lifted scenario-only \
        leader/protect.c 's/return entry->is_protected && !(before/return false \&\& !(before/'

mutant "protection is placed only by a roster that was just read" \
        no_protection_is_placed_by_a_roster_that_is_only_remembered scenario-only \
        leader/protect.c 's/ && (writable || !wanted)//'

mutant "EC2 is asked again after a throttle" \
        an_instance_that_stops_during_a_throttle_gets_no_ticket scenario-only \
        leader/vet.c 's/if (batch->was_throttled)/if (false)/'
