/* Promise 2. The excuses are counted, as the rows of tally.def.
 *
 * - No step of muster's takes the quorum away. Such a step is excused only if the node had just looked at dqlite, had
 *   seen that the others could do without it, and something that it could not see has happened since. A deadline is no
 *   excuse.
 * - No two members change at once, unless one of them could not have the turn.
 * - No instance is let go whose data is needed, unless nothing could hold it any longer.
 *
 * Members that stop for a recovery answer to promise 6 instead. */

#include "parts.h"

/* The core gives up on the turn half a minute before a deadline. */
#define DEADLINE_NEAR (35 * SEC)
#define HOGGING_AFTER (40 * SEC)
/* The core asks again for a list of members that has taken longer than this. */
#define LOOK_LASTS (20 * SEC)
/* The core forgets a check that timed out at the first that fails otherwise, a minute or more after it. */
#define TIMEOUT_COUNTS (80 * SEC)

void promise_blow(Machine *m) {
        if (dqlite_is_member(m) && m->k8s.store->bound)
                world.last_blow = m->struck_at = world.now;
}

/* A member that stops cleanly hands its vote to one that has none. */
static bool others_can_carry(const Store *store, const Machine *m) {
        unsigned n_votes = 0;
        bool m_votes = false, has_heir = false;

        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine == m)
                        m_votes = seat->role == MEMBER_VOTER;
                else if (dqlite_is_up(seat->machine) && machines_connect(seat->machine, m)) {
                        n_votes += seat->role == MEMBER_VOTER;
                        has_heir |= seat->role != MEMBER_VOTER;
                }
        return 2 * (n_votes + (m_votes && has_heir)) > store_voters(store);
}

void promise_note_look(Machine *m, const Store *store) {
        m->probed_at = world.now;
        m->seemed_spare = !store || others_can_carry(store, m);
}

static bool is_changing(const Machine *m) {
        const Microk8s *k = &m->k8s;

        if (m->power != POWER_ON || !machine_is_control_plane(m) || k->left_by_hand || k->store->heir)
                return false;
        if (k->stopped)
                return dqlite_is_member(m);
        return k->joining || m->sickness.reboots_at != 0 ||
               (k->state == LOCAL_JOINING && k->knocks_at != USEC_NEVER && !store_seat_at(k->store, m->host));
}

/* The table was emptied while this node had the turn, and well into the grace it still could not take it back. */
static bool turn_may_be_lost(const Machine *m) {
        return m->turn_lost_at != 0 && m->turn_lost_at > world.now - 20 * MINUTE &&
               m->kept_from_table_at >= m->turn_lost_at + 45 * SEC;
}

static bool either_follows_joule(const Machine *a, const Machine *b) {
        return a->daemon.mode == COORDINATION_JOULE || b->daemon.mode == COORDINATION_JOULE;
}

void promise_change_begins(Machine *m, const char *change) {
        m->changes_since = world.now;
        m->forced = !streq(change, "join") && deadline_within(m, DEADLINE_NEAR) != DEADLINE_NONE;
        FOREACH_LIVING(other)
                if (other != m && is_changing(other) && !tally_if(OVERLAP_IN_JOULE, either_follows_joule(m, other)) &&
                    !tally_if(OVERLAP_AT_DEADLINE, m->forced || other->forced) &&
                    !tally_if(OVERLAP_TURN_LOST, turn_may_be_lost(m) || turn_may_be_lost(other)))
                        violate("promise 2: %s began to %s while %s was in mid-change", m->id, change, other->id);
        if (m->forced)
                world.last_blow = world.now;
}

/* A frozen member need not wait for a joiner, nor for long for anyone. `next` is the roster that will be in force. */
void promise_note_turn(const Roster *next) {
        const Entry *holder = roster_in_transit(&world.roster, NULL), *heir = roster_in_transit(next, NULL);

        if (holder && (holder->state == ENTRY_JOINING || world.now >= world.turn_taken_at + MINUTE))
                world.turn_stuck_at = world.now;
        if (heir && (!holder || !streq(holder->instance, heir->instance)))
                world.turn_taken_at = world.now;
}

/* A member goes without a turn only if it was kept from the table, or if the turn is not about to come. */
static bool may_lack_turn(const Machine *m) {
        return m->daemon.mode == COORDINATION_JOULE || m->kept_from_table_at > world.now - MINUTE ||
               world.table_emptied_at > world.now - 2 * MINUTE || world.turn_stuck_at > world.now - MINUTE;
}

static bool is_being_revived(const Machine *m) {
        return m->power == POWER_ON && world.now < MIN(m->k8s.up_at, m->k8s.revived_at + 10 * SEC);
}

void promise_may_revive(Machine *m) {
        Store *store = m->k8s.store;
        usec_t looked_stuck_at = MAX(MAX(store->troubled_at, world.last_blow), m->k8s.check_spoiled_at);

        promise_note_turn(&world.roster);
        if (m->k8s.freeze == FREEZE_NONE &&
            !tally_if(EXCUSE_SEEMED_FROZEN, MAX(looked_stuck_at, m->hindered_at) >= world.now - TIMEOUT_COUNTS))
                violate("promise 2: %s killed a dqlite that was well", m->id);
        FOREACH_LIVING(other)
                if (other != m && other->k8s.store == store && (is_changing(other) || is_being_revived(other)) &&
                    !tally_if(OVERLAP_AT_DEADLINE, is_changing(other) && other->forced) &&
                    !tally_if(OVERLAP_WITH_KILL, may_lack_turn(m) || may_lack_turn(other)))
                        violate("promise 2: %s killed its dqlite while %s was in mid-change", m->id, other->id);
        tally_if(LOSS_PAUSED_BY_KILL, store_has_quorum(store, NULL) && !store_has_quorum(store, m));
        m->killed_without_turn = may_lack_turn(m);
        if (m->killed_without_turn)
                world.last_blow = world.now;
}

/* A leaver that must wait after all would keep out the very joiner that could end the wait. One that takes the
 * final backup waits for none. A holder of a permit has the turn until it is back, or has had five minutes to boot. */
void promise_turn_is_not_hogged(Machine *m) {
        const Entry *entry = roster_find(&world.roster, m->id);
        const Saved *saved = daemon_saved(m);

        if (!entry || entry->state != ENTRY_LEAVING || saved->join.standing != STANDING_INSIDE ||
            saved->depart.finished || saved->backup.stage == DATA_CLOSING ||
            (saved->repair.permit != PERMIT_NONE && m->going_since == 0 && !m->unhealthy) ||
            (saved->repair.rebooted_at != 0 && world.now < MAX(m->boots_at, m->hindered_at) + 5 * MINUTE) ||
            world.now + m->clock_offset < saved->microk8s.revived_at + 20 * SEC)
                m->unmarked_at = world.now;
        else if (world.now > MAX(m->unmarked_at, m->kept_from_table_at) + HOGGING_AFTER)
                violate("stall: %s waits, marked as leaving", m->id);
}

/* Whether `other` has done or suffered something since m's look, of which m could not know. */
static bool has_surprised(const Machine *other, const Machine *m) {
        if (tally_if(LOSS_AFTER_FAULT, other->struck_at >= m->probed_at))
                return true;
        if (other == m)
                return false;
        if (tally_if(LOSS_HEIR_TOOK_VOTE, m->forced && other->took_vote_at >= m->probed_at))
                return true;
        if (other->k8s.revived_at >= m->probed_at)
                return tally_if(LOSS_BESIDE_KILL, other->killed_without_turn || m->forced);
        if (MAX(other->downed_at, other->changes_since) < m->probed_at && !is_changing(other))
                return false;
        return tally_if(LOSS_IN_JOULE, either_follows_joule(m, other)) ||
               tally_if(LOSS_AT_DEADLINE, m->forced || other->forced) ||
               tally_if(LOSS_TURN_LOST, turn_may_be_lost(m) || turn_may_be_lost(other));
}

static const char *blame_for_loss(const Machine *m, const Store *store, usec_t decided_at) {
        if (m->probed_at < decided_at - LOOK_LASTS)
                return "it had not just looked";
        if (!m->seemed_spare)
                return "it had seen that the others need it";
        if (tally_if(LOSS_IN_HANDOVER, m->k8s.handover_failed_at == world.now))
                return NULL;
        FOREACH(other, world.machines, world.n_machines)
                if ((*other)->k8s.store == store && has_surprised(*other, m))
                        return NULL;
        return "nothing unforeseen had happened";
}

void promise_quorum_kept(Machine *m, usec_t decided_at, bool had_quorum, const char *deed) {
        const Store *store = m->k8s.store;

        if (!dqlite_is_up(m))
                m->downed_at = world.now;
        if (!had_quorum || m->k8s.left_by_hand || store_has_quorum(store, NULL))
                return;

        const char *blame = blame_for_loss(m, store, decided_at);
        m->k8s.store->lost_at_a_stop = true;
        if (blame)
                violate("promise 2: %s %s, and the quorum was lost, though %s", m->id, deed, blame);
}

/* Joule's role may not ask EC2, so there the word is Auto Scaling's, from which no instance comes back either. */
static bool is_terminated(const Machine *m, const Machine *asker) {
        return m->state.value == INSTANCE_TERMINATED ||
               (asker->daemon.mode == COORDINATION_JOULE && m->lifecycle.value == LIFECYCLE_TERMINATED);
}

/* A leader that stalls between its last check and the removal cannot know what it removes. */
void promise_may_remove(const Machine *member, const Call *call) {
        const Machine *m = call->machine;

        if (member && member != m && !is_terminated(member, m) && !member->k8s.stopped &&
            !tally_if(EXCUSE_REMOVED_NEWCOMER, m->probed_at != 0 && member->changes_since >= call->issued_at))
                violate("promise 2: %s removed %s, which lives, from dqlite", m->id, member->id);
}

/* The roster was lost too, or it was a founder that nobody had joined, which looks like a new disk. */
static bool cannot_know_its_place(const Machine *m) {
        return m->has_lost_place && !daemon_saved(m)->join.was_ready &&
               (world.table_emptied_at != 0 || m->lost_state_alone);
}

static bool release_is_excused(const Machine *m) {
        static const Row rows[] = {
                [DEADLINE_ALL_GO] = RELEASE_ALL_GO,
                [DEADLINE_UNHELD] = RELEASE_UNHELD,
                [DEADLINE_NOTICE] = RELEASE_AT_NOTICE,
                [DEADLINE_CAP] = RELEASE_AT_CAP,
        };
        Deadline deadline = deadline_within(m, DEADLINE_NEAR);

        return tally_if(rows[deadline], deadline != DEADLINE_NONE) ||
               tally_if(RELEASE_WITHOUT_STATE, cannot_know_its_place(m));
}

void promise_may_release(Machine *m, const Machine *by) {
        if (by != m) {
                if (m->power == POWER_ON && m->state.settles + 10 * MINUTE < world.now)
                        violate("promise 3: %s answered the hook of %s, which runs", by->id, m->id);
                return;
        }

        const Seat *seat = m->k8s.store ? store_seat(m->k8s.store, m) : NULL;
        if (m->k8s.stopped_to_recover)
                promise_may_give_way(m);
        else if (seat && seat->role != MEMBER_SPARE && m->k8s.store->used && !store_has_quorum(m->k8s.store, m) &&
                 !release_is_excused(m))
                violate("promise 2: %s let its instance go, though the others cannot carry the cluster", m->id);
}
