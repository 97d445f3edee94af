/* A node's regular look at its Node, its kubelet and runtime, and its certificates. It calls no AWS API. */

#include "core/backup/backup.h"
#include "core/depart/depart.h"
#include "core/microk8s/microk8s.h"
#include "core/repair/private.h"
#include "core/self/self.h"

#define PERIOD (15 * USEC_PER_SEC)
#define PERIOD_WHILE_SICK (10 * USEC_PER_SEC)
#define BOOT_GRACE (5 * USEC_PER_MINUTE)
#define DAY (24 * USEC_PER_HOUR)
#define CERTIFICATE_WARNING (30 * DAY)

enum {
        FAILURES_BELIEVED = 2, /* one is an API server that restarts */
};

static Step watch_look;
static Reply on_checkup, on_node_to_judge;

void watch_steer(Core *c) {
        const Saved *s = c->saved;
        Watch *w = &c->repair->watch;
        bool wanted = s->join.was_ready && s->join.standing == STANDING_INSIDE && !s->depart.finished &&
                      !node_has_failed(c) && !recovery_has_stopped_node(c) && !closing_is_under_way(c);

        /* A node that goes for good keeps its problem, which its item in the table then shows after its death. */
        if (!wanted && !departure_has(c, TRAIT_TERMINATES) && task_is_started(c, TASK_WATCH)) {
                *w = (Watch){ 0 };
                c->repair->saved->not_ready_since = c->repair->saved->restarted_at = 0;
        }

        w->ready &= wanted;
        if (!streq(c->saved->repair.started_boot, c->boot_id)) {
                TEXT_SET(c->repair->saved->started_boot, c->boot_id);
                c->repair->saved->started_at = c->now;
        }

        /* Nothing is done on the strength of what was seen before a stall. */
        if (w->readable_since < c->awake_since)
                w->readable_since = 0;
        if (w->unreadable_since < c->awake_since)
                w->unreadable_since = 0;
        if (w->service_down_since < c->awake_since)
                w->service_down_since = 0;

        /* The join has just seen the Node Ready, which outdates any look so far. */
        if (w->is_starting && node_is_ready(c)) {
                w->ready = true;
                task_stop(c, TASK_WATCH);
        }
        w->is_starting = !node_is_ready(c);
        task_keep(c, TASK_WATCH, wanted, watch_look);
}

bool watch_is_booting(const Core *c) {
        return !node_is_ready(c) && c->now < c->saved->repair.started_at + core_patience(c, BOOT_GRACE);
}

bool watch_reaches_api(const Core *c) {
        return c->repair->watch.readable_since != 0;
}

usec_t watch_not_ready_for(const Core *c) {
        usec_t since = c->saved->repair.not_ready_since;

        return since != 0 && watch_reaches_api(c) ? c->now - MAX(since, c->repair->watch.readable_since) : 0;
}

usec_t watch_kubelite_dead_for(const Core *c) {
        const Watch *w = &c->repair->watch;
        bool is_dead = node_holds_datastore(c) && !isempty(w->checkup.kubelet) && w->unreadable_since != 0;

        return is_dead ? c->now - w->unreadable_since : 0;
}

static void watch_look(Core *c) {
        task_need(c, DO(ACTION_CHECKUP), on_checkup, watch_look);
}

static void certificate_judge(Core *c) {
        Watch *w = &c->repair->watch;
        char text[REASON_SIZE];

        if (isempty(w->checkup.certificate) || w->checkup.certificate_left > CERTIFICATE_WARNING)
                return;

        if (w->checkup.certificate_left > 0)
                TEXT_FORMAT(text, "The certificate %s expires within %lld days.", w->checkup.certificate,
                            (long long) ((w->checkup.certificate_left + DAY - 1) / DAY));
        else
                TEXT_FORMAT(text, "The certificate %s has expired.", w->checkup.certificate);
        TEXT_APPEND(text, " Replacing this instance renews every certificate except a CA's; see `muster doctor`.");

        task_complain(c, "%s", text);
        if (w->certificate_told_at == 0 || c->now >= w->certificate_told_at + DAY) {
                w->certificate_told_at = c->now;
                hook_event(c, "alarm", text);
                node_event(c, LEVEL_ERROR, "CertificateExpires", text);
        }
}

/* A service that has never answered, on a Node that is Ready, only listens somewhere else. */
static const char *service_trouble(const Watch *w) {
        if (!isempty(w->checkup.runtime) && (w->runtime_was_up || !w->ready))
                return w->checkup.runtime;
        if (!isempty(w->checkup.kubelet) && (w->kubelet_was_up || !w->ready))
                return w->checkup.kubelet;
        return NULL;
}

#define FIND(ailment, ...) (text_format(text, REASON_SIZE, __VA_ARGS__), (Ailment) (ailment))

static Ailment node_diagnose(const Core *c, const KubeNode *node, char text[static REASON_SIZE]) {
        if (!node->exists)
                return FIND(AILMENT_NO_NODE,
                            "Node %s has been deleted. Kubelet registers it again when it is restarted.", node->name);
        if (!node->ready)
                return FIND(AILMENT_NOT_READY, "Node %s is not Ready: %s", node->name, node->problem);
        if (!streq(node->boot_id, c->boot_id))
                return FIND(AILMENT_NOT_READY, "Kubelet has not reported on Node %s since this instance booted.",
                            node->name);
        return AILMENT_NONE;
}

static Ailment diagnose(const Core *c, const Result *r, char text[static REASON_SIZE]) {
        const Watch *w = &c->repair->watch;
        const char *service = service_trouble(w);

        if (health_trouble(c))
                return FIND(AILMENT_DATASTORE, "%s", health_trouble(c));

        Ailment ailment = r->error < 0 ? FIND(AILMENT_API, "%s", r->message) : node_diagnose(c, r->node, text);
        if (ailment != AILMENT_NONE) {
                if (service)
                        text_append(text, REASON_SIZE, " (%s)", service);
                return ailment;
        }
        if (service)
                return FIND(AILMENT_SERVICE, "%s", service);
        if (!isempty(r->node->problem))
                return FIND(AILMENT_CONDITION, "Node %s is Ready, but reports %s", r->node->name, r->node->problem);
        if (!isempty(w->checkup.certificate) && w->checkup.certificate_left <= 0)
                return FIND(AILMENT_CERTIFICATE, "The certificate %s has expired.", w->checkup.certificate);
        return AILMENT_NONE;
}

static void watch_report(Core *c, const Result *r) {
        Watch *w = &c->repair->watch;
        char text[REASON_SIZE] = "";
        Ailment ailment = diagnose(c, r, text), before = w->ailment;

        w->ailment = ailment;
        TEXT_SET(w->problem, ailment == AILMENT_NONE ? "" : text);
        if (ailment == before)
                return;
        if (ailment == AILMENT_NONE)
                node_event(c, LEVEL_INFO, "NodeHealthy", "This node is healthy again.");
        else if (r->error < 0) /* no Event would get through */
                core_log(c, LEVEL_WARNING, "This node is not healthy. %s", text);
        else
                node_event(c, LEVEL_WARNING, "NodeUnhealthy", text);
}

/* A Node that is registered anew has no cordon, and may have been given pods. */
static void watch_note_uid(Core *c, const char *uid) {
        Watch *w = &c->repair->watch;
        bool is_new = w->has_looked && !isempty(uid) && !streq(uid, w->uid);

        TEXT_SET(w->uid, uid);
        if (is_new && !task_is_awaiting(c, TASK_CORDON))
                task_stop(c, TASK_CORDON);
        if (is_new && holder_is_draining(c))
                holder_give_up(c, 0, "the Node has been registered anew");
}

/* These are muster's own clocks, so a reason that changes does not start them again. */
static void watch_note(Core *c, const Result *r) {
        RepairSaved *s = c->repair->saved;
        Watch *w = &c->repair->watch;

        w->n_failures = r->error < 0 ? w->n_failures + 1 : 0;
        if (r->error == 0) {
                w->ready = r->node->ready && streq(r->node->boot_id, c->boot_id);
                watch_note_uid(c, r->node->uid);
                if (r->node->exists)
                        s->vetoed = r->node->vetoed;
                if (w->ready)
                        s->restarted_at = 0;
                repair_clock_run(c, &s->not_ready_since, !w->ready);
                repair_clock_run(c, &w->readable_since, true);
        } else if (w->n_failures >= FAILURES_BELIEVED) {
                w->ready = false;
                w->readable_since = 0;
        }
        repair_clock_run(c, &w->unreadable_since, r->error < 0);
        repair_clock_run(c, &w->service_down_since, service_trouble(w));
}

static void on_node_to_judge(Core *c, const Result *r) {
        Watch *w = &c->repair->watch;

        if (task_asked_at(c) < c->awake_since) {
                watch_look(c);
                return;
        }
        watch_note(c, r);
        if (r->error == 0 || w->n_failures >= FAILURES_BELIEVED) {
                if (!watch_is_booting(c))
                        watch_report(c, r);
                w->has_looked = true;
        }
        certificate_judge(c);
        task_end_round(c);

        if (w->ailment == AILMENT_NONE && r->error == 0)
                task_sleep(c, MIN(PERIOD, c->settings.reconcile), watch_look);
        else
                task_sleep(c, core_jitter(c, MIN(PERIOD_WHILE_SICK, c->settings.reconcile)), watch_look);
}

static void on_checkup(Core *c, const Result *r) {
        Watch *w = &c->repair->watch;
        KubeNode none = { .exists = true, .ready = true };

        w->checkup = *r->checkup;
        w->kubelet_was_up |= isempty(w->checkup.kubelet);
        w->runtime_was_up |= isempty(w->checkup.runtime);

        TEXT_SET(none.boot_id, c->boot_id);
        if (c->platform.has_kubernetes)
                task_ask(c, DO(ACTION_NODE_GET), on_node_to_judge);
        else
                on_node_to_judge(c, &(Result){ .node = &none });
}
