/* When dqlite's leader dies silently, k8s-dqlite can freeze on the survivors although their quorum holds: writes hang,
 * or watches deliver nothing. Only a kill and a new start cure that. Members take the roster's turn for it, since with
 * two voters left it pauses the quorum. */

#include <errno.h>

#include "core/depart/depart.h"
#include "core/microk8s/private.h"
#include "core/self/self.h"
#include "model/quorum.h"

enum {
        REVIVALS_MAX = 3,
        TIMEOUTS_MIN = 2,
};

#define POLL USEC_PER_SEC
/* The versions that recover by themselves have done so by then. */
#define STUCK_AFTER (15 * USEC_PER_SEC)
#define SYMPTOMS_LAST USEC_PER_MINUTE
/* While a silent address is on file, k8s-dqlite takes up to 43 s to serve again. */
#define BACK_WITHIN (45 * USEC_PER_SEC)
#define TURN_TAKEN_WITHIN (3 * USEC_PER_SEC)
#define TAKES_EFFECT_WITHIN USEC_PER_MINUTE
#define CURED_AFTER (2 * USEC_PER_MINUTE)
/* Without a turn by then, members go one after the other by the clock. */
#define ROSTER_PATIENCE USEC_PER_MINUTE
#define SLOT (25 * USEC_PER_SEC)

static Step revive_begin, revive_check, revive_await;
static Reply on_roster_to_revive, on_turn_to_revive, on_members_to_kill, on_killed, on_members_after_kill;

void revive_forget_symptoms(Core *c) {
        c->microk8s->health.stuck = false;
        c->microk8s->health.stuck_since = c->microk8s->health.n_timeouts = 0;
        c->microk8s->revival.holder[0] = '\0';
}

void revive_allow_again(Core *c) {
        c->microk8s->saved->revivals = 0;
        c->microk8s->revival.alarmed = false;
}

bool revive_is_under_way(const Core *c) {
        return task_is_started(c, TASK_REVIVE);
}

bool revive_may_help(const Core *c) {
        return c->microk8s->health.stuck_since != 0 && c->saved->microk8s.revivals < REVIVALS_MAX;
}

/* Members freeze together, and a joiner would keep the rest waiting for a minute. One that wants the turn takes it
 * within a second or two, so a roster that stays as it is shows that all are done. */
bool revive_wants_turns(Core *c, const Roster *roster) {
        Revival *v = &c->microk8s->revival;

        if (!streq(v->revision, roster->revision)) {
                TEXT_SET(v->revision, roster->revision);
                v->revision_seen_at = c->now;
        }
        return revive_may_help(c) ||
               (c->saved->microk8s.revived_at != 0 && c->now < c->saved->microk8s.revived_at + CURED_AFTER &&
                c->now < v->revision_seen_at + TURN_TAKEN_WITHIN);
}

/* A frozen datastore also makes the API server exit now and then, so other failures do not end the count at once. */
void revive_note_check(Core *c, const Result *r) {
        Health *h = &c->microk8s->health;

        if (r->error == 0) {
                revive_forget_symptoms(c);
                if (h->well_since == 0)
                        h->well_since = c->now;
                if (c->now >= h->well_since + CURED_AFTER)
                        c->microk8s->saved->revivals = 0;
                c->microk8s->revival.alarmed = false;
                return;
        }

        h->well_since = 0;
        if (r->error == -ETIMEDOUT) {
                if (h->n_timeouts++ == 0)
                        h->stuck_since = task_asked_at(c);
                h->timed_out_at = c->now;
        } else if (c->now >= h->timed_out_at + SYMPTOMS_LAST)
                revive_forget_symptoms(c);
        h->stuck = h->n_timeouts >= TIMEOUTS_MIN && c->now >= h->stuck_since + STUCK_AFTER &&
                   (c->saved->microk8s.revived_at == 0 ||
                    h->timed_out_at >= c->saved->microk8s.revived_at + TAKES_EFFECT_WITHIN);
}

/* The kill outlives the daemon that asked for it. Until dqlite is back, nobody may count on its vote. */
static bool revive_holds_turn(Core *c) {
        return task_awaits(c, TASK_REVIVE, ACTION_REVIVE) ||
               (c->saved->microk8s.revived_at != 0 && !c->microk8s->revival.is_back &&
                !core_due(c, c->saved->microk8s.revived_at + BACK_WITHIN));
}

/* A leave that only waits makes way, as it may be waiting for a joiner that needs this node's API server. */
static bool leave_comes_first(const Core *c) {
        return (task_is_started(c, TASK_LEAVE) && (c->saved->microk8s.marked || c->microk8s->leaver.has_turn)) ||
               (departure_is_final(c) &&
                c->now + BACK_WITHIN + departure_leave_reserve(c) >= departure_window(c).until);
}

void revive_steer(Core *c) {
        bool due = c->microk8s->health.stuck && c->saved->join.standing == STANDING_INSIDE && !leave_comes_first(c);
        bool spent = c->saved->microk8s.revivals >= REVIVALS_MAX;

        if (due && spent && !c->microk8s->revival.alarmed) {
                hook_event_alarm(c, "This node's API server is stuck although dqlite has its quorum, and restarting "
                                    "k8s-dqlite has not fixed it. Replace the instance, or run `muster retry`.");
                c->microk8s->revival.alarmed = true;
        }
        task_keep(c, TASK_REVIVE, (due && !spent) || revive_holds_turn(c), revive_begin);
}

static bool has_roster(const Core *c) {
        return c->platform.has_roster && !entry_is_missing(c);
}

static void revive_begin(Core *c) {
        c->microk8s->revival.has_turn = false;
        if (revive_holds_turn(c))
                task_wait(c, POLL, revive_begin, "k8s-dqlite to start again");
        else if (has_roster(c))
                task_ask(c, DO(ACTION_ROSTER_READ), on_roster_to_revive);
        else
                revive_check(c);
}

static void revive_without_roster(Core *c) {
        if (c->now >= c->microk8s->health.stuck_since + STUCK_AFTER + ROSTER_PATIENCE)
                revive_check(c);
        else
                task_retry(c, revive_begin);
}

/* No join ends while the datastore is frozen, and the holder of the turn may be the very member that fell silent. */
static bool holder_is_worth_awaiting(Core *c, const Entry *holder) {
        Revival *v = &c->microk8s->revival;

        if (!streq(v->holder, holder->instance)) {
                TEXT_SET(v->holder, holder->instance);
                v->held_since = c->now;
        }
        return holder->state == ENTRY_LEAVING && c->now < v->held_since + ROSTER_PATIENCE;
}

static void on_roster_to_revive(Core *c, const Result *r) {
        char why[REASON_SIZE];

        if (task_failed(c, r)) {
                revive_without_roster(c);
                return;
        }

        Roster roster = *r->roster;
        const Entry *holder = roster_in_transit(&roster, c->identity.instance);
        if (holder && !holder_is_worth_awaiting(c, holder))
                revive_check(c);
        else if (roster.n_entries > 0 && !turn_is_free(c, &roster, c->identity.instance, why))
                task_wait(c, POLL, revive_begin, "%s, to restart k8s-dqlite", why);
        else if (turn_claim(c, &roster))
                roster_write(c, &roster, on_turn_to_revive, NULL);
        else
                revive_without_roster(c);
}

static void on_turn_to_revive(Core *c, const Result *r) {
        if (r->error != -EAGAIN && task_failed(c, r))
                revive_without_roster(c);
        else if (r->error < 0 || !c->saved->microk8s.marked)
                task_retry(c, revive_begin);
        else {
                c->microk8s->revival.has_turn = true;
                revive_check(c);
        }
}

static void revive_check(Core *c) {
        task_ask(c, DO(ACTION_MEMBERS, .flag = true), on_members_to_kill);
}

static void on_members_to_kill(Core *c, const Result *r) {
        Microk8sSaved *s = c->microk8s->saved;

        if (r->error < 0 || !members_have_majority(r->members)) {
                c->microk8s->health.stuck = false; /* which gives the turn back, until the health check shows it anew */
                return;
        }

        usec_t wait = members_slot_wait(r->members, c->identity.address, SLOT, core_aws_now(c));
        if (!c->microk8s->revival.has_turn && wait > 0) {
                /* A look at the roster can take longer than the slot is open. */
                task_wait(c, wait > SLOT ? POLL : wait, wait > SLOT ? revive_begin : revive_check,
                          "its time slot to restart k8s-dqlite");
                return;
        }

        s->revivals++;
        s->revived_at = c->now;
        c->microk8s->revival.is_back = false;
        core_log(c, LEVEL_WARNING,
                 "The API server is stuck although dqlite has its quorum: killing and starting k8s-dqlite "
                 "(attempt %u of %d).",
                 s->revivals, REVIVALS_MAX);
        task_waiting_for(c, "k8s-dqlite to start again");
        task_ask(c, DO(ACTION_REVIVE), on_killed);
}

static void on_killed(Core *c, const Result *r) {
        if (task_failed(c, r))
                core_note_incident(c, r->message);
        c->microk8s->saved->revived_at = c->now;
        c->microk8s->health.stuck = false;
        task_sleep(c, POLL, revive_await);
}

static void revive_await(Core *c) {
        task_ask(c, DO(ACTION_MEMBERS, .flag = true), on_members_after_kill);
}

/* With two members left, the next kill pauses the quorum again, and would hold up the rest of this one's start. */
static void on_members_after_kill(Core *c, const Result *r) {
        Members members = { 0 };
        size_t n_answering = 0;

        if (r->error == 0)
                members_copy(c, &members, r->members);
        FOREACH(member, members.items, members.n)
                n_answering += member->answers;

        const Member *own = members_find(&members, c->identity.address);
        c->microk8s->revival.is_back = own && own->answers && (n_answering > 2 || c->microk8s->health.well_since != 0);
        if (!c->microk8s->revival.is_back)
                task_sleep(c, core_jitter(c, POLL), revive_await);
}
