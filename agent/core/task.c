#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/internal.h"

#define RETRY_FIRST (250 * USEC_PER_MSEC)
#define REMARK_GAP USEC_PER_SEC
#define LIST_FRESH (20 * USEC_PER_SEC)

#define FORMAT_ARGUMENTS(array, format)                                                                                \
        do {                                                                                                           \
                char whole[2 * sizeof(array)];                                                                         \
                va_list ap;                                                                                            \
                                                                                                                       \
                va_start(ap, format);                                                                                  \
                vsnprintf(whole, sizeof whole, format, ap);                                                            \
                va_end(ap);                                                                                            \
                TEXT_SET(array, whole);                                                                                \
        } while (0)

static void outbox_add(Core *c, const Action *action, uint64_t id) {
        Action *copy = action_copy(action), **end = &c->outbox;

        copy->id = id;
        while (*end)
                end = &(*end)->next;
        *end = copy;
}

void core_tell(Core *c, const Action *action) {
        outbox_add(c, action, 0);
}

void core_log(Core *c, Level level, const char *format, ...) {
        char text[2 * REASON_SIZE];

        FORMAT_ARGUMENTS(text, format);
        core_tell(c, DO(ACTION_LOG, .level = level, .text = text));
}

/* True if it is time to log it. */
static bool remark_set(Core *c, Remark *remark, const char *text, usec_t gap) {
        if (!streq(remark->text, text)) {
                TEXT_SET(remark->text, text);
                remark->unlogged = true;
        }
        if (remark->logged_at > 0 && c->now < remark->logged_at + (remark->unlogged ? gap : USEC_PER_MINUTE))
                return false;
        remark->logged_at = c->now;
        remark->unlogged = false;
        return true;
}

void task_stop(Core *c, TaskId id) {
        c->tasks[id] = (Task){ 0 };
}

void task_keep(Core *c, TaskId id, bool wanted, Step *first) {
        if (!wanted && c->tasks[id].started)
                task_stop(c, id);
        else if (wanted && !c->tasks[id].started)
                c->tasks[id] = (Task){ .started = true, .on_wake = first, .wake_at = c->now };
}

bool task_is_busy(const Core *c, TaskId id) {
        return c->tasks[id].awaited != 0 || c->tasks[id].on_wake;
}

void task_need(Core *c, const Action *action, Reply *on_success, Step *on_error) {
        Task *t = &c->tasks[c->running];

        t->awaited = ++c->last_action;
        t->asked = action->type;
        t->asked_at = c->now;
        t->on_reply = on_success;
        t->on_error = on_error;
        outbox_add(c, action, t->awaited);
}

void task_ask(Core *c, const Action *action, Reply *on_reply) {
        task_need(c, action, on_reply, NULL);
}

void task_sleep(Core *c, usec_t delay, Step *next) {
        Task *t = &c->tasks[c->running];

        t->on_wake = next;
        t->wake_at = c->now + MAX(delay, 0);
}

void task_waiting_for(Core *c, const char *format, ...) {
        char text[REASON_SIZE];

        FORMAT_ARGUMENTS(text, format);
        if (remark_set(c, &c->tasks[c->running].waiting, text, REMARK_GAP))
                core_log(c, LEVEL_INFO, "Waiting for %s.", text);
}

void task_done_waiting(Core *c) {
        c->tasks[c->running].waiting = (Remark){ 0 };
}

void task_wait(Core *c, usec_t delay, Step *next, const char *format, ...) {
        char text[REASON_SIZE];

        FORMAT_ARGUMENTS(text, format);
        task_waiting_for(c, "%s", text);
        task_sleep(c, core_jitter(c, delay), next);
}

/* A task that works against a deadline may not pause for long. */
static usec_t retry_limit(const Core *c) {
        const HookTimeouts *hooks = &c->saved.hooks;

        if (c->running == TASK_LAUNCH_HOOK || c->running == TASK_TERMINATE_HOOK) {
                usec_t timeout = c->running == TASK_LAUNCH_HOOK ? hooks->launch : hooks->terminate;

                return CLAMP(timeout / 6, RETRY_FIRST, 5 * USEC_PER_SEC);
        }
        if (c->running == TASK_LEASE)
                return c->settings.lease / 4;
        if (c->running == TASK_TARGET || c->running == TASK_SPOT || c->saved.pressed)
                return 2 * USEC_PER_SEC;
        return MIN(c->settings.reconcile, 15 * USEC_PER_SEC);
}

void task_retry(Core *c, Step *next) {
        Task *t = &c->tasks[c->running];
        usec_t pause = RETRY_FIRST << MIN(t->retries, 8U);

        t->retries++;
        task_sleep(c, core_jitter(c, MIN(pause, retry_limit(c))), next);
}

void task_complain(Core *c, const char *format, ...) {
        Task *t = &c->tasks[c->running];
        char text[REASON_SIZE];

        FORMAT_ARGUMENTS(text, format);
        t->has_failed = false;
        TEXT_SET(c->last_error, text);
        if (remark_set(c, &t->error, text, 0))
                core_log(c, LEVEL_WARNING, "%s", text);
}

void task_recover(Core *c) {
        Task *t = &c->tasks[c->running];

        if (streq(c->last_error, t->error.text))
                c->last_error[0] = '\0';
        t->error = (Remark){ 0 };
        t->has_failed = false;
        t->retries = 0;
}

bool task_failed(Core *c, const Result *r) {
        Task *t = &c->tasks[c->running];

        if (r->error == 0)
                return false;
        task_complain(c, "%s", r->message);
        t->has_failed = true;
        t->failed = t->asked;
        return true;
}

static void task_conclude(Core *c) {
        if (!task_is_busy(c, c->running))
                task_done_waiting(c);
}

/* Members are stopped and removed on the strength of these two lists. One that arrives after a stall may describe
 * a cluster that is no more. */
static bool task_answer_is_stale(const Core *c, const Task *t) {
        return (t->asked == ACTION_MEMBERS || t->asked == ACTION_ROSTER_READ) && c->now > t->asked_at + LIST_FRESH;
}

static void task_resume(Core *c, const Result *r) {
        static const Result stale = {
                .error = -ESTALE,
                .message = "The roster or dqlite's list of members came too late to act on. If this lasts, look for a "
                           "stalled daemon or a slow table.",
        };
        Task *t = &c->tasks[c->running];

        t->awaited = 0;
        if (r->error == 0 && task_answer_is_stale(c, t))
                r = &stale;
        if (r->error == 0 && t->has_failed && t->failed == t->asked)
                task_recover(c);

        if (r->error == 0 || !t->on_error)
                t->on_reply(c, r);
        else if (r->error == -EAGAIN) /* someone else wrote first, which is no fault */
                task_sleep(c, core_jitter(c, RETRY_FIRST), t->on_error);
        else if (task_failed(c, r))
                task_retry(c, t->on_error);
        task_conclude(c);
}

void tasks_deliver(Core *c, uint64_t action, const Result *r) {
        if (r->error == 0 && r->aws_now > 0)
                c->aws_offset = r->aws_now - c->now;

        if (action == 0) {
                if (r->error < 0)
                        core_log(c, LEVEL_WARNING, "%s", r->message);
                return;
        }
        for (TaskId id = 0; id < N_TASKS; id++)
                if (c->tasks[id].awaited == action) {
                        c->running = id;
                        task_resume(c, r);
                        return;
                }
}

bool tasks_run_one(Core *c) {
        for (TaskId id = 0; id < N_TASKS; id++) {
                Task *t = &c->tasks[id];
                Step *step = t->on_wake;

                if (!step || !core_due(c, t->wake_at))
                        continue;
                t->on_wake = NULL;
                c->running = id;
                step(c);
                task_conclude(c);
                return true;
        }
        return false;
}
