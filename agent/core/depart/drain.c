/* Empties the node, stage by stage. When the instance is going away, each stage has a limit at which the next
 * begins, finished or not. */

#include "core/depart/private.h"
#include "core/join/join.h"
#include "core/self/self.h"

static Step cordon, uncordon, drain_run, drain_targets;
static Reply on_cordoned, on_uncordoned, on_programs;

/* Only a cordon that the Node marks as ours is ever undone. */
void drain_assume_cordon(Core *c) {
        c->depart->saved->cordoned = true;
}

void drain_assume_done(Core *c) {
        DepartSaved *s = c->depart->saved;

        s->drain = DRAIN_DONE;
        s->has_successor = s->pressed = s->going = true;
}

static usec_t stage_limit(const Core *c, bool going) {
        const DepartSaved *s = c->depart->saved;
        usec_t timeout = s->pressed ? drain_deadline(c) : drain_last_timeout(c);

        switch (s->drain) {
        case DRAIN_PRE_PROGRAMS:
                if (!s->pressed)
                        break;
                return node_is_in_kubernetes(c) ? stretch_begins(drain_first_window(c)) : timeout;
        case DRAIN_PODS:
                return going ? timeout : USEC_NEVER;
        case DRAIN_VOLUMES:
                return MIN(s->volumes_since + c->settings.volume_timeout,
                           going ? drain_limit(c) - drain_epilogue(c) : USEC_NEVER);
        case DRAIN_TARGETS:
                return timeout;
        case DRAIN_POST_PROGRAMS:
                return going ? drain_limit(c) - drain_epilogue(c) / 2 : USEC_NEVER;
        case DRAIN_NOT_BEGUN:
        case DRAIN_DONE:
                break;
        }
        return USEC_NEVER;
}

static bool stage_applies(const Core *c) {
        const Saved *s = c->saved;

        switch (s->depart.drain) {
        case DRAIN_PRE_PROGRAMS:
        case DRAIN_POST_PROGRAMS:
                return s->join.deadline != 0;
        case DRAIN_PODS:
                /* A node that was never Ready has no pods to speak of, and often no working API. */
                return node_is_in_kubernetes(c) && (s->join.was_ready || join_is_labelled(c));
        case DRAIN_VOLUMES:
                return s->depart.volumes_since != 0 && c->settings.volume_timeout > 0;
        case DRAIN_TARGETS:
                return s->self.targets != TARGETS_OUT;
        case DRAIN_NOT_BEGUN:
                return false;
        case DRAIN_DONE:
                break;
        }
        return true;
}

static void stage_enter(Core *c, DrainStage stage) {
        for (c->depart->saved->drain = stage; !stage_applies(c);)
                c->depart->saved->drain++;
        task_stop(c, TASK_DRAIN);
}

void drain_next_stage(Core *c) {
        stage_enter(c, c->saved->depart.drain + 1);
}

static void stage_give_up(Core *c) {
        const char *awaited = task_waiting_text(c, TASK_DRAIN);
        char text[REASON_SIZE];

        TEXT_FORMAT(text, "The drain is incomplete: time ran out while waiting for %s.",
                    isempty(awaited) ? "its next step" : awaited);
        core_note_incident(c, text);
        node_event(c, LEVEL_WARNING, "DrainIncomplete", text);
        drain_next_stage(c);
}

/* A graver cause begins a drain again, but not its wait for pods. */
static void drain_begin(Core *c, DrainStage stage) {
        DepartSaved *s = c->depart->saved;

        if (s->drain == DRAIN_NOT_BEGUN || s->drain == DRAIN_DONE) {
                s->wait_since = c->now;
                s->waited_until = 0;
                s->awaits = false;
        }
        s->drain_since = c->now;
        s->volumes_since = 0;
        c->depart->drain.is_cordoned = false;
        c->depart->drain.n_first = 0;
        task_stop(c, TASK_CORDON);
        plan_done(&c->depart->drain.plan);
        evictor_offer(c, NULL, 0);
        stage_enter(c, stage);
}

void drain_steer(Core *c, bool wants_cordon, bool wants_drain, bool final) {
        DepartSaved *s = c->depart->saved;
        bool going = final || departure_has(c, TRAIT_STOPS);
        bool pressed = wants_drain && (going || departure_has(c, TRAIT_DEADLINE));
        bool graver = (pressed && !s->pressed) || (going && !s->going);

        if (!wants_drain && s->drain != DRAIN_NOT_BEGUN)
                core_clear_incident(c);
        if (!wants_drain)
                s->drain = DRAIN_NOT_BEGUN;
        else if (s->drain == DRAIN_NOT_BEGUN)
                drain_begin(c, DRAIN_PRE_PROGRAMS);
        else if (graver && s->drain != DRAIN_PRE_PROGRAMS)
                drain_begin(c, DRAIN_PODS); /* pods may have come back since the earlier drain */
        else if (graver)
                s->drain_since = c->now;
        s->pressed = pressed;
        s->going = going;

        bool running = s->drain != DRAIN_NOT_BEGUN && s->drain != DRAIN_DONE;
        if (running && core_due(c, stage_limit(c, going)))
                stage_give_up(c);
        else if (going && drain_is_impossible(c)) {
                core_log(c, LEVEL_WARNING, "Evicting no pods, as this node's API server and kubelet are down.");
                drain_next_stage(c);
        }
        drain_pods_steer(c);
        task_keep(c, TASK_DRAIN, running && s->drain != DRAIN_DONE, drain_run);

        bool reachable = node_is_in_kubernetes(c) && !s->finished;
        /* A request that is on its way is awaited, or it could overtake its opposite. */
        bool cordoning = task_is_awaiting(c, TASK_CORDON), uncordoning = task_is_awaiting(c, TASK_UNCORDON);
        if (!cordoning && c->depart->drain.cordon_is_automatic == s->causes[CAUSE_OPERATOR])
                task_stop(c, TASK_CORDON); /* the Node tells the leader whether it may replace a node that hangs */
        task_once(c, TASK_CORDON, cordoning || (wants_cordon && reachable && !uncordoning), cordon);
        task_keep(c, TASK_UNCORDON, uncordoning || (!wants_cordon && s->cordoned && reachable && !cordoning), uncordon);
}

static void cordon(Core *c) {
        c->depart->saved->cordoned = true;
        c->depart->drain.is_cordoned = false;
        c->depart->drain.cordon_is_automatic = !c->saved->depart.causes[CAUSE_OPERATOR];
        task_need(c, DO(ACTION_NODE_CORDON, .flag = c->depart->drain.cordon_is_automatic), on_cordoned, cordon);
}

static void on_cordoned(Core *c, const Result *r) {
        c->depart->drain.is_cordoned = true;
        core_log(c, LEVEL_INFO, "Cordoned Node %s.", c->saved->join.node);
        if (c->saved->depart.drain == DRAIN_PODS)
                task_stop(c, TASK_DRAIN); /* it was waiting for this, and starts again at once */
}

static void uncordon(Core *c) {
        c->depart->drain.is_cordoned = false;
        task_need(c, DO(ACTION_NODE_UNCORDON), on_uncordoned, uncordon);
}

static void on_uncordoned(Core *c, const Result *r) {
        c->depart->saved->cordoned = false;
        node_event(c, LEVEL_INFO, "Uncordoned", "Undid muster's cordon.");
}

static void drain_programs(Core *c, const char *event) {
        usec_t limit = stage_limit(c, c->saved->depart.pressed);

        task_waiting_for(c, "the %s programs", event);
        task_ask(c,
                 DO(ACTION_PROGRAMS, .name = event, .text = departure_reason(c),
                    .time_left = limit < USEC_NEVER / 2 && limit > c->now ? limit - c->now : 0),
                 on_programs);
}

static void on_programs(Core *c, const Result *r) {
        core_note_programs(c, r);
        drain_next_stage(c);
}

static void drain_run(Core *c) {
        if (c->saved->depart.drain == DRAIN_PODS)
                drain_pods(c);
        else if (c->saved->depart.drain == DRAIN_VOLUMES)
                drain_volumes(c);
        else if (c->saved->depart.drain == DRAIN_TARGETS)
                drain_targets(c);
        else
                drain_programs(c, c->saved->depart.drain == DRAIN_PRE_PROGRAMS ? "pre-drain" : "post-drain");
}

static void drain_targets(Core *c) {
        if (c->saved->self.targets != TARGETS_OUT)
                task_wait(c, DRAIN_POLL / 2, drain_targets, "the target groups to finish draining connections");
        else
                stage_enter(c, DRAIN_POST_PROGRAMS);
}
