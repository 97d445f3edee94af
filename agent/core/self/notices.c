/* Learns this node's fate from IMDS. Only a successful read changes anything. */

#include "core/depart/depart.h"
#include "core/self/private.h"

#define URGENT_POLL USEC_PER_SEC
#define CALM_POLL (5 * USEC_PER_SEC)
#define SPOT_WARNING (2 * USEC_PER_MINUTE)
/* A notice seen late still gets a moment: the instance is evidently alive. */
#define WINDOW_MIN (5 * USEC_PER_SEC)

static Step poll_target, poll_spot, poll_notices;
static Reply on_target, on_spot, on_rebalance, on_maintenance;

void notices_steer(Core *c) {
        task_keep(c, TASK_TARGET, true, poll_target);
        task_keep(c, TASK_SPOT, true, poll_spot);
        task_keep(c, TASK_NOTICES, true, poll_notices);

        /* A new instance goes into the warm pool too, but has nothing to leave. */
        if (c->self->target == TARGET_WARM && (c->saved->join.deadline != 0 || c->saved->join.lost_state))
                departure_set_cause(c, CAUSE_WARM_POOL, true, "the instance returns to the warm pool");
        if (c->saved->depart.causes[CAUSE_REBALANCE] && core_due(c, c->saved->self.rebalance_until))
                departure_set_cause(c, CAUSE_REBALANCE, false, "EC2's rebalance recommendation has expired");
}

/* A node that wakes from a stall or a warm pool may hold a notice that has been lifted since, with a deadline long
 * past. It breaks no budget and jumps no turn until IMDS has shown it again. */
bool notice_is_sure(const Core *c) {
        return departure_has(c, TRAIT_TERMINATES) || c->self->holds_shutdown ||
               c->self->notice_seen_at >= c->awake_since;
}

static void notice_confirm(Core *c) {
        c->self->notice_seen_at = MAX(c->self->notice_seen_at, task_asked_at(c));
}

/* On a grid, so that the polls share their wake-ups and do not drift. */
static void poll_again(Core *c, usec_t period, Step *poll) {
        task_sleep(c, period - (c->now - c->started_at) % period, poll);
}

static Window window_open(Core *c, usec_t time_left) {
        TEXT_SET(c->self->saved->notice_boot, c->boot_id);
        return (Window){ c->now, c->now + MAX(time_left, WINDOW_MIN) };
}

static bool rebooted_since_notice(const Core *c) {
        return !streq(c->saved->self.notice_boot, c->boot_id);
}

static void poll_target(Core *c) {
        task_need(c, DO(ACTION_IMDS_TARGET), on_target, poll_target);
}

static void on_target(Core *c, const Result *r) {
        Target target = r->target;

        poll_again(c, URGENT_POLL, poll_target);
        if (target == TARGET_WARM)
                notice_confirm(c);
        if (target == TARGET_NONE || target == c->self->target) {
                c->self->target_read = true;
                return;
        }
        if (c->self->target_read) {
                /* The group or its hooks may have changed since we last looked. */
                task_stop(c, TASK_DISCOVER);
                lifecycle_restart(c);
        }
        c->self->target = target;
        c->self->target_read = true;

        if (target == TARGET_TERMINATED) {
                departure_set_cause(c, CAUSE_SCALE_IN, true, "Auto Scaling is terminating this instance");
                return;
        }
        const char *back = "the instance is back in service";
        if (target != TARGET_WARM)
                departure_set_cause(c, CAUSE_WARM_POOL, false, back);
        departure_set_cause(c, CAUSE_STANDBY, target == TARGET_STANDBY,
                            target == TARGET_STANDBY ? "the instance is put on Standby" : back);
        departure_set_cause(c, CAUSE_DETACH, target == TARGET_DETACHED,
                            target == TARGET_DETACHED ? "the instance is detached from its group" : back);
}

static void poll_spot(Core *c) {
        task_need(c, DO(ACTION_IMDS_SPOT), on_spot, poll_spot);
}

static void on_spot(Core *c, const Result *r) {
        SelfSaved *s = c->self->saved;
        char detail[NAME_SIZE];

        poll_again(c, URGENT_POLL, poll_spot);
        if (r->spot.action == SPOT_NONE) {
                if (c->saved->depart.causes[CAUSE_SPOT_STOP] && (rebooted_since_notice(c) || c->now > s->spot.until))
                        departure_set_cause(c, CAUSE_SPOT_STOP, false, "the Spot instance is running again");
                return;
        }

        Cause cause = r->spot.action == SPOT_TERMINATE ? CAUSE_SPOT : CAUSE_SPOT_STOP;
        notice_confirm(c);
        if (c->saved->depart.causes[cause]) {
                /* The time counts from when the reply was made, and the first may have come late. */
                s->spot.until = MIN(s->spot.until, MAX(c->now + r->spot.time_left, s->spot.since + WINDOW_MIN));
                return;
        }
        s->spot = window_open(c, MIN(r->spot.time_left, SPOT_WARNING));
        TEXT_FORMAT(detail, "EC2 %s this Spot instance in %s",
                    r->spot.action == SPOT_TERMINATE ? "terminates"
                    : r->spot.action == SPOT_STOP    ? "stops"
                                                     : "hibernates",
                    FORMAT_SPAN(r->spot.time_left));
        departure_set_cause(c, cause, true, detail);
}

static void poll_notices(Core *c) {
        task_ask(c, DO(ACTION_IMDS_REBALANCE), on_rebalance);
}

static void rebalance_note(Core *c, bool advised) {
        const char *advice = "EC2 recommends a rebalance, as this Spot instance may soon be reclaimed";

        if (advised && !c->self->saved->rebalance_seen) {
                if (c->settings.on_rebalance == ON_REBALANCE_REPORT)
                        node_event(c, LEVEL_WARNING, "RebalanceRecommendation", advice);
                else {
                        c->self->saved->rebalance_until = c->now + c->settings.rebalance_expiry;
                        departure_set_cause(c, CAUSE_REBALANCE, true, advice);
                }
        }
        c->self->saved->rebalance_seen = advised;
}

static void on_rebalance(Core *c, const Result *r) {
        if (!task_failed(c, r))
                rebalance_note(c, r->flag);
        task_ask(c, DO(ACTION_IMDS_MAINTENANCE), on_maintenance);
}

static void maintenance_note(Core *c, const Maintenance *event) {
        SelfSaved *s = c->self->saved;
        char detail[NAME_SIZE];

        /* IMDS goes on listing an event for a while after the reboot that it announced. */
        if (event->scheduled && c->saved->depart.causes[CAUSE_MAINTENANCE] && rebooted_since_notice(c) &&
            event->time_left <= 0)
                TEXT_SET(s->maintenance_done, event->id);

        bool done = !isempty(s->maintenance_done) && streq(s->maintenance_done, event->id);
        c->self->retirement = *event;
        c->self->retirement.scheduled &=
                !done && (streq(event->code, "instance-stop") || streq(event->code, "instance-retirement"));

        /* Once begun, a drain is not undone by the rounding of a date. */
        usec_t lead = c->settings.maintenance_lead + (c->saved->depart.causes[CAUSE_MAINTENANCE] ? USEC_PER_MINUTE : 0);
        if (!event->scheduled || done || event->time_left > lead) {
                departure_set_cause(c, CAUSE_MAINTENANCE, false, "the maintenance is over, cancelled or postponed");
                return;
        }
        notice_confirm(c);
        if (c->saved->depart.causes[CAUSE_MAINTENANCE])
                return;
        s->maintenance = window_open(c, event->time_left);
        TEXT_FORMAT(detail, "EC2 has scheduled %s (%s) in %s", event->code, event->id, FORMAT_SPAN(event->time_left));
        departure_set_cause(c, CAUSE_MAINTENANCE, true, detail);
}

static void on_maintenance(Core *c, const Result *r) {
        if (!task_failed(c, r))
                maintenance_note(c, r->maintenance);
        poll_again(c, core_patience(c, CALM_POLL), poll_notices);
}
