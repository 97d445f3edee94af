/* The members' agreement on how to recover from a lost quorum, when every view of dqlite's roles is stale.
 *
 * Each member that sees no quorum pledges, with the revision of its data, and goes on running. One that does see a
 * quorum never pledges, and calls it off. When every instance has pledged or is terminated, one conditional write names
 * the survivor. Then all stop, and say so. The others keep their data until the survivor has checked its own. */

#include <errno.h>

#include "core/backup/private.h"
#include "core/join/join.h"
#include "core/microk8s/microk8s.h"
#include "core/self/self.h"
#include "model/quorum.h"

#define POLL (2 * USEC_PER_SEC)
#define IDLE_POLL (10 * USEC_PER_SEC)
/* An older request must not start a recovery in a later outage. */
#define GATHERING_LASTS (10 * USEC_PER_MINUTE)
/* Longer than a reboot, or a restart of dqlite, takes. */
#define FOR_GOOD_AFTER (5 * USEC_PER_MINUTE)
#define LOOKS_APART_MAX USEC_PER_MINUTE

static Step recovery_glance, recovery_look, recovery_gather;
static Reply on_glance, on_census_to_recover, on_members_to_pledge, on_voters, on_living_members, on_measured,
        on_saved_to_pledge, on_lapsed, on_called_off, on_item_written, on_measured_again, on_saved_to_stop, on_stopped,
        on_members_when_stopped;

bool recovery_has_stopped_node(const Core *c) {
        DataStage stage = c->saved->backup.stage;

        return stage == DATA_STOPPED || stage == DATA_RECOVERING || stage == DATA_RECOVERED;
}

static bool is_asked(const Core *c) {
        return c->now < c->backup->recovery_asked_until;
}

static bool has_pledged(const Core *c) {
        return c->saved->backup.stage == DATA_PLEDGED || recovery_has_stopped_node(c);
}

bool recovery_is_under_way(const Core *c) {
        return has_pledged(c) || (is_asked(c) && task_is_started(c, TASK_RECOVER));
}

/* A node that has failed no longer looks at the quorum, but may still be a member that the others wait for. */
static bool recovery_applies(const Core *c) {
        const Saved *s = c->saved;

        return backup_node_is_member(c) && (has_pledged(c) || (s->backup.stage == DATA_IN_USE && !s->depart.finished &&
                                                               (outage_is_declared(c) || outage_may_be_loss(c) ||
                                                                (node_has_failed(c) && s->microk8s.n_peers > 0))));
}

const char *recovery_plan(const Core *c) {
        if (!recovery_applies(c) || !outage_may_be_loss(c))
                return "";
        return "This makes the surviving control-plane node with the newest data dqlite's only member, and has the "
               "others replaced. Writes that had not reached it are lost. If no survivor has data, or a backup has "
               "newer data, all are replaced, and the cluster is restored from its backup if it has one. Nothing is "
               "changed until every other control-plane instance is terminated or reports no quorum either.";
}

bool recovery_ask(Core *c) {
        if (isempty(recovery_plan(c)))
                return false;
        c->backup->recovery_asked_until = c->now + GATHERING_LASTS;
        if (!has_pledged(c))
                task_stop(c, TASK_RECOVER); /* it starts again at once */
        return true;
}

void recovery_steer(Core *c) {
        if (!recovery_applies(c))
                c->backup->recovery_asked_until = 0;
        task_keep(c, TASK_RECOVER, recovery_applies(c), recovery_glance);
}

static bool may_begin_unasked(const Core *c) {
        return c->settings.on_lost_quorum == ON_LOST_QUORUM_AUTO && outage_may_be_loss(c);
}

static void recovery_rest(Core *c) {
        if (c->saved->backup.stage == DATA_PLEDGED)
                c->backup->saved->stage = DATA_IN_USE;
        task_end_round(c);
        task_done_waiting(c);
        task_sleep(c, core_jitter(c, core_patience(c, IDLE_POLL) / 2), recovery_glance);
}

static void recovery_glance(Core *c) {
        DataStage stage = c->saved->backup.stage;

        if (stage == DATA_RECOVERING || stage == DATA_RECOVERED)
                survivor_begin(c);
        else if (has_pledged(c) || is_asked(c) || may_begin_unasked(c))
                recovery_look(c);
        else
                task_ask(c, DO(ACTION_STANDSTILL_READ), on_glance);
}

static bool standstill_is_open(const Core *c, const Standstill *item) {
        return item->kind == STANDSTILL_NAMED ||
               (item->kind == STANDSTILL_GATHERING && core_aws_now(c) < item->opened + GATHERING_LASTS);
}

/* A failure is not worth a word: nobody has asked this node for anything, and the outage is the news. */
static void on_glance(Core *c, const Result *r) {
        if (r->error == 0 && standstill_is_open(c, r->standstill))
                recovery_look(c);
        else
                recovery_rest(c);
}

static void recovery_look(Core *c) {
        census_take(c, on_census_to_recover);
}

static void on_item_written(Core *c, const Result *r) {
        task_sleep(c, POLL / 20, recovery_glance);
}

static void recovery_write(Core *c) {
        standstill_write(c, on_item_written, recovery_glance);
}

static void recovery_name_survivor(Core *c) {
        Standstill *item = &c->backup->census.item;
        const Pledge *best = NULL;

        FOREACH(pledge, item->pledges, item->n_pledges)
                if (census_has(c, pledge->instance) && pledge->revision > (best ? best->revision : 0))
                        best = pledge;
        item->kind = STANDSTILL_NAMED;
        TEXT_SET(item->survivor, best ? best->instance : "");
        recovery_write(c);
}

void recovery_give_way(Core *c) {
        c->backup->saved->stage = DATA_IN_USE;
        standing_enter(c, STANDING_LEFT);
        failure_declare(c, true,
                        "The cluster recovers from a lost quorum without this node, whose dqlite is stopped for good.");
}

static void recovery_follow(Core *c) {
        Standstill *item = &c->backup->census.item;
        const Pledge *own = standstill_find(item, c->identity.instance);
        const char *laggard = census_find_laggard(c, true);

        if (c->saved->backup.stage != DATA_STOPPED) {
                core_log(c, LEVEL_WARNING,
                         "Stopping MicroK8s to recover from the lost quorum, with %s as the survivor.",
                         isempty(item->survivor) ? "no member" : item->survivor);
                c->backup->saved->stage = DATA_PLEDGED;
                task_ask(c, DO(ACTION_DATASTORE_MEASURE), on_measured_again);
        } else if (!own || !own->stopped)
                task_need(c, DO(ACTION_SAVE), on_saved_to_stop, recovery_glance);
        else if (!isempty(item->survivor) && !census_has(c, item->survivor))
                recovery_name_survivor(c);
        else if (laggard)
                task_wait(c, POLL, recovery_glance, "%s to stop its dqlite for the recovery, or to be terminated",
                          laggard);
        else if (isempty(item->survivor)) {
                item->kind = STANDSTILL_DONE;
                recovery_write(c);
        } else if (streq(item->survivor, c->identity.instance)) {
                c->backup->saved->stage = DATA_RECOVERING;
                core_random_id(c, c->backup->saved->claim);
                survivor_begin(c);
        } else
                task_wait(c, POLL, recovery_glance,
                          "%s, which has the newest data, to recover the cluster; if it cannot, terminate it, and the "
                          "next takes over",
                          item->survivor);
}

/* The quorum may have been back since the pledge, which stands if there is no dump now. */
static void on_measured_again(Core *c, const Result *r) {
        const Pledge *own = standstill_find(&c->backup->census.item, c->identity.instance);
        BackupSaved *s = c->backup->saved;

        s->pledged = MAX(own ? own->revision : 0, r->error == 0 ? r->number : 0);
        s->stage = DATA_STOPPED;
        recovery_follow(c);
}

static void on_saved_to_stop(Core *c, const Result *r) {
        task_waiting_for(c, "MicroK8s to stop, for the recovery");
        task_need(c, DO(ACTION_STOP), on_stopped, recovery_glance);
}

/* The survivor waits for all who pledged, so until then one of them may take its place. */
static void on_stopped(Core *c, const Result *r) {
        Standstill *item = &c->backup->census.item;
        const Pledge *named = standstill_find(item, item->survivor);

        if (standstill_find(item, c->identity.instance) && c->saved->backup.pledged > (named ? named->revision : 0))
                TEXT_SET(item->survivor, c->identity.instance);
        standstill_pledge(c, c->saved->backup.pledged, true);
        recovery_write(c);
}

/* The item that stopped this node is gone. Only dqlite can say whether the recovery went on without it. */
static void recovery_ask_others(Core *c) {
        const Roster *roster = &c->backup->census.roster;
        Address addresses[ROSTER_MAX];
        size_t n = 0;

        FOREACH(entry, roster->entries, roster->n_entries)
                TEXT_SET(addresses[n++].text, entry->address);
        task_ask(c, DO(ACTION_MEMBERS, .addresses = addresses, .n = n, .flag = true), on_members_when_stopped);
}

static void on_members_when_stopped(Core *c, const Result *r) {
        if (r->error == 0 && members_have_majority(r->members))
                recovery_give_way(c);
        else if (c->backup->census.item.kind == STANDSTILL_CLOSING)
                recovery_rest(c);
        else
                recovery_gather(c);
}

/* This node stops watching, so its write must make a naming fail that is still on its way. */
static void recovery_lapse(Core *c) {
        c->backup->census.item.opened -= GATHERING_LASTS;
        standstill_write(c, on_lapsed, recovery_glance);
}

static void on_lapsed(Core *c, const Result *r) {
        const char *text = "The recovery has timed out with nothing changed, as not every control-plane instance "
                           "answered. Run `muster recover` again.";

        core_log(c, LEVEL_WARNING, "%s", text);
        core_note_incident(c, text);
        recovery_rest(c);
}

/* A joiner whose dqlite has never run has no list of its own. */
static void recovery_seek_quorum(Core *c) {
        const Census *census = &c->backup->census;

        task_ask(c,
                 DO(ACTION_MEMBERS, .addresses = census->addresses,
                    .n = c->saved->microk8s.settled ? 0 : census->n_living),
                 on_members_to_pledge);
}

static void on_census_to_recover(Core *c, const Result *r) {
        const Standstill *item = &c->backup->census.item;
        bool is_stopped = recovery_has_stopped_node(c), is_open = standstill_is_open(c, item);

        c->backup->census.is_open = is_open;
        if (task_failed(c, r))
                task_retry(c, recovery_glance);
        else if (item->kind == STANDSTILL_NAMED)
                recovery_follow(c);
        else if (is_stopped && item->kind == STANDSTILL_DONE)
                recovery_give_way(c);
        else if (is_stopped)
                recovery_ask_others(c);
        else if (has_pledged(c) && item->kind == STANDSTILL_GATHERING && !is_open)
                recovery_lapse(c);
        else if (item->kind != STANDSTILL_CLOSING && (is_open || is_asked(c) || may_begin_unasked(c)))
                recovery_seek_quorum(c);
        else
                recovery_rest(c);
}

static void on_members_to_pledge(Core *c, const Result *r) {
        bool is_open = c->backup->census.is_open;

        if (r->error == 0 && is_open) {
                standstill_open(c, STANDSTILL_NONE);
                standstill_write(c, on_called_off, recovery_glance);
        } else if (r->error == 0)
                on_called_off(c, r);
        else if (!error_is_leaderless(r->error)) { /* that says nothing of the quorum */
                task_failed(c, r);
                task_retry(c, recovery_glance);
        } else if (is_open || is_asked(c))
                recovery_gather(c);
        else
                task_need(c, DO(ACTION_INSPECT), on_voters, recovery_glance);
}

static void on_called_off(Core *c, const Result *r) {
        if (recovery_is_under_way(c))
                core_log(c, LEVEL_WARNING,
                         "The recovery is cancelled, and nothing was changed: dqlite has its quorum.");
        c->backup->recovery_asked_until = 0;
        recovery_rest(c);
}

/* Whether something has held at every look, and for so long that it will not pass. */
static bool has_lasted(const Core *c, Window *stretch, bool holds) {
        if (!holds || stretch->since == 0 || c->now > stretch->until + LOOKS_APART_MAX)
                stretch->since = c->now;
        stretch->until = c->now;
        return c->now >= stretch->since + core_patience(c, FOR_GOOD_AFTER);
}

/* Unasked, only on EC2's word that the voters who are left can never be a majority. */
static void on_voters(Core *c, const Result *r) {
        const Members *on_file = &r->installation->on_file;
        const Census *census = &c->backup->census;
        const Microk8sSaved *s = &c->saved->microk8s;
        size_t n_voters = 0, n_terminated = 0;
        bool one_is_gone = on_file->n == 0; /* its dqlite has never run, so it knows nobody */

        FOREACH(entry, census->roster.entries, census->roster.n_entries)
                one_is_gone |= !census_has(c, entry->instance);
        FOREACH(peer, s->peers, s->settled ? 0 : s->n_peers) /* a joiner's own list may still be that of a new node */
                one_is_gone |= !census_has_address(c, peer->text);
        FOREACH(member, on_file->items, on_file->n) {
                const Entry *entry = roster_find_address(&census->roster, member->address, NULL);

                n_voters += member->role == MEMBER_VOTER;
                n_terminated += member->role == MEMBER_VOTER && entry && !census_has(c, entry->instance);
                one_is_gone |=
                        !census_has_address(c, member->address) && !streq(member->address, MEMBER_UNBOUND_ADDRESS);
        }
        if (n_terminated > 0 && 2 * n_terminated >= n_voters)
                recovery_gather(c);
        else if (one_is_gone)
                task_ask(c, DO(ACTION_MEMBERS, .addresses = census->addresses, .n = census->n_living),
                         on_living_members);
        else
                recovery_rest(c);
}

/* This node's list of voters may be out of date, or the roster emptied. But if all who are not terminated can be
 * reached, and go on finding no leader, then the votes that they lack were with the terminated. */
static void on_living_members(Core *c, const Result *r) {
        if (has_lasted(c, &c->backup->leaderless, r->error == -EHOSTDOWN))
                recovery_gather(c);
        else
                recovery_rest(c);
}

static void recovery_gather(Core *c) {
        const Standstill *item = &c->backup->census.item;

        if (!c->backup->census.is_open)
                standstill_open(c, STANDSTILL_GATHERING);

        const char *laggard = census_find_laggard(c, false);
        if (standstill_find(item, c->identity.instance)) {
                c->backup->recovery_asked_until = 0;
                if (!has_pledged(c)) /* it has lost its state file */
                        c->backup->saved->stage = DATA_PLEDGED;
                if (laggard)
                        task_wait(c, POLL, recovery_glance,
                                  "%s to report that it sees no quorum either, before the recovery; if it is stopped, "
                                  "hung or runs an earlier muster, start, upgrade or terminate it",
                                  laggard);
                else
                        recovery_name_survivor(c);
        } else if (has_pledged(c))
                task_need(c, DO(ACTION_SAVE), on_saved_to_pledge, recovery_glance);
        else {
                task_waiting_for(c, "a dump of this node's data, to compare with the others'; if its dqlite cannot "
                                    "run, terminate the instance in EC2");
                task_ask(c, DO(ACTION_DATASTORE_MEASURE), on_measured);
        }
}

/* A joiner whose dqlite has never run has no data, and no way to show that. Should it have had some after all, there is
 * the backup. */
static bool may_go_undumped(Core *c, const Result *r) {
        return has_lasted(c, &c->backup->undumped,
                          r->error != -ENOSPC && c->settings.has_backups && !c->saved->microk8s.settled);
}

static void on_measured(Core *c, const Result *r) {
        if (task_failed(c, r) && !may_go_undumped(c, r)) {
                task_retry(c, recovery_glance);
                return;
        }
        task_recover(c);
        c->backup->saved->stage = DATA_PLEDGED;
        c->backup->saved->pledged = r->error == 0 ? r->number : 0;
        task_done_waiting(c);
        task_need(c, DO(ACTION_SAVE), on_saved_to_pledge, recovery_glance);
}

static void on_saved_to_pledge(Core *c, const Result *r) {
        standstill_pledge(c, c->saved->backup.pledged, false);
        recovery_write(c);
}
