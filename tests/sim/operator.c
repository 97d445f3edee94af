/* An operator who does what the status asks for, and no more. Every act passes operator_may(), which counts it. */

#include <string.h>

#include "parts.h"

/* Longer than join_timeout, so that what muster would have seen to by itself is not counted. */
#define PATIENCE (20 * MINUTE)
#define LOOKS_APART_MAX (3 * MINUTE)
#define INSPECTION (5 * MINUTE)

enum {
        REVIVALS_MAX = 3,
};

static bool cluster_needs_nobody(void) {
        const Settings *settings = &world.fleets[0].settings;

        return settings->has_backups && settings->on_lost_quorum == ON_LOST_QUORUM_AUTO;
}

bool operator_may(Row act, const Machine *m) {
        Window *need = &world.needs[act];

        if (tally_section(act) == SECTION_PERSON) {
                if (need->until < world.now - LOOKS_APART_MAX)
                        need->since = world.now;
                need->until = world.now;
                if (world.now < need->since + PATIENCE)
                        return false;
                if (m && m->has_lost_place && world.keeps_places)
                        act = UNDO_RELEASED_STATE;
                else if (cluster_needs_nobody())
                        violate("a person is needed: %s (%s)", tally_text(act), m ? m->id : "the cluster");
        }
        tally_mark(act);
        return true;
}

/* Only an emptied table can make muster's own protection look like someone else's. */
static void operator_lift_protection(const Machine *leader) {
        char complaint[NAME_SIZE];

        FOREACH_LIVING(m) {
                const Entry *entry = roster_find(&world.roster, m->id);

                TEXT_FORMAT(complaint, "scale-in protection of %s,", m->id);
                if (m->is_protected && daemon_says(leader, complaint) && !(entry && entry->is_protected) &&
                    operator_may(WAIT_PROTECTION, m)) {
                        note(m, "* the operator lifts its protection");
                        m->is_protected = false;
                }
        }
}

static Row reason_to_delete(const Node *node) {
        const Machine *m = node->kubelet;

        return m && m->k8s.state == LOCAL_WORKER && m->k8s.provider_id_at == 0 ? WAIT_UNLABELLED : PERSON_DELETES_NODE;
}

/* muster takes a Node without its labels for someone else's. */
static void operator_delete_nameless_nodes(Store *store) {
        for (Node *node = store->nodes, *next; node; node = next) {
                next = node->next;
                if (isempty(node->view.instance) &&
                    (!node->kubelet || node->kubelet->state.value == INSTANCE_TERMINATED) && node_is_silent(node) &&
                    operator_may(reason_to_delete(node), node->kubelet))
                        node_delete(store, node);
        }
}

/* With the table and the Node gone, nothing says whose address it was, so EC2 cannot say that it is terminated. */
static void operator_remove_stray(Store *store) {
        FOREACH(seat, store->seats, store->n_seats) {
                const Machine *m = seat->machine;

                if (m && m->state.value == INSTANCE_TERMINATED && !roster_find(&world.roster, m->id) &&
                    store_has_quorum(store, NULL) &&
                    operator_may(m->sickness.has_ever_lost_node ? UNDO_NODE_DELETION : PERSON_REMOVES_STRAY, m)) {
                        store_unseat(store, seat);
                        return;
                }
        }
}

static bool is_inspected(const Machine *m) {
        Status status = daemon_status(m);

        return status.phase == PHASE_FAILED && (!daemon_saved(m)->self.replace || m->fleet->has_only_joules_rights) &&
               world.now + m->clock_offset > status.phase_since + INSPECTION;
}

static bool is_failed_and_alone(const Machine *m) {
        return daemon_says(m, "raise the group's desired capacity") && m->k8s.store->n_seats == 1 &&
               m->fleet->desired == 1;
}

static Row held_or(const Machine *m, Row otherwise) {
        return m->fleet->settings.on_failure == ON_FAILURE_HOLD || m->daemon.mode == COORDINATION_JOULE ? WAIT_HELD
                                                                                                        : otherwise;
}

/* A worker that lost its state file between the end of its cluster and noticing that. */
static bool is_orphan(const Machine *m) {
        const Machine *leader = cluster_leader();

        return m->has_lost_state && m->k8s.state == LOCAL_WORKER && leader && leader->k8s.store != m->k8s.store &&
               streq(daemon_saved(m)->microk8s.generation, world.roster.generation);
}

/* The status asks for it on exactly one node, and only if no member is left. */
static bool joule_awaits_refound(const Machine *m) {
        if (m->daemon.mode != COORDINATION_JOULE || m->refounded ||
            !strstr(daemon_status(m).waiting_for, "`muster refound`"))
                return false;
        FOREACH_LIVING(other)
                if (other->state.value != INSTANCE_TERMINATED &&
                    (other->refounded || other->joule_tag.value || other->k8s.state != LOCAL_FRESH))
                        return false;
        return m->fleet->tags_first_at == USEC_NEVER;
}

static void operator_mind_node(Machine *m) {
        if (joule_awaits_refound(m)) {
                if (operator_may(WAIT_JOULE_REFOUND, m))
                        daemon_obey(m, VERB_REFOUND);
        } else if (daemon_says(m, "run `muster retry` to take its place again")) {
                if (operator_may(PERSON_RETRIES_FOUNDER, m))
                        daemon_obey(m, VERB_RETRY);
        } else if (m->k8s.freeze != FREEZE_NONE && daemon_saved(m)->microk8s.revivals >= REVIVALS_MAX &&
                   world.now > m->k8s.revived_at + INSPECTION) {
                if (operator_may(WAIT_STILL_FROZEN, m))
                        daemon_obey(m, VERB_RETRY);
        } else if (streq(daemon_status(m).reason, cause_to_string(CAUSE_OPERATOR))) {
                if (operator_may(UNDO_DRAIN, m))
                        daemon_obey(m, VERB_UNCORDON);
        } else if (m->going_since == 0 &&
                   ((is_inspected(m) && operator_may(held_or(m, PERSON_ENDS_FAILED), m)) ||
                    (is_failed_and_alone(m) && operator_may(WAIT_ONLY_VOTER, m)) ||
                    (is_orphan(m) && operator_may(PERSON_ENDS_ORPHAN, m)) ||
                    (daemon_says(m, "Terminate this instance.") && operator_may(held_or(m, PERSON_ENDS_EXPELLED), m))))
                fleet_terminate(m);
        else if (machine_is_asleep(m) && m->inside && dqlite_is_member(m) && operator_may(WAIT_STOPPED_MEMBER, m))
                machine_terminate(m, false);
}

void operator_look(void) {
        const Machine *leader = cluster_leader();

        if (world.table_emptied_at != 0 && leader) {
                operator_lift_protection(leader);
                if (daemon_says(leader, "A stray member"))
                        operator_remove_stray(leader->k8s.store);
        }
        if (cluster_store() && world.fleets[0].settings.mode == COORDINATION_TABLE)
                operator_delete_nameless_nodes(cluster_store());
        FOREACH_LIVING(m)
                operator_mind_node(m);
        if (!world.operator_recovers)
                operator_mind_founders();
        if (world.has_sickness)
                operator_mind_repairs();
}

/* The table goes with the stack, and the bucket stays. A clone gets a new prefix. */
void operator_rebuild_stack(bool clones) {
        tally_mark(UNDO_DELETION);
        for (usec_t end = world.now + HOUR; world_is_sound() && world.n_living > 0; world_run(10 * SEC)) {
                FOREACH_LIVING(m)
                        fleet_terminate(m); /* as a forced deletion does, whatever protects it */
                if (world.now > end)
                        violate("stall: the stack cannot be deleted");
        }
        table_empty();
        if (clones) {
                note(NULL, "* the new stack is a clone");
                bucket_clear(&world.source);
                world.source = world.bucket;
                world.bucket = (Bucket){ 0 };
                world.fleets[0].settings.has_restore_source = true;
        }
        FOREACH(fleet, world.fleets, world.n_fleets) {
                fleet->deleting = false;
                fleet_scale(fleet, fleet->returns_to);
        }
}
