/* Scale-in protection for voters, only while it steers the group to another victim. Held any longer, it would stall
 * an instance refresh or the deletion of a stack. The roster says which protection is ours; no other is lifted. */

#include "core/leader/private.h"
#include "core/microk8s/microk8s.h"
#include "model/quorum.h"

/* For a request that is still on its way to take effect. */
#define LATE_EFFECT (10 * USEC_PER_SEC)

static Step protect_next, unprotect_begin, unprotect_look;
static Reply on_refresh, on_claimed, on_set, on_released, on_roster_to_unprotect, on_unprotected;

static Roster *known_roster(Core *c) {
        Term *term = c->leader->term;

        return term->pass.has_roster && streq(term->pass.roster.generation, c->saved->microk8s.generation)
                       ? &term->pass.roster
                       : &term->last_roster;
}

static const Placement *placement_of(const Core *c, const Entry *entry) {
        return group_list_place(&c->leader->term->fleet, entry->instance);
}

static bool is_voter(Core *c, const char *instance) {
        const Entry *entry = roster_find(known_roster(c), instance);
        const Member *member = entry ? members_find(&c->leader->term->pass.members, entry->address) : NULL;

        return member && member->role == MEMBER_VOTER;
}

static bool protection_steers(Core *c, const Group *group) {
        const GroupList *fleet = &c->leader->term->fleet;
        unsigned voters = 0, others = 0;

        FOREACH(placement, fleet->placements, fleet->n_placements)
                if (streq(placement->group, group->name) && placement->lifecycle == LIFECYCLE_IN_SERVICE)
                        *(is_voter(c, placement->instance) ? &voters : &others) += 1;
        /* Protection would keep a voter past its lifetime, and Auto Scaling does not say whose turn is next. */
        return others > 0 && group->desired >= voters && !group->rolling && !group->has_lifetime;
}

static bool protection_is_wanted(Core *c, const Entry *entry, const Placement *placement) {
        const Group *group = group_list_find(&c->leader->term->fleet, placement->group);

        if (!group || group->deleting || group->desired == 0 || placement->lifecycle != LIFECYCLE_IN_SERVICE)
                return false;
        if (outage_is_declared(c)) /* any survivor may hold the newest data */
                return entry->state != ENTRY_JOINING;
        if (!c->leader->term->pass.has_members)
                return entry->is_protected;
        return is_voter(c, entry->instance) && protection_steers(c, group);
}

static Entry *current_entry(Core *c) {
        return roster_edit(known_roster(c), c->leader->term->pass.subject.instance);
}

static void protect_set(Core *c, bool on) {
        Pass *pass = &c->leader->term->pass;

        pass->placing = on;
        if (on)
                c->leader->protecting = pass->subject;
        task_ask(
                c,
                DO(ACTION_SET_PROTECTION, .group = pass->subject.group, .instance = pass->subject.instance, .flag = on),
                on_set);
}

/* An earlier leader may have made the claim, and placed the protection, since this pass read the groups. */
static bool claim_is_new(const Core *c, const Entry *entry) {
        const Entry *before = roster_find(&c->leader->term->last_roster, entry->instance);

        return entry->is_protected && !(before && before->is_protected);
}

/* The claim is written before the protection is placed, and dropped after it is lifted. False if nothing is to do. */
static bool protect_apply(Core *c, bool wanted) {
        Entry *entry = current_entry(c);
        const Placement *placement = entry ? placement_of(c, entry) : NULL;
        bool writable = known_roster(c) == &c->leader->term->pass.roster;

        if (!placement)
                return false;
        /* The claim in a remembered roster may have been dropped since. */
        if (entry->is_protected && wanted != placement->is_protected && (writable || !wanted) &&
            (placement->lifecycle == LIFECYCLE_IN_SERVICE || placement->lifecycle == LIFECYCLE_STANDBY))
                protect_set(c, wanted);
        else if (writable && wanted != entry->is_protected && !placement->is_protected && !claim_is_new(c, entry)) {
                entry->is_protected = wanted;
                pass_write_roster(c, wanted ? on_claimed : on_released);
        } else
                return false;
        return true;
}

/* It is someone else's, or the table has lost our claim. Either way only a human may lift it. */
static void protect_report_foreign(Core *c, const Placement *placement) {
        const GroupList *fleet = &c->leader->term->fleet;
        const Group *group = group_list_find(fleet, placement->group);
        unsigned n_protected = 0;

        FOREACH(other, fleet->placements, fleet->n_placements)
                n_protected += other->is_protected && other->lifecycle == LIFECYCLE_IN_SERVICE &&
                               streq(other->group, placement->group);
        if (group && (group->desired < n_protected || group->rolling))
                task_waiting_for(c,
                                 "someone to lift the scale-in protection of %s, which holds up group %s and which "
                                 "muster has no record of setting",
                                 placement->instance, group->name);
}

/* Without a table there will be no leader to lift it, and no record that it is ours. */
void protect_give_up(Core *c) {
        if (!c->leader->term || outage_is_declared(c))
                return;

        Roster *roster = &c->leader->term->last_roster;
        if (known_roster(c) != roster)
                *roster = *known_roster(c);
        c->leader->term->pass.has_roster = false;
        FOREACH(entry, roster->entries, roster->n_entries) {
                const Placement *placement = placement_of(c, entry);

                if (!entry->is_protected || !placement)
                        continue;
                entry->is_protected = false;
                core_log(c, LEVEL_WARNING, "Lifting scale-in protection from %s, as the table is gone.",
                         entry->instance);
                core_tell(c, DO(ACTION_SET_PROTECTION, .group = placement->group, .instance = entry->instance));
        }
}

void protect_begin(Core *c) {
        task_done_waiting(c);
        c->leader->term->pass.cursor = 0;
        protect_next(c);
}

static void protect_next(Core *c) {
        Pass *pass = &c->leader->term->pass;

        while (pass->cursor < known_roster(c)->n_entries) {
                const Entry *entry = &known_roster(c)->entries[pass->cursor++];
                const Placement *placement = placement_of(c, entry);

                if (!placement)
                        continue;
                pass->subject = *entry;
                TEXT_SET(pass->subject.group, placement->group);

                if (placement->is_protected && !entry->is_protected && placement->lifecycle == LIFECYCLE_IN_SERVICE)
                        protect_report_foreign(c, placement);

                bool wanted = protection_is_wanted(c, entry, placement);
                if (wanted && !outage_is_declared(c)) {
                        task_ask(c, DO(ACTION_REFRESH_ACTIVE, .group = placement->group), on_refresh);
                        return;
                }
                if (protect_apply(c, wanted))
                        return;
        }
        reconcile_nodes(c);
}

static void on_refresh(Core *c, const Result *r) {
        if (task_failed(c, r) || !protect_apply(c, !r->flag))
                protect_next(c);
}

static void on_claimed(Core *c, const Result *r) {
        if (pass_roster_written(c, r))
                protect_set(c, true);
        else
                protect_next(c);
}

static void on_released(Core *c, const Result *r) {
        pass_roster_written(c, r);
        protect_next(c);
}

static void on_set(Core *c, const Result *r) {
        const Pass *pass = &c->leader->term->pass;

        if (pass->placing && c->now < c->leader->candidate.valid_until)
                c->leader->protecting = (Entry){ 0 };
        if (!task_failed(c, r))
                core_log(c, LEVEL_INFO, "%s scale-in protection %s %s.", pass->placing ? "Placed" : "Lifted",
                         pass->placing ? "on" : "from", pass->subject.instance);
        protect_next(c);
}

/* A leader that stalled may place protection after its successor has dropped the claim. Nobody else would lift it. */
void protect_steer(Core *c) {
        task_keep(c, TASK_UNPROTECT,
                  !isempty(c->leader->protecting.instance) && (!c->leader->term || task_is_started(c, TASK_UNPROTECT)),
                  unprotect_begin);
}

static void unprotect_begin(Core *c) {
        task_sleep(c, LATE_EFFECT, unprotect_look);
}

static void unprotect_look(Core *c) {
        task_need(c, DO(ACTION_ROSTER_READ), on_roster_to_unprotect, unprotect_look);
}

static void on_roster_to_unprotect(Core *c, const Result *r) {
        const Entry *subject = &c->leader->protecting, *entry = roster_find(r->roster, subject->instance);

        if (entry && !entry->is_protected)
                task_ask(c, DO(ACTION_SET_PROTECTION, .group = subject->group, .instance = subject->instance),
                         on_unprotected);
        else
                c->leader->protecting = (Entry){ 0 };
}

static void on_unprotected(Core *c, const Result *r) {
        task_failed(c, r);
        c->leader->protecting = (Entry){ 0 };
}
