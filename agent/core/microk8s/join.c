/* Getting into a MicroK8s cluster. Every attempt starts here, by looking at what is really so: no exit code is
 * believed, and no memory of an earlier attempt. */

#include <errno.h>

#include "core/backup/backup.h"
#include "core/join/join.h"
#include "core/microk8s/private.h"
#include "core/self/self.h"
#include "model/quorum.h"

#define POLL USEC_PER_SEC

static Step microk8s_join_prepare, microk8s_join_choose;
static Reply on_installation_to_join, on_cleaned, on_old_tag_removed, on_step_done, on_prepared, on_roster_to_join,
        on_members_after_join, on_entries_described;

void microk8s_join_enter(Core *c) {
        if (c->saved->join.was_ready)
                join_await_ready(c);
        else if (restore_is_under_way(c))
                restore_resume(c);
        else
                microk8s_join_begin(c);
}

void microk8s_join_forget(Core *c) {
        c->microk8s->joiner = (Joiner){ 0 };
}

void microk8s_join_begin(Core *c) {
        bool is_known_fresh = c->now < c->microk8s->joiner.fresh_until && !join_ran_programs(c);

        c->microk8s->joiner.fresh_until = 0;
        if (is_known_fresh)
                microk8s_join_prepare(c);
        else
                task_need(c, DO(ACTION_INSPECT), on_installation_to_join, microk8s_join_begin);
}

static void on_step_done(Core *c, const Result *r) {
        microk8s_join_begin(c);
}

static void microk8s_join_undo(Core *c) {
        if (!task_has_failed(c, TASK_JOIN))
                task_complain(c, "`microk8s join` left this node outside the cluster; trying again with a new token.");
        task_need(c, DO(ACTION_JOIN_CLEAN), on_cleaned, microk8s_join_begin);
}

static void on_cleaned(Core *c, const Result *r) {
        standing_enter(c, STANDING_OUTSIDE);
        task_retry(c, microk8s_join_begin);
}

bool microk8s_join_is_held_up(Core *c, const Result *r, Step *again) {
        if (r->error == -EBUSY)
                task_wait(c, POLL, again, "MicroK8s to settle (%s)", r->message);
        else if (r->error == -EADDRINUSE) /* the Pod or Service range is wrong, which no wait mends */
                failure_declare(c, false, r->message);
        else if (task_failed(c, r))
                task_retry(c, again);
        return r->error < 0;
}

static void on_finished(Core *c, const Result *r) {
        if (microk8s_join_is_held_up(c, r, microk8s_join_begin))
                return;
        if (node_holds_datastore(c))
                core_log(c, LEVEL_INFO, "Joined: dqlite lists this node, and it answers.");
        task_recover(c);
        standing_enter(c, STANDING_INSIDE);
        finish_begin(c);
}

static void on_lock_cleaned(Core *c, const Result *r) {
        task_ask(c, DO(ACTION_JOIN_FINISH), on_finished);
}

/* A join that a reboot cut short may have done its work, and still left its lock behind. */
static void microk8s_join_conclude(Core *c) {
        task_need(c, DO(ACTION_JOIN_CLEAN), on_lock_cleaned, microk8s_join_begin);
}

static void on_old_tag_removed(Core *c, const Result *r) {
        c->microk8s->saved->tagged = false;
        microk8s_join_begin(c);
}

static void on_installation_to_join(Core *c, const Result *r) {
        const Installation *local = r->installation;
        bool worker = c->settings.role == ROLE_WORKER;
        const Saved *s = c->saved;

        disk_note(c, local);
        if (local->join_running)
                task_wait(c, POLL, microk8s_join_begin, "`microk8s join` to end");
        else if (local->stopped)
                task_wait(c, 2 * POLL, microk8s_join_begin, "MicroK8s, which is stopped; run `microk8s start`");
        else if (s->join.standing == STANDING_INSIDE)
                finish_begin(c);
        else if (s->join.standing == STANDING_OUTSIDE && !isempty(local->unfinished))
                task_wait(c, POLL, microk8s_join_begin, "%s", local->unfinished);
        else if (worker && local->state == LOCAL_WORKER && s->join.was_cloned && s->join.standing == STANDING_OUTSIDE)
                microk8s_join_refuse_stranger(c);
        else if (worker && local->state == LOCAL_WORKER)
                microk8s_join_conclude(c);
        else if (s->join.standing == STANDING_JOIN_RAN && (worker || local->state == LOCAL_FRESH))
                microk8s_join_undo(c);
        else if (s->join.standing == STANDING_OUTSIDE && local->state == LOCAL_FRESH && !c->microk8s->joiner.prepared)
                microk8s_join_prepare(c);
        else if (!worker)
                task_need(c, DO(ACTION_ROSTER_READ), on_roster_to_join, microk8s_join_begin);
        else if (s->microk8s.tagged)
                task_need(c, DO(ACTION_UNTAG, .instance = c->identity.instance, .name = TAG_ENROLLED),
                          on_old_tag_removed, microk8s_join_begin);
        else if (local->state != LOCAL_FRESH)
                failure_declare(c, false,
                                "This node is to be a worker, but its MicroK8s is a member of a control "
                                "plane. Launch it from an image that was never in a cluster.");
        else
                ticket_ask(c);
}

static void on_rights(Core *c, const Result *r) {
        c->microk8s->joiner.has_rights = true;
        microk8s_join_prepare(c);
}

/* A node that got in without its rights could neither finish its join nor leave again. */
static void microk8s_join_prepare(Core *c) {
        if (!c->microk8s->joiner.has_rights) {
                task_done_waiting(c);
                task_need(c, DO(ACTION_RIGHTS_PROVE), on_rights, microk8s_join_begin);
                return;
        }

        /* The id must be on this disk before any roster can name it. */
        if (node_holds_datastore(c))
                entry_draw_disk_id(c);
        task_ask(c, DO(ACTION_PREPARE), on_prepared);
}

static void on_disk_id_saved(Core *c, const Result *r) {
        c->microk8s->joiner.prepared = true;
        task_done_waiting(c);
        microk8s_join_begin(c);
}

static void on_prepared(Core *c, const Result *r) {
        if (!microk8s_join_is_held_up(c, r, microk8s_join_begin))
                task_need(c, DO(ACTION_SAVE), on_disk_id_saved, microk8s_join_begin);
}

/* The others come first, as a half-joined node may well answer for a cluster of its own. But one that was admitted
 * may have been handed the only vote since, and then nobody else can tell it so. */
static void microk8s_join_ask_members(Core *c) {
        const Microk8sSaved *s = c->microk8s->saved;
        Address servers[ELEMENTSOF(s->peers) + 1];
        size_t n = 0;

        FOREACH(peer, s->peers, s->n_peers)
                servers[n++] = *peer;
        if (c->microk8s->joiner.local.state == LOCAL_CLUSTERED)
                TEXT_SET(servers[n++].text, c->identity.address);
        task_ask(c, DO(ACTION_MEMBERS, .addresses = servers, .n = n, .flag = true), on_members_after_join);
}

void microk8s_join_refuse_stranger(Core *c) {
        failure_spare_member(c, "MicroK8s on this disk is already in a cluster that muster did not join it to. Launch "
                                "the node from an image that was never in a cluster, or adopt it with "
                                "coordination.mode = joule.");
}

/* A founder that nobody has joined looks as fresh as a new disk, so only a human can tell the two apart. */
static void microk8s_join_refuse_other_disk(Core *c, const Entry *own) {
        if (!roster_is_only_member(&c->microk8s->joiner.roster, own)) {
                failure_declare(c, true,
                                "The roster of control-plane nodes lists this instance with another disk, so its root "
                                "volume was replaced. It cannot rejoin as the same node.");
                return;
        }
        lost_state_note(c);
        failure_spare_member(c, "The roster of control-plane nodes lists this instance, the only member, with another "
                                "disk. If only muster's state file was deleted, run `muster retry` to take its place "
                                "again. If the root volume was replaced, the data is lost: terminate the instance.");
}

static void on_roster_to_join(Core *c, const Result *r) {
        Roster *roster = &c->microk8s->joiner.roster;
        const Saved *s = c->saved;

        *roster = *r->roster;
        const Entry *own = roster_find(roster, c->identity.instance);

        if (s->join.standing == STANDING_JOIN_RAN) {
                peers_add_roster(c, roster);
                microk8s_join_ask_members(c);
        } else if (own && (isempty(s->microk8s.disk_id) || !streq(own->disk_id, s->microk8s.disk_id)))
                microk8s_join_refuse_other_disk(c, own);
        else if (c->microk8s->joiner.local.state != LOCAL_FRESH)
                microk8s_join_refuse_stranger(c);
        else if (own && streq(roster->generation, s->microk8s.own_generation))
                found_resume(c);
        else if (s->microk8s.tagged)
                task_need(c, DO(ACTION_UNTAG, .instance = c->identity.instance, .name = TAG_ENROLLED),
                          on_old_tag_removed, microk8s_join_begin);
        else
                microk8s_join_choose(c);
}

static void on_half_join_cleaned(Core *c, const Result *r) {
        microk8s_join_choose(c);
}

static void on_members_after_join(Core *c, const Result *r) {
        const Member *own = r->error == 0 ? members_find(r->members, c->identity.address) : NULL;
        Joiner *j = &c->microk8s->joiner;
        const Microk8sSaved *s = c->microk8s->saved;

        if (own && own->answers && j->local.state == LOCAL_CLUSTERED) {
                microk8s_join_conclude(c);
                return;
        }

        j->in_doubt = r->error < 0;
        if (j->patience_ends == 0)
                j->patience_ends = c->now + core_patience(c, USEC_PER_MINUTE);
        if (c->now < j->patience_ends)
                task_wait(c, POLL, microk8s_join_begin, "dqlite to admit this node");
        else if (task_failed(c, r))
                microk8s_join_choose(c);
        else if (own) {
                task_complain(c,
                              "dqlite lists this node, but its own dqlite does not answer; removing it to try again.");
                task_need(c, DO(ACTION_MEMBER_REMOVE, .addresses = s->peers, .n = s->n_peers, .text = own->address),
                          on_step_done, microk8s_join_begin);
        } else {
                if (j->ticket.kind == ANSWER_TICKET)
                        task_complain(c, "`microk8s join` ended, but dqlite never admitted this node; check that TCP "
                                         "19001 is open between control-plane nodes. Trying again with a new token.");
                j->ticket.kind = ANSWER_NONE;
                task_need(c, DO(ACTION_JOIN_CLEAN), on_half_join_cleaned, microk8s_join_begin);
        }
}

/* Joins if any other entry is alive, and otherwise considers founding. */
static void microk8s_join_choose(Core *c) {
        const Roster *roster = &c->microk8s->joiner.roster;
        InstanceId ids[ROSTER_MAX];
        size_t n = 0;

        FOREACH(entry, roster->entries, roster->n_entries)
                if (!streq(entry->instance, c->identity.instance))
                        TEXT_SET(ids[n++].text, entry->instance);
        task_need(c, DO(ACTION_INSTANCES, .ids = ids, .n = n), on_entries_described, microk8s_join_begin);
}

/* Its restore may wait for a person, and replacing this instance would help nobody. */
static void microk8s_join_await_founder(Core *c, const char *founder) {
        join_extend(c, c->settings.join_timeout / 2);
        task_wait(c, core_patience(c, 5 * POLL), microk8s_join_begin,
                  "%s to start or restore the cluster; `muster status` there says what it waits for", founder);
}

static void on_entries_described(Core *c, const Result *r) {
        Roster *roster = &c->microk8s->joiner.roster;
        bool half_joined = c->saved->join.standing == STANDING_JOIN_RAN;
        size_t living = 0, others = 0;

        FOREACH(entry, roster->entries, roster->n_entries)
                if (!streq(entry->instance, c->identity.instance)) {
                        others++;
                        living += !instance_is_terminated(r->instances, r->n_instances, entry->instance,
                                                          core_aws_now(c) - entry->recorded);
                }

        if (half_joined && others > 0 && living == 0)
                failure_declare(c, true, "The cluster that this node was joining has lost all its other members.");
        else if (half_joined &&
                 (living == 0 || c->microk8s->joiner.in_doubt)) /* joining again could erase a voter's data */
                task_wait(c, 2 * POLL, microk8s_join_begin, "the cluster's dqlite to say whether this node has joined");
        else if (living > 0) {
                if (c->microk8s->joiner.founding || c->microk8s->joiner.awaits_refound)
                        task_done_waiting(c);
                c->microk8s->joiner.founding = c->microk8s->joiner.awaits_refound = false;
                if (restore_is_possible(c) && others == 1 && roster->n_entries == 1 &&
                    roster->entries[0].state == ENTRY_JOINING)
                        microk8s_join_await_founder(c, roster->entries[0].instance);
                else
                        ticket_ask(c);
        } else if (roster_find(roster, c->identity.instance)) {
                /* Admitted to a cluster that is no more. While our entry lives, nobody could found another. */
                roster_remove(roster, c->identity.instance);
                roster_write(c, roster, on_step_done, microk8s_join_begin);
        } else
                found_consider(c);
}
