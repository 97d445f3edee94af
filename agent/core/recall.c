/* A node whose state file was damaged finds its place again by joining. One that is being sent away joins nothing, and
 * would go with its pods and its vote. So it first finds out whether it has any. */

#include "core/internal.h"

static Step recall_begin;
static Reply on_node_name, on_installation, on_roster;

/* True while the departure must wait, which is for at most half of its time. */
bool recall_steer(Core *c) {
        const Saved *s = &c->saved;
        Window window = departure_window(c);

        bool waits = s->was_damaged && s->standing == STANDING_OUTSIDE && !s->withdrawn && departure_is_final(c) &&
                     !core_due(c, window.since + (window.until - window.since) / 2);
        task_keep(c, TASK_RECALL, waits, recall_begin);
        return waits;
}

static void recall_conclude(Core *c, bool inside) {
        Saved *s = &c->saved;

        s->was_damaged = false;
        if (!inside)
                return;
        core_log(c, LEVEL_WARNING, "This node was in service before its state file was damaged, and departs as such.");
        s->standing = STANDING_INSIDE;
        s->pre_join_done = s->was_ready = s->post_join_done = s->domain_set = s->settled = true;
        s->targets = TARGETS_UNSURE;
        s->join_deadline = c->now;
        if (node_holds_datastore(c) && c->joiner.local.stopped) {
                s->standing = STANDING_STOPPING;
                s->drain = DRAIN_DONE;
                s->pressed = s->going = true;
        }
}

static void recall_begin(Core *c) {
        task_waiting_for(c, "this node to find its place again, as its state file was damaged");
        if (c->settings.type == CLUSTER_NONE)
                recall_conclude(c, true);
        else if (!c->saved.discovered) /* the cluster's name leads to its table, or to EKS */
                task_retry(c, recall_begin);
        else
                task_need(c, DO(ACTION_NODE_NAME), on_node_name, recall_begin);
}

static void on_node_name(Core *c, const Result *r) {
        TEXT_SET(c->saved.node, r->text);
        if (c->settings.type == CLUSTER_EKS)
                recall_conclude(c, true); /* if it was not, its drain finds no pods */
        else
                task_need(c, DO(ACTION_INSPECT), on_installation, recall_begin);
}

static void on_installation(Core *c, const Result *r) {
        c->joiner.local = *r->installation;
        if (node_holds_datastore(c) && c->settings.mode == COORDINATION_TABLE)
                task_need(c, DO(ACTION_ROSTER_READ), on_roster, recall_begin);
        else
                recall_conclude(c, c->joiner.local.state != LOCAL_FRESH);
}

/* A founder that nobody has joined still looks fresh. */
static void on_roster(Core *c, const Result *r) {
        Saved *s = &c->saved;

        c->joiner.roster = *r->roster;
        const Entry *own = roster_find(&c->joiner.roster, s->instance);
        if (own) {
                TEXT_SET(s->disk_id, own->disk_id);
                s->tagged = true;
                s->marked = own->state == ENTRY_LEAVING;
        }
        /* Once MicroK8s is stopped, its own list of the members may be too old to find them by. */
        s->n_peers = 0;
        FOREACH(entry, c->joiner.roster.entries, c->joiner.roster.n_entries)
                if (entry != own)
                        TEXT_SET(s->peers[s->n_peers++].text, entry->address);
        TEXT_SET(s->generation, r->roster->generation);
        recall_conclude(c, c->joiner.local.state != LOCAL_FRESH ||
                                   (own && own->state == ENTRY_MEMBER && r->roster->n_entries == 1));
}
