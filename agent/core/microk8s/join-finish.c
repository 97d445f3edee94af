/* What a control-plane node does between being in dqlite and waiting to be Ready. */

#include <errno.h>

#include "core/join/join.h"
#include "core/microk8s/private.h"
#include "model/quorum.h"

#define POLL (500 * USEC_PER_MSEC)
/* dqlite is first asked for its failure domain, which may take 3 s. */
#define RESTART_SHOWS_WITHIN (8 * USEC_PER_SEC)

static Step finish_watch, finish_mark;
static Reply on_saved_as_inside, on_roster_to_restart, on_members_to_restart, on_restarted, on_roster_to_mark,
        on_marked_as_member, on_addons;

/* The restart below outlives the task or the daemon that asked for it. Until it shows, others would count on a vote
 * that is about to go. */
bool finish_holds_turn(Core *c) {
        return c->saved->microk8s.domain_set && !c->saved->microk8s.settled && !c->microk8s->joiner.restart_is_over &&
               !core_due(c, MAX(c->microk8s->joiner.restart_asked_at, c->started_at) + RESTART_SHOWS_WITHIN);
}

void finish_skip(Core *c) {
        c->microk8s->saved->settled = true;
}

void finish_begin(Core *c) {
        c->microk8s->joiner.patience_ends = 0;
        if (c->saved->microk8s.settled || c->settings.role == ROLE_WORKER)
                join_await_ready(c);
        else
                task_need(c, DO(ACTION_SAVE), on_saved_as_inside, finish_begin);
}

static void on_saved_as_inside(Core *c, const Result *r) {
        if (c->saved->microk8s.n_peers == 0) {
                finish_mark(c);
                return;
        }
        c->microk8s->joiner.patience_ends = c->now + USEC_PER_MINUTE;
        finish_watch(c);
}

/* A joiner's dqlite may start before it knows its failure domain, and reads that only at a start. The restart is
 * made while this node still has the turn, and only if the others can do without it. */
static void finish_probe(Core *c) {
        task_ask(c,
                 DO(ACTION_MEMBERS, .addresses = c->saved->microk8s.peers, .n = c->saved->microk8s.n_peers,
                    .flag = true),
                 on_members_to_restart);
}

static void finish_watch(Core *c) {
        if (c->saved->microk8s.domain_set)
                finish_probe(c);
        else
                task_need(c, DO(ACTION_ROSTER_READ), on_roster_to_restart, finish_watch);
}

static void on_roster_to_restart(Core *c, const Result *r) {
        const Entry *own = roster_find(r->roster, c->identity.instance);

        if (!own || own->state != ENTRY_JOINING) {
                core_log(c, LEVEL_WARNING,
                         "This node's failure domain takes effect at dqlite's next start, as it is no longer this "
                         "node's turn to change the control plane.");
                c->microk8s->saved->domain_set = true;
        }
        finish_probe(c);
}

static void on_members_to_restart(Core *c, const Result *r) {
        const Member *own = r->error == 0 ? members_find(r->members, c->identity.address) : NULL;
        char why[REASON_SIZE] = "this node's dqlite to answer";
        Microk8sSaved *s = c->microk8s->saved;

        if (finish_holds_turn(c))
                task_sleep(c, POLL, finish_watch);
        else if (own && own->answers && s->domain_set) {
                peers_remember(c, r->members);
                finish_mark(c);
        } else if (own && own->answers &&
                   (own->role != MEMBER_VOTER ||
                    (r->members->n >= 3 && members_can_spare(r->members, own->address, why)))) {
                s->domain_set = true;
                c->microk8s->joiner.restart_asked_at = c->now;
                task_waiting_for(c, "dqlite to run in this zone's failure domain");
                task_ask(c, DO(ACTION_SET_FAILURE_DOMAIN), on_restarted);
        } else if (c->now < c->microk8s->joiner.patience_ends)
                task_wait(c, POLL, finish_watch, "%s", why);
        else {
                if (!s->domain_set)
                        core_log(c, LEVEL_WARNING,
                                 "This node's failure domain takes effect at dqlite's next start; a restart now "
                                 "would have to wait for %s.",
                                 why);
                s->domain_set = true;
                finish_mark(c);
        }
}

static void on_restarted(Core *c, const Result *r) {
        if (r->error == -EBUSY && c->now < c->microk8s->joiner.patience_ends) {
                task_failed(c, r);
                c->microk8s->saved->domain_set = false;
                task_retry(c, finish_watch);
                return;
        }
        task_failed(c, r);
        c->microk8s->joiner.restart_is_over = true;
        c->microk8s->joiner.patience_ends = c->now + USEC_PER_MINUTE;
        finish_watch(c);
}

static void finish_mark(Core *c) {
        task_need(c, DO(ACTION_ROSTER_READ), on_roster_to_mark, finish_mark);
}

static void on_roster_to_mark(Core *c, const Result *r) {
        Roster roster = *r->roster;
        Entry *own = entry_claim(c, &roster);

        if (!own) {
                task_retry(c, finish_mark);
                return;
        }
        own->state = ENTRY_MEMBER;
        roster_write(c, &roster, on_marked_as_member, finish_mark);
}

/* Add-ons that change arguments call every Node, so they come before this node can lead and admit anyone. */
static void finish_addons(Core *c) {
        task_waiting_for(c, "MicroK8s to enable the add-ons");
        task_need(c, DO(ACTION_ENABLE_ADDONS), on_addons, finish_addons);
}

static void on_marked_as_member(Core *c, const Result *r) {
        if (node_is_founder(c) && !c->saved->backup.restored)
                finish_addons(c);
        else
                on_addons(c, r);
}

static void on_addons(Core *c, const Result *r) {
        c->microk8s->saved->settled = true;
        join_await_ready(c);
}
