/* Finds out from the disk and the roster whether a node without a saved place is in the cluster after all. */

#include "core/backup/backup.h"
#include "core/depart/depart.h"
#include "core/join/join.h"
#include "core/microk8s/private.h"
#include "core/self/self.h"

#define LOOK_LASTS (5 * USEC_PER_SEC)
#define STOP_SHOWS_WITHIN (15 * USEC_PER_SEC)

static Reply on_installation_to_find_place, on_node_name, on_roster_to_find_place;

static void place_take(Core *c) {
        lost_state_found_inside(c);
        c->microk8s->saved->domain_set = c->microk8s->saved->settled = true;
}

void place_guess(Core *c) {
        if (disk_is_used(c) || c->saved->microk8s.settled)
                place_take(c);
        else
                lost_state_found_outside(c);
}

void place_find(Core *c) {
        task_ask(c, DO(ACTION_INSPECT), on_installation_to_find_place);
}

static void on_installation_to_find_place(Core *c, const Result *r) {
        const Installation *local = r->installation;

        /* At a first boot, the pre-join programs may have yet to install MicroK8s. */
        if (!c->saved->join.lost_state && (r->error < 0 || local->state == LOCAL_FRESH)) {
                if (r->error == 0 && !local->join_running && !local->stopped && isempty(local->unfinished))
                        c->microk8s->joiner.fresh_until = c->now + LOOK_LASTS;
                lost_state_found_outside(c);
                return;
        }

        task_waiting_for(c, "this node to find out whether it is in the cluster, as it has lost its state file");
        if (!task_failed(c, r))
                disk_note(c, local);
        if (r->error < 0 || !c->saved->self.discovered) /* the cluster's name leads to its table */
                task_retry(c, place_find);
        else
                task_need(c, DO(ACTION_NODE_NAME), on_node_name, place_find);
}

static void on_node_name(Core *c, const Result *r) {
        join_set_node(c, r->text);
        if (node_holds_datastore(c) && c->platform.has_roster)
                task_need(c, DO(ACTION_ROSTER_READ), on_roster_to_find_place, place_find);
        else if (c->saved->join.lost_state || departure_is_final(c))
                place_guess(c);
        else
                lost_state_found_outside(c);
}

static void place_take_entry(Core *c, const Roster *roster, const Entry *own) {
        bool is_stopped = c->microk8s->joiner.local.stopped;
        Microk8sSaved *s = c->microk8s->saved;
        /* A joiner that waits to leave gives back the turn, so only its own record shows that it never finished. */
        bool was_half_joined = !s->settled && !isempty(s->generation) && s->n_peers > 0 && !is_stopped;

        if (own && !isempty(own->disk_id))
                TEXT_SET(s->disk_id, own->disk_id);
        entry_draw_disk_id(c);
        if (!s->settled)
                TEXT_SET(s->generation, roster->generation);
        s->tagged = true;
        s->marked = own && own->state == ENTRY_LEAVING;

        /* Once MicroK8s is stopped, its own list of the members may be too old to find them by. */
        if (own)
                peers_set(c, NULL);
        FOREACH(entry, roster->entries, roster->n_entries)
                if (entry != own && entry->state != ENTRY_JOINING && entry_roster_is_ours(c, roster))
                        peers_add(c, entry->address);

        if (own && (own->state == ENTRY_JOINING ? !s->settled : own->state == ENTRY_MEMBER && was_half_joined)) {
                lost_state_found_joining(c);
                /* The bucket still has the backup, for the next instance. */
                if (is_stopped && roster->n_entries == 1 && restore_is_possible(c))
                        failure_declare(c, true, "This node lost its state file while it restored a backup.");
                return;
        }
        place_take(c);
        /* The mark alone proves no drain, as a member also has it while it is drained for a reboot or a repair. */
        if ((own && !s->marked) || !is_stopped || recovery_has_stopped_node(c))
                return;
        /* A roster that was never lost drops an entry only for good, and a recovery may have given up this data. */
        bool was_dropped = !own && roster->n_entries > 0 && roster->rebuilt == 0 && entry_roster_is_ours(c, roster);
        standing_enter(c, was_dropped ? STANDING_LEFT : STANDING_STOPPING);
        drain_assume_done(c);
}

static void on_roster_to_find_place(Core *c, const Result *r) {
        const Installation *local = &c->microk8s->joiner.local;
        const Roster *roster = r->roster;
        const Entry *own = roster_find(roster, c->identity.instance);
        bool has_joined = local->state != LOCAL_FRESH || local->join_running;
        bool was_ours = has_joined && c->saved->join.lost_state;
        bool may_be_stopping = own && own->state == ENTRY_LEAVING && !local->stopped;

        if (may_be_stopping && c->now < c->started_at + core_patience(c, STOP_SHOWS_WITHIN))
                task_wait(c, USEC_PER_SEC, place_find, "MicroK8s to stop, if this node had told it to");
        /* `settled` is from the record beside MicroK8s's data. A founder that nobody has joined still looks fresh. */
        else if (c->saved->microk8s.settled || (own ? has_joined || local->stopped || roster_is_only_member(roster, own)
                                                    : was_ours && roster->n_entries > 0 && departure_is_final(c)))
                place_take_entry(c, roster, own);
        else if (was_ours && c->now < c->started_at + c->settings.join_timeout / 2)
                task_wait(c, core_patience(c, 5 * USEC_PER_SEC), place_find,
                          "the leader to put this node back into the roster of control-plane nodes, as it has lost its "
                          "state file");
        else
                lost_state_found_outside(c);
}
