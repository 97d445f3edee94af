/* The table: consistent reads, and writes that are conditional on a revision. */

#include <errno.h>

#include "parts.h"

#define TOKEN_LIFETIME (2 * MINUTE)

void table_empty(void) {
        note(NULL, "* the table is emptied");
        FOREACH(entry, world.roster.entries, world.roster.n_entries)
                if (entry->state != ENTRY_MEMBER)
                        machine_find(entry->instance)->turn_lost_at = world.now;
        world.lease = (Lease){ 0 };
        world.roster = (Roster){ 0 };
        world.standstill = (Standstill){ 0 };
        world.permits = (Permits){ 0 };
        world.table_emptied_at = world.now;
        FOREACH_LIVING(m)
                m->item = (Ticket){ 0 };
}

static bool revision_matches(Call *call, const char *expected, const char *stored) {
        if (!streq(expected, stored))
                call_fail(call, -EAGAIN, "the condition failed");
        return call->result.error == 0;
}

void table_rights(Call *call) {
        if (call->machine->is_denied_roster)
                call_fail(call, -EACCES, "the role is denied the roster");
}

void table_lease_read(Call *call) {
        call->result.lease = call->blocks[0] = xmemdup(&world.lease, sizeof world.lease);
}

void table_lease_write(Call *call) {
        if (!revision_matches(call, call->action->lease->revision, world.lease.revision))
                return;
        world.lease = *call->action->lease;
        if (call->machine->is_old || call->machine->is_released)
                world.lease.quorum_at = 0;
        if (call->machine->is_old)
                world.lease.sight = SIGHT_UNSAID;
        TEXT_SET(world.lease.revision, call->action->text);
}

void table_roster_read(Call *call) {
        call->result.roster = call->blocks[0] = xmemdup(&world.roster, sizeof world.roster);
}

static void roster_note(const Machine *writer) {
        static const char *const states[] = { " (joining)", "", " (leaving)" };
        char text[REASON_SIZE] = "";

        FOREACH(entry, world.roster.entries, world.roster.n_entries)
                TEXT_APPEND(text, " %s%s", entry->instance, states[entry->state]);
        note(writer, "* roster %.4s:%s", world.roster.generation, text);
}

void table_roster_write(Call *call) {
        table_rights(call);
        if (call->result.error < 0 || !revision_matches(call, call->action->roster->revision, world.roster.revision))
                return;
        promise_note_turn(call->action->roster);
        world.roster = *call->action->roster;
        TEXT_SET(world.roster.revision, call->action->text);
        if (world.recording || world.echoing)
                roster_note(call->machine);
}

/* A released agent never looks. */
void table_standstill_read(Call *call) {
        Standstill *item = call_alloc(call, 1, sizeof *item);

        if (!call->machine->is_released)
                *item = world.standstill;
        FOREACH(pledge, item->pledges, item->n_pledges) /* it may be left over from an earlier cluster */
                call->machine->is_named |= item->kind == STANDSTILL_NAMED &&
                                           machine_find(pledge->instance)->k8s.store == call->machine->k8s.store;
        call->result.standstill = item;
}

static void standstill_note(const Machine *writer) {
        static const char *const kinds[] = { "none", "closing", "gathering", "named", "done" };
        char text[REASON_SIZE] = "";

        FOREACH(pledge, world.standstill.pledges, world.standstill.n_pledges)
                TEXT_APPEND(text, " %s=%lld%s", pledge->instance, (long long) pledge->revision,
                            pledge->stopped ? " (stopped)" : "");
        note(writer, "* standstill %s [%s]:%s", kinds[world.standstill.kind], world.standstill.survivor, text);
}

void table_standstill_write(Call *call) {
        if (!revision_matches(call, call->action->standstill->revision, world.standstill.revision))
                return;
        world.standstill = *call->action->standstill;
        TEXT_SET(world.standstill.revision, call->action->text);
        if (world.recording || world.echoing)
                standstill_note(call->machine);
}

void table_permits_read(Call *call) {
        call->result.permits = call->blocks[0] = xmemdup(&world.permits, sizeof world.permits);
}

static void permits_note(const Machine *writer) {
        char text[REASON_SIZE] = "";

        FOREACH(entry, world.permits.entries, world.permits.n_entries)
                TEXT_APPEND(text, " %s=%s%s%s%s", entry->instance, permit_kind_to_string(entry->permit),
                            entry->sick_since != 0 ? ",sick" : "", entry->is_trial ? ",trial" : "",
                            entry->due_back != 0 || entry->replaced_at != 0 ? ",ordered" : "");
        note(writer, "* permits [%s]:%s", world.permits.halted_by, text);
}

static void permits_store(const Machine *writer, const Permits *next, const char *revision) {
        promise_may_write_permits(writer, next);
        world.permits = *next;
        TEXT_SET(world.permits.revision, revision);
        if (world.recording || world.echoing)
                permits_note(writer);
}

void table_permits_write(Call *call) {
        const Action *action = call->action;

        if (world.now < world.permits_denied_until) {
                call_fail(call, -EACCES, "the role is denied the permits");
                call->machine->kept_from_table_at = world.now;
        } else if (!world.late_write.writer && chance(world.weather.late_writes)) {
                world.late_write.permits = *action->permits;
                world.late_write.writer = call->machine;
                world.late_write.lands_at = world.now + draw_span(5 * SEC, 30 * SEC);
                TEXT_SET(world.late_write.revision, action->text);
                call->fate = CALL_LOSES_REPLY;
        } else if (revision_matches(call, action->permits->revision, world.permits.revision)) {
                permits_store(call->machine, action->permits, action->text);
                if (call->orphaned)
                        call->machine->chart.wrote_late_at = world.now;
        }
}

void table_tick(void) {
        if (!world.late_write.writer || world.now < world.late_write.lands_at)
                return;

        Machine *writer = TAKE_PTR(world.late_write.writer);
        if (!streq(world.late_write.permits.revision, world.permits.revision))
                return;
        note(writer, "* a late write lands");
        writer->chart.wrote_late_at = world.now;
        permits_store(writer, &world.late_write.permits, world.late_write.revision);
}

void table_answer_read(Call *call) {
        Machine *m = call->machine;
        Answer *answer = call_alloc(call, 1, sizeof *answer);

        call->result.answer = answer;
        if (!streq(m->item.nonce, call->action->name))
                return;
        *answer = m->item.answer;
        if (answer->kind == ANSWER_TICKET && !call->orphaned)
                m->daemon.ticket = m->item;
}

void table_answer_write(Call *call) {
        const JoinRequest *request = call->action->request;
        Ticket *item = &machine_find(request->node.instance)->item;

        *item = (Ticket){
                .answer = *call->action->answer,
                .issuer = call->machine,
                .expires = world.now + TOKEN_LIFETIME,
        };
        TEXT_SET(item->nonce, request->nonce);
        TEXT_SET(item->answer.issuer, call->machine->address);
}
