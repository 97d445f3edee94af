/* Promise 7 and the rest of promise 5, judged by what machines and Nodes really are and were told to do.
 *
 * Never many at once:
 * - Only a node that has not been Ready for long enough is restarted or replaced, and only one that wants it is
 *   rebooted, once it is empty. None is touched against a veto, drained without a permit, or permitted without the API.
 * - A node is away from the order until it is Ready again or terminated. A tenth of a group may be away (1 to 5), one
 *   control-plane node, and one node whose update no reboot has proven. Nobody frees a living holder's permit.
 * - Nothing is replaced while too many nodes have long been sick and able to say so, nor a node that was launched after
 *   a replacement in its group. No reboot follows one that is overdue or has ended in a termination.
 * An emptied table excuses the last two, and `retry` excuses what it lifts; tally-data.def counts both. A node that is
 * stopped in a warm pool does not count as away.
 *
 * Sick nodes are mended: once nothing that the manual names stands in the way, a restart or a replacement follows.
 *
 * No daemon that runs says "well" of a node that has not been Ready for a while, or while it sees no quorum. */

#include "parts.h"

/* From a change to the look that shows it, with one look that fails and some delays. */
#define LOOK_TAKES (90 * SEC)
/* From there to an entry in the permits. */
#define LISTING_TAKES (4 * MINUTE)
/* A `retry` waits for the table, and for its daemon. */
#define RETRY_TAKES (10 * MINUTE)
#define BOOT_GRACE (5 * MINUTE)
#define CLOCK_SLACK (10 * SEC)

static bool is_recent(usec_t when, usec_t span) {
        return when > world.now - span;
}

static bool is_ready(const Machine *m) {
        const Node *node = m->k8s.node;

        return m->power == POWER_ON && (machine_runs(m, CLUSTER_NONE) ||
                                        (node && node_reports_ready(node) && streq(node->view.boot_id, m->boot_id)));
}

static bool is_away(const Machine *m) {
        return m->chart.reboot_ordered_at != 0 || m->chart.replacement_ordered_at != 0;
}

static bool is_vetoed(const Machine *m) {
        return m->k8s.node && m->k8s.node->view.vetoed;
}

static bool is_cordoned_by_hand(const Machine *m) {
        return m->k8s.node && m->k8s.node->cordoned && !m->k8s.node->view.cordon_is_automatic;
}

static bool is_drained_for_permit(const Machine *m) {
        const char *reason = daemon_status(m).reason;

        return streq(reason, cause_to_string(CAUSE_REPAIR)) || streq(reason, cause_to_string(CAUSE_REBOOT));
}

static bool has_permit(const Permits *permits, const Machine *m) {
        const PermitEntry *entry = permits_find(permits, m->id);

        return entry && entry->permit != PERMIT_NONE;
}

typedef bool Trouble(const Machine *m);

static bool is_too_many(unsigned n, unsigned size, SickLimit limit) {
        return n > 1 && n * 100 > limit.value * (limit.is_percent ? size : 100);
}

/* In the group or in the cluster. With `surely`, by the most nodes that an audit can have counted; else the fewest. */
static bool too_many_have(const Fleet *own, Trouble *trouble, bool surely) {
        unsigned n = 0, n_own = 0, size = 0, own_size = 0;

        FOREACH_LIVING(m) {
                n += trouble(m);
                n_own += trouble(m) && m->fleet == own;
        }
        FOREACH(fleet, world.fleets, world.n_fleets) {
                unsigned count = surely ? fleet->peak : fleet_count(fleet, LIFECYCLE_IN_SERVICE);

                size += count;
                own_size += fleet == own ? count : 0;
        }
        return is_too_many(n, size, own->settings.max_unhealthy) ||
               is_too_many(n_own, own_size, own->settings.max_unhealthy) || n >= SICK_MAX;
}

static bool is_not_ready(const Machine *m) {
        return !is_ready(m) && !machine_is_asleep(m);
}

static bool has_had_time_to_say_it_is_sick(const Machine *m) {
        const Chart *chart = &m->chart;
        usec_t hindered_at = MAX(MAX(m->hindered_at, m->kept_from_table_at), chart->without_api_at);

        return m->fleet->settings.replace_after > 0 && m->lifecycle.value == LIFECYCLE_IN_SERVICE &&
               m->spot == SPOT_NONE && chart->ready_at > m->boots_at && !m->has_lost_state &&
               chart->reboot_ordered_at == 0 && !is_recent(MAX(chart->ready_at, hindered_at), LISTING_TAKES) &&
               daemon_status(m).phase != PHASE_FAILED;
}

/* Whether the permits may have forgotten, or been told to forget, what happened then. */
static bool may_be_forgotten(usec_t when) {
        return world.table_emptied_at > when - MINUTE || world.retried_at > when - RETRY_TAKES;
}

static bool emptied_table_excuses(bool applies) {
        return tally_if(REPAIR_TABLE_EMPTIED, applies);
}

static bool forgetting_excuses(usec_t when) {
        return emptied_table_excuses(world.table_emptied_at > when - MINUTE) ||
               tally_if(REPAIR_RETRIED, may_be_forgotten(when));
}

static void check_illness(const Machine *m, usec_t for_at_least, const char *deed) {
        if (for_at_least == 0 || !is_recent(m->chart.ill_at, LOOK_TAKES) ||
            is_recent(m->chart.ill_since, for_at_least - CLOCK_SLACK))
                violate("promise 7: %s was %s, though it has not been sick for long enough", m->id, deed);
}

static void check_veto(const Machine *m, const char *deed) {
        if (is_vetoed(m) && !is_recent(MAX(m->chart.vetoed_at, m->chart.without_api_at), LOOK_TAKES))
                violate("promise 7: %s was %s against its veto", m->id, deed);
}

static void check_api(const Machine *by) {
        if (!is_recent(by->chart.with_api_at, LOOK_TAKES))
                violate("promise 7: %s took or used a permit while its API server was down", by->id);
}

static void check_restart(Machine *m) {
        Chart *chart = &m->chart;

        check_illness(m, m->fleet->settings.restart_after, "restarted");
        check_veto(m, "restarted");
        if (chart->restarted_at > MAX(chart->ready_at, m->hindered_at) + LOOK_TAKES)
                violate("promise 7: %s was restarted twice in one illness", m->id);
        chart->restarted_at = world.now;
}

static bool is_trial(const Machine *m) {
        return m->fleet->proven_at + CLOCK_SLACK < m->chart.wished_at;
}

static void check_company(const Machine *m, bool reboots, usec_t decided_at) {
        unsigned n_free = CLAMP(m->fleet->peak / 10, 1U, 5U);

        FOREACH_LIVING(other) {
                if (other == m || !is_away(other))
                        continue;

                bool is_forgotten = world.table_emptied_at > MIN(decided_at, other->chart.decided_at) - MINUTE;
                if (((machine_is_control_plane(m) && machine_is_control_plane(other)) ||
                     (other->fleet == m->fleet && n_free == 1)) &&
                    !emptied_table_excuses(is_forgotten))
                        violate("promise 7: %s was taken out while %s was away", m->id, other->id);
                n_free -= other->fleet == m->fleet && !is_forgotten;
                if (reboots && is_trial(m) && other->chart.reboot_ordered_at != 0 && other->chart.is_trial &&
                    !emptied_table_excuses(is_forgotten))
                        violate("promise 7: %s was rebooted before %s had proven the update", m->id, other->id);
        }
}

static void check_reboot(const Machine *m) {
        const Node *node = m->k8s.node;

        if (m->chart.wished_at < m->boots_at)
                violate("promise 7: %s was rebooted unasked", m->id);
        FOREACH(end, m->k8s.pods_end, ELEMENTSOF(m->k8s.pods_end))
                if (*end == USEC_NEVER && node && !is_recent(node->view.created, LOOK_TAKES))
                        violate("pods: %s was rebooted before it was drained", m->id);
        if (world.halted_at != 0 && !is_recent(world.halted_at, LOOK_TAKES) && !forgetting_excuses(world.halted_since))
                violate("promise 7: %s was rebooted after another had died in its reboot", m->id);

        FOREACH_LIVING(other) {
                usec_t since = other->chart.reboot_ordered_at;

                if (other != m && since != 0 && !is_recent(since, other->fleet->settings.join_timeout + LOOK_TAKES) &&
                    !emptied_table_excuses(world.table_emptied_at >= other->chart.decided_at - MINUTE))
                        violate("promise 7: %s was rebooted while %s was overdue", m->id, other->id);
        }
}

static void check_replacement(const Machine *m, const Machine *by) {
        const Fleet *fleet = m->fleet;

        check_illness(m, fleet->settings.replace_after, "replaced");
        if (too_many_have(fleet, has_had_time_to_say_it_is_sick, true) &&
            !emptied_table_excuses(is_recent(world.table_emptied_at, LISTING_TAKES)))
                violate("promise 7: %s was replaced while too many nodes were sick", m->id);
        if (fleet->repaired_at != 0 && m->launched_at > fleet->repaired_at && !forgetting_excuses(fleet->repaired_at))
                violate("promise 7: %s replaced a sick node, and was replaced in turn", m->id);
        if (by != m && m->k8s.node && !kubelet_is_down(m) && m->power == POWER_ON &&
            !is_recent(m->chart.silent_at, LOOK_TAKES))
                violate("promise 7: %s had %s replaced, whose kubelet reports", by->id, m->id);
}

static bool has_turn(const Machine *m) {
        const Entry *entry = roster_find(&world.roster, m->id);

        return (entry && entry->state == ENTRY_LEAVING) ||
               emptied_table_excuses(is_recent(world.table_emptied_at, MINUTE));
}

/* A blow since the last look at dqlite excuses this, as for a member that leaves. */
static void check_member_is_spare(const Machine *m, const Machine *by) {
        bool is_unseen = world.last_blow >= by->probed_at;

        if (!dqlite_is_member(m))
                return;
        if (!store_has_quorum(m->k8s.store, m) && !tally_if(REPAIR_BLOW, is_unseen))
                violate("promise 2: %s had %s replaced, though the others cannot carry the cluster", by->id, m->id);
        if (by != m && dqlite_is_up(m) && machines_connect(m, by) && m->k8s.up_at < by->probed_at && !has_turn(by) &&
            !tally_if(REPAIR_BLOW, is_unseen))
                violate("promise 2: %s had %s replaced without the turn, though its dqlite answers", by->id, m->id);
}

/* A daemon or a leader may repeat an order that an earlier one had decided on. */
static usec_t order_decided_at(const Machine *m, const Machine *by) {
        const PermitEntry *entry = permits_find(&world.permits, m->id);

        if (by == m)
                return MIN(daemon_saved(m)->repair.ordered_at - m->clock_offset, world.now);
        return entry && entry->replaced_at != 0 ? entry->replaced_at : world.now;
}

/* The others are of nodes that have failed, are retired or expelled, or that a restore has stranded. */
static bool is_repair(const Machine *m, const Machine *by) {
        const PermitEntry *entry = permits_find(&world.permits, m->id);

        if (by != m)
                return machine_is_control_plane(m) || (entry && entry->replaced_at != 0) ||
                       (m->k8s.node && streq(m->k8s.node->view.instance, m->id) && m->k8s.store == by->k8s.store);
        return daemon_status(m).phase != PHASE_FAILED && !m->is_retiring &&
               !daemon_says(m, "no longer lists this node");
}

static void check_order(Call *call, const Machine *m) {
        bool reboots = call->action->type == ACTION_REBOOT;
        const Machine *by = call->machine;

        call->decided_at = order_decided_at(m, by);
        check_company(m, reboots, call->decided_at);
        if (!reboots)
                check_member_is_spare(m, by);
        if (!is_recent(call->decided_at, CLOCK_SLACK))
                return;
        check_api(by);
        check_veto(m, reboots ? "rebooted" : "replaced");
        if (reboots)
                check_reboot(m);
        else
                check_replacement(m, by);
}

static void check_drain(const Machine *m) {
        if (is_drained_for_permit(m) && !has_permit(&world.permits, m) &&
            !emptied_table_excuses(world.table_emptied_at >= m->chart.permitted_at))
                violate("promise 7: %s is drained without a permit", m->id);
}

static void check_petition(const Machine *m, const Permits *next) {
        const PermitEntry *entry = permits_find(next, m->id);

        if (has_permit(next, m) && !has_permit(&world.permits, m) && streq(next->revision, world.permits.revision) &&
            entry->due_back == 0 && entry->replaced_at == 0)
                check_api(m);
}

/* As the daemon decides. It may stall before anything comes of it. */
void promise_may_ask(Call *call) {
        const Action *action = call->action;
        Machine *m = call->machine;

        if (action->type == ACTION_RESTART)
                check_restart(m);
        else if (action->type == ACTION_PODS_EVICT)
                check_drain(m);
        else if (action->type == ACTION_PERMITS_WRITE)
                check_petition(m, action->permits);
        else if (action->type == ACTION_REBOOT)
                check_order(call, m);
        else if (action->type == ACTION_SET_UNHEALTHY) {
                const Machine *subject = action->instance ? machine_find(action->instance) : m;

                if (is_repair(subject, m))
                        check_order(call, subject);
        }
}

void promise_may_write_permits(const Machine *writer, const Permits *next) {
        FOREACH(entry, world.permits.entries, world.permits.n_entries) {
                const Machine *m = machine_find(entry->instance);
                bool has_recovered = entry->replaced_at != 0 && m->chart.ready_at > entry->replaced_at;

                if (entry->permit != PERMIT_NONE && !has_permit(next, m) && m != writer &&
                    m->state.value != INSTANCE_TERMINATED && !has_recovered &&
                    !is_recent(m->chart.asleep_at, LISTING_TAKES + LOOK_TAKES))
                        violate("promise 7: %s freed the permit of %s, which has not come back", writer->id, m->id);
        }
        FOREACH(entry, next->entries, next->n_entries)
                if (entry->permit != PERMIT_NONE)
                        machine_find(entry->instance)->chart.permitted_at = world.now;
}

void promise_note_wish(Machine *m) {
        if (m->chart.wished_at < m->boots_at)
                m->chart.wished_at = world.now;
}

void promise_note_order(Machine *m, const Call *call) {
        Chart *chart = &m->chart;

        if (!is_away(m))
                chart->decided_at = call->decided_at;
        if (call->action->type == ACTION_REBOOT) {
                chart->reboot_ordered_at = world.now;
                chart->is_trial = is_trial(m);
                chart->n_reboots++;
                return;
        }
        if (chart->replacement_ordered_at == 0)
                chart->replacement_ordered_at = call->decided_at;
        if (m->fleet->repaired_at == 0 || may_be_forgotten(m->fleet->repaired_at))
                m->fleet->repaired_at = call->decided_at;
        world.n_repairs += !m->unhealthy;
}

static void absence_track(Machine *m) {
        Chart *chart = &m->chart;
        bool is_terminated = m->state.value == INSTANCE_TERMINATED;

        if (machine_is_asleep(m)) {
                chart->asleep_at = world.now;
                chart->reboot_ordered_at = chart->replacement_ordered_at = 0;
        } else if (chart->reboot_ordered_at != 0 && is_terminated) {
                world.halted_at = world.now;
                world.halted_since = chart->decided_at;
                chart->reboot_ordered_at = 0;
        } else if (chart->reboot_ordered_at != 0 && m->boots_at > chart->reboot_ordered_at && is_ready(m)) {
                m->fleet->proven_at = MAX(m->fleet->proven_at, chart->reboot_ordered_at);
                chart->reboot_ordered_at = 0;
        }
        if (is_terminated || (m->going_since == 0 &&
                              !is_recent(chart->replacement_ordered_at, m->fleet->settings.join_timeout - MINUTE)))
                chart->replacement_ordered_at = 0;
}

static bool has_other_cause(const Saved *saved) {
        for (Cause cause = 0; cause < N_CAUSES; cause++)
                if (saved->depart.causes[cause] && cause != CAUSE_REPAIR && cause != CAUSE_REBOOT)
                        return true;
        return false;
}

static bool is_to_be_left_alone(const Machine *m) {
        const Saved *saved = daemon_saved(m);
        Status status = daemon_status(m);

        return m->lifecycle.value != LIFECYCLE_IN_SERVICE || m->unhealthy || is_vetoed(m) || saved->repair.vetoed ||
               !saved->join.was_ready || status.phase == PHASE_FAILED || has_other_cause(saved) ||
               (machine_runs(m, CLUSTER_MICROK8S) && !store_has_quorum(m->k8s.store, NULL));
}

static bool restart_is_owed(const Machine *m) {
        return m->fleet->settings.restart_after > 0 && m->chart.restarted_at < m->chart.ill_since &&
               !is_recent(m->hindered_at, 2 * SEC) && (api_is_reachable(m) || kubelet_is_down(m)) &&
               (!machine_is_control_plane(m) || store_serves(m->k8s.store, m));
}

static bool someone_can_replace(const Machine *m) {
        const Machine *leader = cluster_leader();

        if (!is_recent(MAX(m->hindered_at, m->kept_from_table_at), 2 * SEC) && api_is_reachable(m))
                return true;
        return machine_runs(m, CLUSTER_MICROK8S) && leader && leader != m && api_is_reachable(leader) &&
               !is_recent(MAX(leader->hindered_at, leader->kept_from_table_at), 2 * SEC) && m->k8s.node &&
               streq(m->k8s.node->view.instance, m->id) && is_recent(m->chart.silent_at, 2 * SEC) &&
               !is_cordoned_by_hand(m);
}

static bool quorum_can_spare(const Machine *m) {
        Store *store = m->k8s.store;
        bool needs_all = dqlite_is_up(m) || store_voters(store) < 3;

        FOREACH(seat, store->seats, store->n_seats)
                needs_all |= seat->role == MEMBER_VOTER && !dqlite_is_up(seat->machine);
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine == m ? store->n_seats < 3 && seat->role == MEMBER_VOTER
                                       : needs_all && !dqlite_is_up(seat->machine))
                        return false;
        return fleet_count(m->fleet, LIFECYCLE_IN_SERVICE) == fleet_size(m->fleet);
}

static bool has_api_server(void) {
        FOREACH_LIVING(m)
                if (machine_is_control_plane(m) && m->inside && api_is_reachable(m))
                        return true;
        return false;
}

static bool has_unwell_peer(const Machine *m) {
        FOREACH(seat, m->k8s.store->seats, m->k8s.store->n_seats)
                if (seat->machine && seat->machine != m && seat->machine->state.value == INSTANCE_RUNNING &&
                    sickness_afflicts(seat->machine))
                        return true;
        return false;
}

/* In the data that the cluster has now, which may be from a backup. */
static bool has_never_reported(const Machine *m) {
        const Store *store = cluster_store();

        for (const Node *node = store ? store->nodes : NULL; node; node = node->next)
                if (streq(node->view.instance, m->id))
                        return isempty(node->view.version);
        return m->chart.ready_at == 0;
}

/* The rule that stands in the way; PERSON_REPAIRS for what should pass by itself, and N_ROWS if nothing does. */
static Row bar_to_replacement(const Machine *m) {
        const PermitGroup *group = permits_find_group(&world.permits, m->fleet->name);
        usec_t born =
                MAX(MAX(m->chart.first_ready_at, m->chart.lost_state_at), m->k8s.node ? m->k8s.node->view.created : 0);
        Store *store = m->k8s.store;

        if (m->fleet->settings.replace_after == 0)
                return WAIT_REPAIRS_OFF;
        if (dqlite_is_member(m) && store_voters(store) == 1 && store_seat(store, m)->role == MEMBER_VOTER)
                return WAIT_ONLY_VOTER;
        if (dqlite_is_member(m) && (has_unwell_peer(m) || (m->power == POWER_HUNG && !store_has_quorum(store, NULL))) &&
            !quorum_can_spare(m))
                return WAIT_NO_QUORUM;
        if (machine_runs(m, CLUSTER_EKS) && m->power == POWER_HUNG)
                return WAIT_HUNG_ON_EKS;
        if (group && group->first_repair != 0 && born > group->first_repair)
                return WAIT_LOOP;
        if (machine_is_control_plane(m) && kubelet_is_down(m) && !has_api_server())
                return WAIT_NO_API;
        if (too_many_have(m->fleet, is_not_ready, false))
                return too_many_have(m->fleet, sickness_afflicts, false) ? WAIT_TOO_MANY_SICK : PERSON_REPAIRS;
        if (!someone_can_replace(m) && m->sickness.has_ever_lost_node &&
            (!m->k8s.node || isempty(m->k8s.node->view.instance)))
                return UNDO_NODE_DELETION;
        if (m->power == POWER_HUNG && has_never_reported(m))
                return WAIT_HUNG_UNREPORTED;
        if (!someone_can_replace(m) && is_cordoned_by_hand(m))
                return UNDO_DRAIN;
        FOREACH_LIVING(other)
                if (other != m && has_permit(&world.permits, other))
                        return PERSON_REPAIRS;
        return someone_can_replace(m) && (!machine_is_control_plane(m) || quorum_can_spare(m)) ? N_ROWS
                                                                                               : PERSON_REPAIRS;
}

Row promise_bar_to_mending(const Machine *m) {
        Row bar = bar_to_replacement(m);

        if (is_vetoed(m) || daemon_saved(m)->repair.vetoed)
                return UNDO_VETO;
        if (is_to_be_left_alone(m))
                return bar == N_ROWS ? PERSON_REPAIRS : bar;
        return restart_is_owed(m) ? N_ROWS : bar;
}

static void check_mending(Machine *m) {
        const Settings *settings = &m->fleet->settings;
        bool is_left_alone = is_to_be_left_alone(m);
        Chart *chart = &m->chart;

        if (is_left_alone || !restart_is_owed(m))
                chart->restart_excused_at = world.now;
        if (is_left_alone || bar_to_replacement(m) != N_ROWS)
                chart->replacement_excused_at = world.now;

        if (!is_recent(MAX(MAX(chart->ready_at, m->boots_at), MAX(chart->restart_excused_at, chart->lost_state_at)),
                       settings->restart_after + BOOT_GRACE + LOOK_TAKES))
                violate("promise 7: %s is sick, and has not been restarted", m->id);
        if (!is_recent(MAX(chart->ready_at, chart->replacement_excused_at),
                       settings->replace_after + settings->drain_timeout + settings->join_timeout + 2 * BOOT_GRACE))
                violate("promise 7: %s is sick, and has not been replaced", m->id);
}

static void chart_update(Machine *m) {
        const Node *node = m->k8s.node;
        Chart *chart = &m->chart;

        if (is_ready(m)) {
                chart->ready_at = world.now;
                m->fleet->proven_at = MAX(m->fleet->proven_at, chart->updated_at); /* even after a crash */
        }
        if (chart->first_ready_at == 0)
                chart->first_ready_at = chart->ready_at;
        if (node && node_is_silent(node))
                chart->silent_at = world.now;
        *(machine_runs(m, CLUSTER_NONE) || api_is_reachable(m) ? &chart->with_api_at : &chart->without_api_at) =
                world.now;

        /* A recovery that no daemon could have seen does not end an illness. */
        if (!is_ready(m) || kubelet_is_down(m)) {
                chart->ill_at = world.now;
                chart->ill_since = chart->ill_since != 0 ? chart->ill_since : world.now;
        } else if (!is_recent(MAX(chart->ill_at, m->hindered_at), LOOK_TAKES))
                chart->ill_since = 0;
}

void promise_repair_tick(Machine *m) {
        chart_update(m);
        absence_track(m);
        if (is_ready(m) || m->chart.ready_at == 0)
                return;
        if (!is_recent(MAX(m->chart.ready_at, m->hindered_at), LOOK_TAKES) &&
            daemon_status(m).repair.condition == CONDITION_WELL)
                violate("promise 5: %s says that it is well, and has long not been Ready", m->id);
        /* The bounds are minutes, and this looks at every machine. */
        if ((world.now / SEC + m->host) % 30 == 0)
                check_mending(m);
}
