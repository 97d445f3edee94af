/* A machine that hangs takes its daemon with it, and a member's kubelet takes the API server that its daemon needs. So
 * the leader lists the Nodes that are not Ready, and takes the permit for one that has been silent for longer than its
 * own daemon would have waited. */

#include "core/leader/leader.h"
#include "core/microk8s/microk8s.h"
#include "core/repair/private.h"
#include "model/quorum.h"

/* For so long a list of Nodes, or of dqlite's members, may be acted on. */
#define SIGHT_LASTS (30 * USEC_PER_SEC)

static usec_t hung_margin(const Core *c) {
        return 3 * c->settings.reconcile;
}

void hung_steer(Core *c) {
        Hung *h = &c->repair->hung;

        if (!lease_is_ours(c)) {
                free(h->sightings);
                *h = (Hung){ 0 };
        }
}

static Sighting sighting_make(const Core *c, const KubeNode *node, const Placement *placement) {
        Sighting s = {
                .created = node->created,
                .control_plane = node->control_plane,
                .ready = node->ready,
                .silent = node->silent,
                .vetoed = node->vetoed,
                .drained_by_hand = node->has_our_cordon && !node->cordon_is_automatic,
        };

        TEXT_SET(s.instance, node->instance);
        TEXT_SET(s.group, placement->group);
        TEXT_SET(s.address, node->address);
        FOREACH(old, c->repair->hung.sightings, c->repair->hung.n_sightings)
                if (streq(old->instance, s.instance))
                        s.not_ready_since = old->not_ready_since;
        repair_clock_run(c, &s.not_ready_since, !node->ready);
        return s;
}

void hung_note_nodes(Core *c, const KubeNode *nodes, size_t n, const GroupList *fleet) {
        const Permits *known = c->repair->round.stored;
        Hung *h = &c->repair->hung;
        size_t n_sightings = 0, n_sick = 0;
        Sighting *sightings = NULL;

        /* While a member is silent, passes come every few seconds. */
        if (!c->platform.has_roster || (h->sight.until != 0 && c->now < h->sight.until + c->settings.reconcile * 3 / 4))
                return;
        if (h->sight.until == 0 || c->now > h->sight.until + hung_margin(c) + SIGHT_LASTS)
                h->sight.since = c->now;
        h->sight.until = c->now;
        h->is_due = c->settings.replace_after > 0 || (known && known->n_entries > 0);

        FOREACH(node, nodes, n) {
                bool is_listed = known && permits_find(known, node->instance);
                /* One whose kubelet has never reported is still joining, or is kept for inspection. */
                bool is_sick = !node->ready && !isempty(node->version) && c->settings.replace_after > 0;

                h->is_due |= node->has_our_cordon; /* perhaps for a reboot, from which it may not come back */
                if ((!is_listed && (!is_sick || n_sick >= SICK_MAX)) || streq(node->instance, c->identity.instance))
                        continue;

                const Placement *placement = group_list_place(fleet, node->instance);
                if (placement && placement->lifecycle == LIFECYCLE_IN_SERVICE) {
                        *APPEND(sightings, n_sightings) = sighting_make(c, node, placement);
                        n_sick += is_sick;
                }
        }
        free(h->sightings);
        h->sightings = sightings;
        h->n_sightings = n_sightings;
}

/* A pass may replace them in mid-round. Each step of the round judges them anew, and keeps none. */
static size_t sightings_count(const Core *c) {
        const Hung *h = &c->repair->hung;

        return c->repair->round.intent.leads && c->now < h->sight.until + SIGHT_LASTS ? h->n_sightings : 0;
}

bool hung_needs_members(const Core *c) {
        FOREACH(s, c->repair->hung.sightings, sightings_count(c))
                if (s->control_plane && s->silent)
                        return true;
        return false;
}

void hung_note_members(Core *c, const Result *r) {
        Hung *h = &c->repair->hung;

        h->members_at = r->error == 0 ? task_asked_at(c) : 0;
        if (r->error == 0)
                members_copy(c, &h->members, r->members);
}

/* A well node does not look at the permits, so the leader takes back what it has written of one. */
static void entry_note_recovery(const Core *c, PermitEntry *entry) {
        entry->sick_since = 0;
        if (entry->replaced_at != 0 && core_aws_now(c) >= entry->replaced_at + c->settings.join_timeout) {
                entry->replaced_at = 0;
                permit_entry_release(entry);
        }
}

void hung_list(Core *c) {
        Permits *permits = c->repair->round.permits;

        FOREACH(s, c->repair->hung.sightings, sightings_count(c)) {
                const PermitEntry *stored = permits_find(permits, s->instance);
                PermitEntry entry = { .control_plane = s->control_plane, .seen = core_aws_now(c) };
                bool is_sick = !s->ready && c->settings.replace_after > 0 &&
                               c->now >= s->not_ready_since + repair_settling_time(c);

                TEXT_SET(entry.instance, s->instance);
                TEXT_SET(entry.group, s->group);
                if (stored)
                        entry = *stored;
                if (s->ready)
                        entry_note_recovery(c, &entry);
                if (is_sick && entry.sick_since == 0)
                        entry.sick_since = repair_aws_time(c, s->not_ready_since);
                if (is_sick && s->silent) /* it may have no daemon to speak for it */
                        permits_put_group(permits, s->group, c->settings.max_unhealthy);
                permits_put(permits, &entry, c->settings.max_unhealthy);
        }
}

/* A member whose dqlite is silent too has no vote to lose. */
static bool needs_turn(const Core *c, const Sighting *s) {
        const Member *member = members_find(&c->repair->hung.members, s->address);

        return s->control_plane && member && member->answers;
}

/* The roles may never settle while a silent member is listed, so that one does not wait for them. Nor do two that
 * are silent wait for each other, once others have taken their votes. */
static bool quorum_can_spare(const Core *c, const Sighting *s) {
        const Hung *h = &c->repair->hung;
        char why[REASON_SIZE];

        if (!s->control_plane)
                return true;
        if (h->members_at == 0 || c->now >= h->members_at + SIGHT_LASTS)
                return false;
        if (needs_turn(c, s))
                return members_can_lose(&h->members, s->address, why);
        if (members_find_silent(&h->members, s->address))
                return members_have_all_voters(&h->members);
        return members_have_majority(&h->members);
}

/* A holder whose daemon lives keeps writing. */
static bool may_be_replaced(const Core *c, const Sighting *s, const PermitEntry *entry) {
        return entry && entry->sick_since != 0 && core_aws_now(c) >= entry->seen + hung_margin(c) &&
               c->settings.replace_after > 0 && s->silent && !s->vetoed && quorum_can_spare(c, s) &&
               c->now >= c->repair->hung.sight.since + hung_margin(c) && !cluster_is_unwell(c);
}

static bool has_hung(const Core *c, const Sighting *s, const PermitEntry *entry) {
        if (!may_be_replaced(c, s, entry) || entry->replaced_at != 0)
                return false;
        if (entry->permit == PERMIT_NONE && s->drained_by_hand)
                return false;
        return core_aws_now(c) >= MAX(entry->sick_since + c->settings.replace_after + hung_margin(c), entry->due_back);
}

static bool permit_is_due(Core *c, const Sighting *s) {
        const Petition petition = {
                .kind = PERMIT_REPLACE,
                .instance = s->instance,
                .group = s->group,
                .control_plane = s->control_plane,
                .automatic = true,
                .born = s->created,
        };
        char why[REASON_SIZE];

        if (!has_hung(c, s, permits_find(c->repair->round.permits, s->instance)))
                return false;

        Objection objection = rules_object(c, &petition, why);
        if (objection == OBJECTION_LOOP)
                alarms_raise_loop(c, s->instance, &c->repair->hung.loop_told);
        return objection == OBJECTION_NONE;
}

/* Again after each pass that finds it in service, since a leader may have died between the permit and the order. */
static bool order_is_due(const Core *c, const Sighting *s) {
        const PermitEntry *entry = permits_find(c->repair->round.permits, s->instance);

        return may_be_replaced(c, s, entry) && entry->replaced_at != 0;
}

const Sighting *hung_find_in_need_of_turn(Core *c) {
        FOREACH(s, c->repair->hung.sightings, sightings_count(c))
                if (needs_turn(c, s) && !audit_found_joiner_or_leaver(c, s->group) &&
                    (permit_is_due(c, s) || order_is_due(c, s)))
                        return s;
        return NULL;
}

static bool lacks_turn(const Core *c, const Sighting *s) {
        return needs_turn(c, s) && !streq(c->repair->round.turn_for, s->instance);
}

static const Sighting *hung_find(Core *c) {
        FOREACH(s, c->repair->hung.sightings, sightings_count(c))
                if (!lacks_turn(c, s) && permit_is_due(c, s))
                        return s;
        return NULL;
}

bool hung_is_given_up(const Core *c, const char *instance) {
        const Permits *known = c->repair->round.stored;
        const PermitEntry *entry = known ? permits_find(known, instance) : NULL;

        FOREACH(s, c->repair->hung.sightings, c->repair->hung.n_sightings)
                if (streq(s->instance, instance))
                        return s->silent && entry && entry->replaced_at != 0 &&
                               core_aws_now(c) >= entry->seen + hung_margin(c);
        return false;
}

bool hung_wants_permit(Core *c) {
        return hung_find(c) || hung_find_in_need_of_turn(c);
}

void hung_take(Core *c) {
        Permits *permits = c->repair->round.permits;
        const Sighting *s = hung_find(c);

        if (!s)
                return;

        PermitEntry entry = *permits_find(permits, s->instance);
        entry.permit = PERMIT_REPLACE;
        entry.replaced_at = core_aws_now(c);
        permits_put(permits, &entry, c->settings.max_unhealthy);
        rules_note_repair(permits, s->group, entry.replaced_at);
        c->repair->hung.loop_told = false;
}

void hung_order(Core *c) {
        FOREACH(s, c->repair->hung.sightings, sightings_count(c)) {
                const PermitEntry *entry = permits_find(c->repair->round.stored, s->instance);

                if (!order_is_due(c, s) || lacks_turn(c, s))
                        continue;
                core_log(c, LEVEL_WARNING, "Having %s replaced: its kubelet has been silent for %s.", s->instance,
                         FORMAT_SPAN(core_aws_now(c) - entry->sick_since));
                core_tell(c, DO(ACTION_SET_UNHEALTHY, .instance = s->instance));
        }
        c->repair->hung.is_due &= !c->repair->round.intent.leads;
        c->repair->round.intent.leads = false;
}
