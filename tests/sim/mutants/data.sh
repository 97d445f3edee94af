# shellcheck shell=bash
# Backups, restores and recoveries. Read by ../mutants.sh.

mutant "data: a backup is no older than the one before it" \
        a_stalled_leaders_older_backup_does_not_get_on_top seeds \
        ../model/backup.c 's/return archive->revision > newest->revision;/return true;/'

mutant "data: nothing from before a restore is listed" \
        a_stalled_leader_uploads_old_data_after_a_restore scenario-only \
        ../model/backup.c 's/archive->revision < head->floor)/false)/'

mutant "data: another generation's head is left alone" \
        another_clusters_or_generations_head_is_left_alone scenario-only \
        ../model/backup.c 's/if (!streq(archive->generation, head->generation) ||/if (/' \
        backup/head.c 's/ && streq(head->generation, c->saved->microk8s.generation);/;/'

mutant "data: an archive stays when the reply to its listing is lost" \
        a_lost_reply_to_the_heads_write_costs_no_archive seeds \
        backup/archive.c 's/^static bool record_failed(.*{$/& if (r->error < 0) archive_discard(c, \&c->backup->attempt.archive);/'

mutant "data: an earlier job's archive does not count" \
        a_backup_that_began_earlier_does_not_count_as_the_final_one scenario-only \
        backup/archive.c 's/if (!streq(r->archive->id, a->archive.id))/if (false)/'

mutant "data: any member backs up if the leader does not" \
        another_member_backs_up_when_the_leaders_disk_is_full scenario-only \
        backup/schedule.c 's/if (c->now < s->not_before ||/if (!lease_is_ours(c) || c->now < s->not_before ||/'

mutant "data: an alarm when backups stop" \
        a_job_that_hangs_raises_the_alarm scenario-only \
        backup/schedule.c 's/if (!s->alarmed && core_due(/if (false \&\& core_due(/'

mutant "data: an error of the bucket never means no backups" \
        a_denied_silent_or_foreign_bucket_never_means_no_backups seeds \
        backup/restore-choice.c 's/^static bool choice_failed(.*{$/& if (r->error == -EACCES) { found_empty(c); return true; }/'

mutant "data: only refound founds over damaged backups" \
        with_every_backup_damaged_only_refound_founds seeds \
        backup/restore-choice.c 's/choice_give_up(c, "Every backup is damaged.*/choice_found_empty(c);/'

mutant "data: archives without a head bar an empty cluster" \
        archives_that_have_lost_their_head_bar_an_empty_cluster scenario-only \
        backup/restore-choice.c 's/if (head->has_strays)/if (false)/'

mutant "data: only a damaged backup is passed over" \
        a_full_disk_is_not_taken_for_a_damaged_backup seeds \
        backup/restore-choice.c 's/if (r->error == -EBADMSG)/if (r->error < 0 \&\& r->error != -EPROTONOSUPPORT)/'

mutant "data: a backup of a later version is awaited" \
        a_backup_of_a_later_version_is_not_passed_over scenario-only \
        backup/restore-choice.c 's/if (r->error == -EBADMSG)/if (r->error == -EBADMSG || r->error == -EPROTONOSUPPORT)/'

mutant "data: an old backup needs consent while workers run" \
        an_old_backup_waits_for_recover_while_workers_run scenario-only \
        backup/restore-choice.c 's/choice->archive.taken >= lost_at - fresh/true/'

mutant "data: refound gives up the archives" \
        a_total_loss_just_after_refound_does_not_bring_the_old_cluster_back seeds \
        ../model/backup.c 's/head->n_archives = 0;//'

mutant "data: refound counts for one founding" \
        refound_does_not_outlast_the_founding_that_it_was_for scenario-only \
        microk8s/found.c 's/c->microk8s->saved->refound = false;//'

mutant "data: each restore raises the revisions further" \
        a_second_restore_of_one_backup_raises_the_revisions_again seeds \
        ../model/backup.c 's/highest = MAX(head->floor, revision);/highest = revision;/'

mutant "data: a restore keeps the generation" \
        a_lost_control_plane_comes_back_with_its_workers seeds \
        backup/restore-choice.c 's/choice->clones ? own_claim(c) : head->generation/own_claim(c)/'

mutant "data: a restorer that fails is no member" \
        a_restore_that_fails_halfway_does_not_send_the_workers_away scenario-only \
        microk8s/roster-entry.c 's/ && !restore_is_under_way(c)//'

mutant "data: only workers without a Node are replaced" \
        a_lost_control_plane_comes_back_with_its_workers seeds \
        backup/stranded.c 's/ || has_node(r, worker->text))/)/'

mutant "data: stranded workers go a few at a time" \
        workers_that_joined_after_the_backup_are_replaced_a_few_at_a_time scenario-only \
        backup/stranded.c 's/if (n_busy + n_stranded++ >= AT_ONCE)/if (n_stranded++ >= 100)/'

mutant "data: the final backup waits for every API server" \
        the_final_backup_waits_for_the_last_api_server seeds \
        backup/closing.c 's/ && !census_find_laggard(c, true))/)/'

mutant "data: hooks are held for the final backup" \
        hooks_are_held_until_the_bucket_takes_the_final_backup seeds \
        depart/causes.c 's/(s->others_stay || saves_data)/s->others_stay/'

mutant "data: a final backup counts only in its epoch" \
        a_final_backup_of_an_earlier_epoch_does_not_count scenario-only \
        backup/closing.c 's/ && newest->epoch == head_epoch(&b->head))/)/'

mutant "data: the end of the control plane is saved" \
        a_daemon_that_is_down_until_after_the_drain_still_takes_the_final_backup scenario-only \
        depart/departure.c 's/depart->saved = saved;/& saved->control_plane_ends = false;/'

mutant "data: a deletion lets no member go before the roster is read" \
        a_daemon_that_stalls_on_seeing_a_deletion_still_takes_the_final_backup scenario-only \
        depart/teardown.c 's/others_stay = !teardown_ends_control_plane(c);/others_stay = false;/'

mutant "data: a deletion waits only two minutes" \
        a_deletion_waits_two_minutes_for_the_bucket_and_says_so scenario-only \
        depart/causes.c 's/s->deleted_since != 0 && saves_data/false/'

mutant "data: no closing while a member stays" \
        a_leaver_joins_no_closing_while_members_stay scenario-only \
        backup/closing.c 's/if (!one_stays)/if (true)/'

mutant "data: no recovery unasked without auto" \
        two_of_three_voters_are_lost_and_recover_brings_it_back scenario-only \
        backup/recovery.c 's/c->settings.on_lost_quorum == ON_LOST_QUORUM_AUTO && //'

mutant "data: auto needs EC2's word" \
        auto_does_nothing_while_the_voters_are_only_down scenario-only \
        backup/recovery.c 's/if (n_terminated > 0 && 2 \* n_terminated >= n_voters)/if (true)/'

mutant "data: every living instance pledges" \
        a_released_agent_holds_up_the_recovery_until_it_is_upgraded scenario-only \
        backup/recovery.c 's/laggard = census_find_laggard(c, false);/laggard = NULL;/'

mutant "data: the census asks the tags too" \
        a_cut_off_member_of_five_recovers_nothing scenario-only \
        backup/standstill.c 's/if (instance->enrolled == ENROLLED_CONTROL_PLANE &&/if (false \&\&/'

mutant "data: a quorum calls the recovery off" \
        a_quorum_that_comes_back_calls_the_recovery_off scenario-only \
        backup/recovery.c 's/if (r->error == 0 && is_open)/if (false)/'

mutant "data: a lapse makes a late naming fail" \
        a_naming_that_arrives_after_the_lapse_fails scenario-only \
        backup/recovery.c 's/standstill_write(c, on_lapsed, recovery_glance);/on_lapsed(c, NULL);/'

mutant "data: the newest data is named" \
        the_survivor_is_the_member_with_the_newest_data scenario-only \
        backup/recovery.c 's/pledge->revision > (best ? best->revision : 0)/pledge->revision > 0 \&\& (!best || pledge->revision < best->revision)/'

mutant "data: members measure again before they stop" \
        a_member_whose_data_has_grown_since_its_pledge_takes_over scenario-only \
        backup/recovery.c 's/r->error == 0 ? r->number : 0/0/'

mutant "data: the survivor waits for all to stop" \
        the_survivor_waits_until_every_other_member_has_stopped scenario-only \
        backup/recovery.c 's/laggard = census_find_laggard(c, true);/laggard = NULL;/'

mutant "data: the others wait for the survivor's check" \
        the_others_keep_their_data_until_the_survivor_has_checked_its_own scenario-only \
        backup/recovery.c 's/else if (item->kind == STANDSTILL_NAMED)/else if (is_stopped \&\& item->kind == STANDSTILL_NAMED \&\& !streq(item->survivor, c->identity.instance) \&\& !census_find_laggard(c, true)) recovery_give_way(c); &/'

mutant "data: a newer backup beats the survivor" \
        a_backup_that_is_newer_than_the_survivor_is_restored_instead seeds \
        backup/survivor.c 's/\.revision > s->pledged/.revision < 0/'

mutant "data: the survivor gives way only to a backup that is newer than its log" \
        a_survivor_whose_dump_lacks_the_end_of_its_log_does_not_give_way_to_an_older_backup scenario-only \
        backup/survivor.c 's/MAX(s->pledged, r->number)/s->pledged/'

mutant "data: the survivor gives way only to a backup that is whole" \
        a_survivor_does_not_give_way_to_a_damaged_backup scenario-only \
        backup/survivor.c 's/rival_is_checked = r->error == 0/rival_is_checked = true/; s/if (r->error == 0 ||/if (true ||/'

mutant "data: a member that was left behind gives way" \
        an_old_member_that_comes_back_after_the_recovery_gives_way scenario-only \
        backup/recovery.c 's/if (r->error == 0 && members_have_majority(r->members))/if (false)/'

mutant "data: a member that gave way is never started again" \
        a_member_that_gave_way_and_loses_its_state_file_stays_stopped scenario-only \
        microk8s/find-place.c 's/was_dropped ? STANDING_LEFT : //'

mutant "data: auto does not depend on the list of voters" \
        auto_recovers_though_the_list_of_voters_is_out_of_date scenario-only \
        backup/recovery.c 's/else if (one_is_gone)/else if (false)/'

mutant "data: auto begins only if all who are left can be reached" \
        auto_waits_for_a_voter_that_is_only_cut_off scenario-only \
        backup/recovery.c 's/r->error == -EHOSTDOWN/r->error < 0/'

mutant "data: auto waits out a restart" \
        auto_waits_for_a_voter_that_restarts scenario-only \
        backup/recovery.c 's/core_patience(c, FOR_GOOD_AFTER)/USEC_PER_SEC/'

mutant "data: only a joiner may go without a dump" \
        a_member_that_cannot_be_dumped_is_not_taken_for_one_without_data scenario-only \
        backup/recovery.c 's/ && !c->saved->microk8s.settled//'

mutant "data: a joiner may go without a dump" \
        a_joiner_whose_dqlite_never_ran_does_not_bar_the_restore scenario-only \
        backup/recovery.c 's/ && !may_go_undumped(c, r)//'

mutant "data: a joiner need not take the final backup" \
        a_joiner_whose_dqlite_never_ran_does_not_hold_up_a_scale_to_zero scenario-only \
        backup/closing.c 's/ || is_joiner ||/ ||/'

mutant "data: the loss is dated by the last quorum" \
        a_backup_from_just_before_the_loss_is_restored_however_long_a_survivor_led scenario-only \
        backup/restore-choice.c 's/r->lease->quorum_at > 0 ?/false ?/'

mutant "data: a survivor does not go on over a backup that needs another image" \
        a_survivor_does_not_go_on_over_a_newer_backup_that_needs_another_image scenario-only \
        backup/survivor.c 's/n_unusable += r->error == -EBADMSG/& || needs_other_image/'

mutant "data: an old member's Node is deleted without its labels" \
        the_unlabelled_node_of_an_old_member_is_deleted_after_the_restore scenario-only \
        leader/remove-dead.c 's/if (is_unlabelled_ex_member(pass, node))/if (false)/'

mutant "data: a member needs neither its state file nor the table to find its place" \
        members_that_lose_their_state_files_with_the_table_keep_their_cluster scenario-only \
        microk8s/find-place.c 's/else if (c->saved->microk8s.settled ||/else if (/'

mutant "data: a restore that has lost its state file makes way" \
        a_founder_that_loses_its_state_file_in_a_restore_makes_way_for_the_next scenario-only \
        microk8s/find-place.c 's/if (is_stopped && roster->n_entries == 1 /if (false /'

mutant "data: a scale to zero waits for a recovery" \
        a_scale_to_zero_in_mid_recovery_still_saves_the_survivors_data scenario-only \
        platform.c 's/= closing_needs_time/= closing_applies/'

mutant "data: a member that only waits to leave can begin a recovery" \
        a_joiner_that_is_terminated_without_a_quorum_does_not_bar_the_restore scenario-only \
        microk8s/leave.c 's/sees_no_leader = r->error < 0;/sees_no_leader = false;/'

mutant "closing: a member goes on from its pledge" \
        a_member_that_loses_its_state_file_goes_on_closing_while_members_stay scenario-only \
        backup/closing.c 's/if (standstill_find(r->standstill, c->identity.instance))/if (false)/'

mutant "recovery: a joiner remembers that it never finished" \
        a_joiner_whose_dqlite_never_ran_still_knows_that_without_its_state_file scenario-only \
        microk8s/find-place.c 's/ && was_half_joined/ \&\& false/'

mutant "recovery: a joiner without a list asks the living" \
        a_joiner_that_has_no_list_of_members_does_not_bar_the_restore scenario-only \
        backup/recovery.c 's/settled ? 0 : census->n_living/settled * 0/'

mutant "recovery: a member remembers that it has given way" \
        a_member_that_has_given_way_is_replaced_though_it_loses_its_state_file scenario-only \
        ../model/saved.c 's/ && saved->self.replace/ \&\& false/'

mutant "recovery: the leader removes a stopped leaver's tag" \
        a_leaver_that_is_stopped_before_it_can_remove_its_tag_bars_no_restore scenario-only \
        leader/remove-dead.c 's/is_dropped && is_stopped(pass, dead)/false/'

mutant "recovery: a joiner misses its peers" \
        a_joiner_whose_dqlite_never_ran_does_not_bar_the_restore_though_the_table_is_emptied scenario-only \
        backup/recovery.c 's/one_is_gone |= !census_has_address(c, peer->text);/;/'
