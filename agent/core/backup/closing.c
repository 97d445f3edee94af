/* The final backup, when the whole control plane goes. Each member stops its API server and says so. Once all have,
 * nothing more is written, and one of them dumps. All hold their hooks until the head lists that archive. */

#include <errno.h>

#include "core/backup/private.h"
#include "core/depart/depart.h"
#include "core/microk8s/microk8s.h"
#include "core/self/self.h"

#define POLL (2 * USEC_PER_SEC)
#define WATCH_POLL (5 * USEC_PER_SEC)
/* For the member before this one to finish its backup. Should it need longer, there are two. */
#define TURN (20 * USEC_PER_SEC)
/* For all to stop. A protected member is told later than the rest, and one of an earlier release never says so. */
#define PATIENCE (3 * USEC_PER_MINUTE)
#define PATIENCE_IN_DELETION USEC_PER_MINUTE

static Step closing_look, closing_read_head, closing_watch;
static Reply on_saved_to_close, on_api_stopped, on_census_to_close, on_pledged_to_close, on_head_to_close,
        on_closing_taken, on_others, on_roster_of_others, on_placements_of_others;

bool closing_is_under_way(const Core *c) {
        return c->saved->backup.stage == DATA_CLOSING;
}

/* A founder that is not yet a `member` has served nobody. */
static bool has_data_to_save(const Core *c) {
        const Saved *s = c->saved;

        return c->settings.has_backups && backup_node_is_member(c) && (s->microk8s.settled || !node_is_founder(c)) &&
               (s->backup.stage == DATA_IN_USE || s->backup.stage == DATA_PLEDGED || closing_is_under_way(c));
}

bool closing_applies(const Core *c) {
        return has_data_to_save(c) && (teardown_ends_control_plane(c) || closing_is_under_way(c));
}

/* A member that has stopped for a recovery sees that through, and the survivor then takes the final backup. */
bool closing_needs_time(const Core *c) {
        return closing_applies(c) ||
               (c->settings.has_backups && teardown_ends_control_plane(c) && recovery_has_stopped_node(c));
}

void closing_steer(Core *c) {
        const DepartSaved *depart = &c->saved->depart;
        BackupSaved *s = c->backup->saved;

        if (closing_applies(c) && depart->finished && s->closing_since != 0) {
                hook_event_alarm(
                        c, "Time ran out before the final backup was taken. Unless another control-plane node has "
                           "taken it, all that was written since the last backup is lost. The log has the cause.");
                s->closing_since = 0;
        }
        task_keep(c, TASK_CLOSING_WATCH,
                  has_data_to_save(c) && !closing_applies(c) && depart->causes[CAUSE_SCALE_IN] && !depart->finished,
                  closing_watch);
}

/* The group may have been at zero too briefly for every member to see it. Those that did are going regardless. */
static void closing_watch(Core *c) {
        task_need(c, DO(ACTION_STANDSTILL_READ), on_others, closing_watch);
}

static void closing_watch_later(Core *c) {
        task_sleep(c, core_jitter(c, WATCH_POLL), closing_watch);
}

static void on_others(Core *c, const Result *r) {
        c->backup->others = *r->standstill;
        if (r->standstill->kind != STANDSTILL_CLOSING)
                closing_watch_later(c);
        else if (standstill_find(r->standstill, c->identity.instance)) { /* it has lost its state file since */
                teardown_end_control_plane(c);
                closing_watch_later(c);
        } else
                task_need(c, DO(ACTION_ROSTER_READ), on_roster_of_others, closing_watch);
}

static void on_roster_of_others(Core *c, const Result *r) {
        InstanceId ids[ROSTER_MAX];
        bool has_begun = false;
        size_t n = 0;

        FOREACH(entry, r->roster->entries, r->roster->n_entries) {
                has_begun |= standstill_find(&c->backup->others, entry->instance) != NULL;
                TEXT_SET(ids[n++].text, entry->instance);
        }
        if (has_begun)
                task_need(c, DO(ACTION_PLACEMENTS, .ids = ids, .n = n), on_placements_of_others, closing_watch);
        else
                closing_watch_later(c);
}

/* A member that stays needs the quorum, so then this one leaves in the usual way. */
static void on_placements_of_others(Core *c, const Result *r) {
        bool one_stays = false;

        FOREACH(placement, r->placements, r->n_placements)
                one_stays |= !placement_is_terminating(placement);
        if (!one_stays)
                teardown_end_control_plane(c);
        closing_watch_later(c);
}

static bool patience_is_over(const Core *c) {
        usec_t deleted_since = c->saved->depart.deleted_since;

        return c->now >= c->saved->backup.closing_since + PATIENCE ||
               (deleted_since != 0 && c->now >= deleted_since + PATIENCE_IN_DELETION) ||
               c->now + PATIENCE_IN_DELETION / 2 >= departure_window(c).until;
}

static void closing_finish(Core *c) {
        c->backup->saved->closing_since = 0;
        departure_finish(c);
}

/* A full disk must not keep a member from its backup, so a failure to save is only reported. */
void closing_begin(Core *c) {
        BackupSaved *s = c->backup->saved;

        s->stage = DATA_CLOSING;
        if (s->closing_since == 0)
                s->closing_since = c->now;
        task_ask(c, DO(ACTION_SAVE), on_saved_to_close);
}

static void on_saved_to_close(Core *c, const Result *r) {
        task_failed(c, r);
        task_waiting_for(c, "this node's API server to stop, for the final backup");
        task_ask(c, DO(ACTION_API_STOP), on_api_stopped);
}

static void on_api_stopped(Core *c, const Result *r) {
        c->backup->api_is_stopped = !task_failed(c, r);
        if (c->backup->api_is_stopped || patience_is_over(c))
                closing_look(c);
        else
                task_retry(c, closing_begin);
}

static void closing_look(Core *c) {
        census_take(c, on_census_to_close);
}

static void on_census_to_close(Core *c, const Result *r) {
        BackupState *b = c->backup;
        const Standstill *item = &b->census.item;

        /* A recovery that has named its survivor is left alone. */
        if (task_failed(c, r) || !b->api_is_stopped || item->kind == STANDSTILL_NAMED) {
                closing_read_head(c);
                return;
        }
        if (item->kind != STANDSTILL_CLOSING)
                standstill_open(c, STANDSTILL_CLOSING);
        if (!standstill_find(item, c->identity.instance)) {
                standstill_pledge(c, 0, true);
                standstill_write(c, on_pledged_to_close, NULL);
                return;
        }

        b->rank = 0;
        for (const Pledge *pledge = item->pledges; !streq(pledge->instance, c->identity.instance); pledge++)
                b->rank += census_has(c, pledge->instance);
        if (b->all_stopped_at == 0 && !census_find_laggard(c, true))
                b->all_stopped_at = c->now;
        closing_read_head(c);
}

static void on_pledged_to_close(Core *c, const Result *r) {
        if (r->error == 0)
                task_sleep(c, POLL / 20, closing_look);
        else if (r->error == -EAGAIN && !patience_is_over(c))
                task_sleep(c, core_jitter(c, POLL / 4), closing_look);
        else {
                task_failed(c, r);
                closing_read_head(c);
        }
}

static void closing_read_head(Core *c) {
        head_look(c, on_head_to_close);
}

static void on_head_to_close(Core *c, const Result *r) {
        const BackupState *b = c->backup;
        const Archive *newest = head_newest(&b->head);
        const char *laggard = census_find_laggard(c, true);

        if (task_failed(c, r))
                task_wait(c, POLL, closing_look, "the bucket to answer, for the final backup");
        else if (newest && newest->final && newest->epoch == head_epoch(&b->head)) {
                core_log(c, LEVEL_INFO, "The bucket has the final backup.");
                closing_finish(c);
        } else if (patience_is_over(c) || (b->all_stopped_at != 0 && c->now >= b->all_stopped_at + b->rank * TURN)) {
                task_waiting_for(c, "the final backup to be dumped, checked and uploaded");
                archive_take(c, !patience_is_over(c), b->all_stopped_at != 0, on_closing_taken);
        } else if (b->all_stopped_at == 0 && streq(laggard, c->identity.instance))
                task_wait(c, POLL, closing_look,
                          "the table and EC2 to answer, so that the nodes can agree who takes the final backup");
        else if (b->all_stopped_at == 0 && laggard)
                task_wait(c, POLL, closing_look, "%s to stop its API server, for the final backup", laggard);
        else
                task_wait(c, POLL, closing_look, "another control-plane node to take the final backup");
}

/* Without the others' word or a quorum, each member puts in what it has, and the newest data wins. */
static void on_closing_taken(Core *c, const Result *r) {
        const Attempt *attempt = &c->backup->attempt;
        bool is_joiner =
                !c->saved->microk8s.settled && attempt->archive.size == 0; /* whose dqlite may never have run */
        bool has_no_more = r->error == -ENODATA || r->error == -ENXIO || is_joiner ||
                           (r->error == -ESTALE && attempt->archive.size > 0);

        if (r->error == 0 && !r->archive->final)
                hook_event_alarm(c, "The last backup is not a final one, as the quorum was gone or a control-plane "
                                    "node did not say that its API server had stopped. It may lack the last writes.");
        if (r->error == 0 || (has_no_more && !attempt->needs_quorum))
                closing_finish(c);
        else {
                task_failed(c, r);
                task_wait(c, POLL, closing_look, "the final backup to succeed");
        }
}
