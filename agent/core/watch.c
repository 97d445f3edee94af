/* A MicroK8s node's regular look at its own cluster. While all is well it calls no AWS API. */

#include "core/internal.h"

#define RECHECK (2 * USEC_PER_SEC)
/* An election or the first join's restart takes seconds. */
#define TROUBLE_AFTER (30 * USEC_PER_SEC)

static Step watch_begin;
static Reply on_members, on_node, on_roster, on_repaired;

void watch_steer(Core *c) {
        const Saved *s = &c->saved;
        bool wanted = c->settings.type == CLUSTER_MICROK8S && s->standing == STANDING_INSIDE && !s->withdrawn &&
                      !node_has_failed(c) && (s->was_ready || c->settings.role == ROLE_WORKER);

        task_keep(c, TASK_WATCH, wanted, watch_begin);
}

static void watch_begin(Core *c) {
        if (node_holds_datastore(c))
                task_ask(c, DO(ACTION_MEMBERS), on_members);
        else
                task_ask(c, DO(ACTION_NODE_GET), on_node);
}

static usec_t trouble_span(Core *c, usec_t *since) {
        if (*since == 0)
                *since = c->now;
        return c->now - *since;
}

static void watch_again(Core *c, usec_t trouble) {
        task_sleep(c, core_jitter(c, MIN(MAX(RECHECK, trouble / 4), c->settings.reconcile)), watch_begin);
}

static void watch_no_leader(Core *c) {
        const char *report = "dqlite has lost its quorum, so the Kubernetes API is down. Start any control-plane "
                             "instance that is stopped. If they are gone, follow \"Lost quorum\" in muster's "
                             "docs/recovery.md; muster does not repair this unasked.";
        Watch *w = &c->watch;
        usec_t trouble = trouble_span(c, &w->leaderless_since);

        if (trouble >= core_patience(c, TROUBLE_AFTER)) {
                /* A survivor may come to lead only later: after a boot, it is the lost quorum that lets it. */
                bool speaks = c->leader || c->settings.mode == COORDINATION_JOULE;

                if (speaks && !w->alarmed)
                        announce_alarm(c, report);
                w->alarmed |= speaks;
                if (!w->quorum_lost)
                        reconcile_soon(c);
                w->quorum_lost = true;
                w->unfit = false;
                task_complain(c, "%s", report);
                task_waiting_for(c, "dqlite's quorum to return");
        }
        watch_again(c, trouble);
}

static void watch_rest(Core *c) {
        task_sleep(c, c->settings.reconcile, watch_begin);
}

static void on_unhealthy(Core *c, const Result *r) {
        watch_rest(c);
}

/* Removed by hand, or by a leader that stalled as it removed this address's previous owner. It goes by way of its
 * terminate hook, and so is drained. One that is stopped may be a spare copy in a recovery from lost quorum. */
static void on_expelled(Core *c, const Result *r) {
        bool replace = c->settings.on_failure == ON_FAILURE_ABANDON && c->settings.mode == COORDINATION_TABLE &&
                       !r->installation->stopped && !c->saved.adopted;

        task_complain(c, "dqlite no longer lists this node (%s), and it cannot join again. %s", c->identity.address,
                      replace ? "Having it replaced." : "Terminate this instance.");
        if (replace)
                task_need(c, DO(ACTION_SET_UNHEALTHY), on_unhealthy, watch_begin);
        else
                watch_rest(c);
}

static void on_members(Core *c, const Result *r) {
        Watch *w = &c->watch;

        if (r->error < 0) {
                watch_no_leader(c);
                return;
        }
        if (w->quorum_lost) {
                core_log(c, LEVEL_INFO, "dqlite has its quorum again.");
                task_recover(c);
                task_done_waiting(c);
                w->failing_since = 0;
        }
        w->quorum_lost = w->alarmed = false;
        w->leaderless_since = 0;

        Members members;
        members_copy(c, &members, r->members);
        w->expelled = !members_find(&members, c->identity.address);
        if (!w->expelled && members.n > 1 && c->saved.n_peers == 0)
                peers_remember(c, &members);
        if (w->expelled && !departure_is_final(c))
                task_need(c, DO(ACTION_INSPECT), on_expelled, watch_begin);
        else
                task_ask(c, DO(ACTION_NODE_GET), on_node);
}

/* A worker that has lost its state file learns again whose it is, while that cluster still answers. */
static void on_generation(Core *c, const Result *r) {
        FOREACH(entry, r->roster->entries, r->roster->n_entries)
                if (entry->state == ENTRY_MEMBER)
                        TEXT_SET(c->saved.generation, r->roster->generation);
        watch_rest(c);
}

static void on_node(Core *c, const Result *r) {
        Watch *w = &c->watch;

        if (r->error == 0) {
                w->failing_since = 0;
                w->unfit = false;
                if (c->settings.role == ROLE_WORKER && c->settings.mode == COORDINATION_TABLE &&
                    isempty(c->saved.generation))
                        task_need(c, DO(ACTION_ROSTER_READ), on_generation, watch_begin);
                else
                        watch_rest(c);
                return;
        }

        usec_t trouble = trouble_span(c, &w->failing_since);
        if (trouble > 0)
                task_failed(c, r);
        if (node_holds_datastore(c))
                w->unfit = trouble >= core_patience(c, TROUBLE_AFTER);
        else if (trouble > 0) {
                task_ask(c, DO(ACTION_ROSTER_READ), on_roster);
                return;
        }
        watch_again(c, trouble);
}

/* A worker reaches the API through a proxy that learns of new API servers only from the ones it knows. */
static void on_roster(Core *c, const Result *r) {
        Address addresses[ROSTER_MAX];
        size_t n = 0;

        if (r->error == 0)
                FOREACH(entry, r->roster->entries, r->roster->n_entries)
                        if (entry->state == ENTRY_MEMBER)
                                TEXT_SET(addresses[n++].text, entry->address);

        if (n == 0)
                watch_again(c, c->now - c->watch.failing_since);
        else if (isempty(c->saved.generation) || streq(r->roster->generation, c->saved.generation))
                task_ask(c, DO(ACTION_PROXY_REPAIR, .addresses = addresses, .n = n), on_repaired);
        else {
                c->saved.standing = STANDING_LEFT;
                failure_declare(c, true, "The cluster was founded anew, and this worker belongs to the old one.");
        }
}

static void on_repaired(Core *c, const Result *r) {
        if (!task_failed(c, r) && r->flag)
                core_log(c, LEVEL_WARNING, "Gave the API proxy the roster's list of control-plane nodes.");
        watch_again(c, c->now - c->watch.failing_since);
}
