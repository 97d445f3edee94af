/* Takes a node out of its MicroK8s cluster.
 *
 * A member waits until the others can do without it, takes the roster's turn, and checks once more. The rest is
 * in leave-stop.c. */

#include <errno.h>

#include "core/backup/backup.h"
#include "core/depart/depart.h"
#include "core/join/join.h"
#include "core/microk8s/private.h"
#include "core/self/self.h"
#include "model/quorum.h"

#define POLL USEC_PER_SEC
/* A role that is denied the roster for this long will not get it. */
#define DENIAL_PATIENCE (30 * USEC_PER_SEC)
/* Members that have no roster to give them the turn go by the clock. */
#define SLOT (45 * USEC_PER_SEC)

static Step leave_inspect;
static Reply on_cancelled, on_installation_after_cancel, on_half_joined, on_members_to_leave, on_roster_to_leave,
        on_roster_to_wait, on_turn_given_back, on_turn_taken;

bool leave_must_wait(const Core *c) {
        return revive_is_under_way(c) || recovery_has_stopped_node(c);
}

bool leave_needs_leader(const Core *c) {
        return c->microk8s->leaver.needs_leader;
}

static usec_t leave_forced_at(const Core *c) {
        return departure_window(c).until - departure_leave_reserve(c) / 2;
}

/* The instance is about to vanish. A clean stop is better than that, provided that the others keep their quorum. */
bool leave_is_forced(const Core *c) {
        return departure_is_final(c) && c->now >= leave_forced_at(c) && notice_is_sure(c);
}

void leave_finish(Core *c, Standing standing) {
        standing_enter(c, standing);
        departure_finish(c);
}

void leave_begin(Core *c) {
        Standing standing = c->saved->join.standing;

        c->microk8s->leaver.has_turn = false;
        if (closing_applies(c))
                closing_begin(c);
        else if (standing == STANDING_OUTSIDE || standing == STANDING_LEFT ||
                 (teardown_ends_control_plane(c) && standing != STANDING_STOPPING))
                departure_finish(c);
        else if (standing == STANDING_JOIN_RAN)
                task_ask(c, DO(ACTION_JOIN_CANCEL), on_cancelled);
        else if (c->settings.role == ROLE_WORKER)
                leave_finish(c, STANDING_LEFT);
        else if (standing == STANDING_STOPPING)
                leave_stop_again(c);
        else
                leave_check(c);
}

static void on_cancelled(Core *c, const Result *r) {
        leave_inspect(c);
}

static void leave_inspect(Core *c) {
        task_need(c, DO(ACTION_INSPECT), on_installation_after_cancel, leave_inspect);
}

static void on_installation_after_cancel(Core *c, const Result *r) {
        const Microk8sSaved *s = c->microk8s->saved;

        disk_note(c, r->installation);
        if (r->installation->join_running)
                task_wait(c, POLL / 4, leave_begin, "`microk8s join` to end");
        else if (r->installation->state == LOCAL_FRESH)
                leave_finish(c, STANDING_OUTSIDE);
        else if (c->settings.role == ROLE_WORKER)
                leave_finish(c, STANDING_LEFT);
        else
                task_ask(c, DO(ACTION_MEMBERS, .addresses = s->peers, .n = s->n_peers), on_half_joined);
}

static void on_half_joined(Core *c, const Result *r) {
        bool admitted = c->microk8s->joiner.local.state == LOCAL_CLUSTERED;

        if (r->error == 0 ? members_find(r->members, c->identity.address) != NULL : admitted) {
                standing_enter(c, STANDING_INSIDE);
                leave_check(c);
                return;
        }
        /* Its dqlite is still knocking, and must not get in once the entry is gone. */
        standing_enter(c, STANDING_STOPPING);
        leave_stop(c);
}

void leave_check(Core *c) {
        const Microk8sSaved *s = c->microk8s->saved;

        if (teardown_ends_control_plane(c))
                leave_begin(c);
        else if (c->microk8s->leaver.asks_peers)
                task_ask(c, DO(ACTION_MEMBERS, .addresses = s->peers, .n = s->n_peers, .flag = true),
                         on_members_to_leave);
        else
                task_ask(c, DO(ACTION_MEMBERS, .flag = true), on_members_to_leave);
}

/* Waiting is done as a `member`: an entry in transit would keep out the very joiner that we may be waiting for. */
static void leave_wait(Core *c, const char *why) {
        if (c->platform.has_roster && (c->saved->microk8s.marked || !c->saved->microk8s.settled) &&
            !finish_holds_turn(c)) {
                task_waiting_for(c, "%s", why);
                task_ask(c, DO(ACTION_ROSTER_READ), on_roster_to_wait);
        } else
                task_wait(c, POLL, leave_check, "%s", why);
}

static void on_roster_to_wait(Core *c, const Result *r) {
        if (task_failed(c, r)) {
                task_retry(c, leave_check);
                return;
        }

        Roster roster = *r->roster;
        /* A joiner may know only the node that admitted it, and only a voter names dqlite's leader. */
        if (!c->saved->microk8s.settled)
                peers_add_roster(c, &roster);
        if (turn_give_back(c, &roster))
                roster_write(c, &roster, on_turn_given_back, leave_check);
        else
                task_sleep(c, core_jitter(c, POLL), leave_check);
}

static void leave_as_last(Core *c) {
        const Saved *s = c->saved;
        bool holds_nothing = !s->join.was_ready && node_is_founder(c);

        if (teardown_ends_control_plane(c)) {
                leave_begin(c);
                return;
        }
        if (holds_nothing || leave_is_forced(c)) {
                leave_finish(c, STANDING_INSIDE);
                return;
        }
        c->microk8s->leaver.needs_leader = true;
        departure_set_successor(c, false); /* the others went first, so back to carrying the pods */
        leave_wait(c, departure_is_final(c)
                              ? "a replacement to join, as this node holds the cluster's only data"
                              : "a replacement to join, as this node holds the cluster's only data; raise "
                                "the group's desired capacity to launch one");
}

static void leave_commit(Core *c) {
        peers_remember(c, &c->microk8s->leaver.members);
        standing_enter(c, STANDING_STOPPING);
        leave_stop(c);
}

/* `rival` is the address of the member that has the turn instead, if that is known. */
static void leave_without_turn(Core *c, const char *rival) {
        c->microk8s->leaver.has_turn = true;
        TEXT_SET(c->microk8s->leaver.rival, rival);
        leave_check(c);
}

static void leave_by_the_clock(Core *c, const char *cause) {
        usec_t wait = members_slot_wait(&c->microk8s->leaver.members, c->identity.address, core_patience(c, SLOT),
                                        core_aws_now(c));

        /* Without a hook, the instance is shutting down already. */
        if (wait > 0 && !leave_is_forced(c) && c->saved->self.hooks.terminate > 0) {
                task_wait(c, MIN(wait, MAX(leave_forced_at(c) - c->now, POLL)), leave_check,
                          "its time slot to leave, which the control-plane nodes take from the clock because %s",
                          cause);
                return;
        }
        leave_without_turn(c, "");
}

static void on_members_to_leave(Core *c, const Result *r) {
        Members *members = &c->microk8s->leaver.members;
        const Saved *s = c->saved;
        bool has_turn = c->microk8s->leaver.has_turn;
        char why[REASON_SIZE];

        c->microk8s->leaver.has_turn = false;
        c->microk8s->leaver.needs_leader &= r->error < 0;
        if (r->error == 0 || error_is_leaderless(r->error)) /* a shell that fails says nothing of the quorum */
                c->microk8s->leaver.sees_no_leader = r->error < 0;
        /* A joiner whose dqlite has never run has no list of its own. */
        c->microk8s->leaver.asks_peers ^= r->error < 0 && !s->microk8s.settled && s->microk8s.n_peers > 0;
        if (task_failed(c, r)) {
                /* Left running when forced: if it is only being stopped, its return may restore the quorum. */
                if (leave_is_forced(c) || (!s->join.was_ready && node_is_founder(c)))
                        leave_finish(c, STANDING_INSIDE);
                else
                        leave_wait(c, "dqlite's quorum, without which this node's data may be the only copy");
                return;
        }

        members_copy(c, members, r->members);
        if (!members_find(members, c->identity.address)) {
                leave_commit(c);
                return;
        }
        if (members->n == 1) {
                leave_as_last(c);
                return;
        }

        const char *rival = has_turn ? c->microk8s->leaver.rival : "";
        bool is_spare = members_can_spare(members, c->identity.address, why);
        bool may_go = leave_is_forced(c) ? members_keep_quorum(members, c->identity.address, rival) : is_spare;
        if (!may_go) {
                c->microk8s->leaver.needs_leader = members_find_silent(members, c->identity.address);
                leave_wait(c, is_spare ? "another control-plane node to finish joining or leaving" : why);
        } else if (has_turn) {
                if (leave_is_forced(c) && (!is_spare || !s->microk8s.marked))
                        core_log(c, LEVEL_WARNING, "The deadline is near: leaving dqlite without waiting any longer.");
                leave_commit(c);
        } else if (!c->platform.has_roster || entry_is_missing(c))
                leave_by_the_clock(c, "this node is not in the roster");
        else
                task_ask(c, DO(ACTION_ROSTER_READ), on_roster_to_leave);
}

/* No hook waits for a call that is denied. */
static bool roster_failed(Core *c, const Result *r) {
        Leaver *l = &c->microk8s->leaver;

        if (r->error == 0)
                return false;
        if (r->error != -EAGAIN)
                task_failed(c, r);
        if (r->error != -EACCES)
                l->denied_since = 0;
        else if (l->denied_since == 0)
                l->denied_since = c->now;

        if (r->error != -EAGAIN && leave_is_forced(c))
                leave_without_turn(c, "");
        else if (l->denied_since != 0 && c->now >= l->denied_since + core_patience(c, DENIAL_PATIENCE))
                leave_by_the_clock(c, "this instance's role is denied the table's item `roster`");
        else
                task_retry(c, leave_check);
        return true;
}

static void on_roster_to_leave(Core *c, const Result *r) {
        char why[REASON_SIZE];

        if (roster_failed(c, r))
                return;

        Roster roster = *r->roster;
        const Entry *rival = roster_in_transit(&roster, c->identity.instance);
        bool is_free = roster.n_entries == 0 || turn_is_free(c, &roster, c->identity.instance, why);
        if (is_free && turn_claim(c, &roster))
                roster_write(c, &roster, on_turn_taken, NULL);
        else if (leave_is_forced(c))
                leave_without_turn(c, rival ? rival->address : "");
        else if (is_free)
                task_retry(c, leave_check);
        else
                leave_wait(c, why);
}

static void on_turn_given_back(Core *c, const Result *r) {
        c->microk8s->saved->marked = false;
        leave_check(c);
}

/* The list that we judged by is older than the turn, so it is read once more. */
static void on_turn_taken(Core *c, const Result *r) {
        if (roster_failed(c, r))
                return;
        c->microk8s->leaver.denied_since = 0;
        c->microk8s->leaver.has_turn = c->saved->microk8s.marked;
        c->microk8s->leaver.rival[0] = '\0';
        leave_check(c);
}
