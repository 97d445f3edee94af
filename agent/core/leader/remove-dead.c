/* The leader clears up after the dead: their hooks, their dqlite members, their Nodes and their entries. This takes
 * no turn in the roster, since the one who has the turn may be waiting for exactly this. */

#include <errno.h>

#include "core/leader/private.h"
#include "core/microk8s/microk8s.h"
#include "core/repair/repair.h"
#include "core/self/self.h"
#include "model/quorum.h"

static Step remove_dead_hooks, remove_dead_entries, remove_dead_nodes;
static Reply on_hook_answered, on_roster_to_remove, on_members_to_remove, on_removed, on_entry_dropped, on_node_deleted;

void remove_dead_begin(Core *c) {
        Term *term = c->leader->term;

        /* The list of groups can be replaced while we work, so the walk is over EC2's answer, which is ours alone. */
        term->pass.cursor = 0;
        remove_dead_hooks(c);
}

/* A running instance's hooks are its own business. A stopped one may be starting from a warm pool. */
static void remove_dead_hooks(Core *c) {
        const GroupList *fleet = &c->leader->term->fleet;
        Pass *pass = &c->leader->term->pass;

        while (pass->cursor < pass->n_instances) {
                const Instance *instance = &pass->instances[pass->cursor++];
                const Placement *p = group_list_place(fleet, instance->id);
                bool terminating =
                        p && p->lifecycle == LIFECYCLE_TERMINATING_WAIT && instance->state != INSTANCE_RUNNING;
                bool launching =
                        p && p->lifecycle == LIFECYCLE_PENDING_WAIT && instance->state >= INSTANCE_SHUTTING_DOWN;

                if (terminating || launching) {
                        task_ask(c,
                                 DO(ACTION_HOOK_COMPLETE, .group = p->group, .instance = p->instance, .flag = launching,
                                    .name = launching ? c->settings.launch_hook : c->settings.terminate_hook),
                                 on_hook_answered);
                        return;
                }
        }
        remove_dead_entries(c);
}

static void on_hook_answered(Core *c, const Result *r) {
        const Pass *pass = &c->leader->term->pass;

        if (r->error != -ESRCH && !task_failed(c, r))
                core_log(c, LEVEL_INFO, "Completed the lifecycle hook of %s, which is not running.",
                         pass->instances[pass->cursor - 1].id);
        remove_dead_hooks(c);
}

static bool is_terminated(const Core *c, const char *instance, usec_t recorded) {
        const Pass *pass = &c->leader->term->pass;

        return pass->n_suspects > 0 &&
               bsearch(instance, pass->suspects, pass->n_suspects, sizeof(InstanceId), instance_id_compare) &&
               instance_is_terminated(pass->instances, pass->n_instances, instance, core_aws_now(c) - recorded);
}

static bool is_stopped(const Pass *pass, const Entry *entry) {
        const Instance *instance = instance_find(pass->instances, pass->n_instances, entry->instance);

        return instance && instance->state == INSTANCE_STOPPED;
}

/* A leaver that was cut off from the table may be `member` in a rebuilt roster, and then be stopped in a warm pool. */
static bool has_gone(const Core *c, const Entry *entry) {
        const Pass *pass = &c->leader->term->pass;
        bool may_have_left = entry->state == ENTRY_LEAVING || (entry->state == ENTRY_MEMBER && is_stopped(pass, entry));

        return is_terminated(c, entry->instance, entry->recorded) ||
               (may_have_left && !members_find(&pass->members, entry->address));
}

/* A member that has hung, as in a reboot, would keep out its replacement, and its group may be waiting for that. No
 * other member leaves or reboots while this one is silent. */
static bool turn_is_forfeit(const Core *c, const Entry *entry) {
        const Member *member = members_find(&c->leader->term->pass.members, entry->address);

        return entry->state == ENTRY_LEAVING && member && member->unreachable && hung_is_given_up(c, entry->instance);
}

static void on_turn_freed(Core *c, const Result *r) {
        if (pass_roster_written(c, r))
                core_log(c, LEVEL_INFO,
                         "%s is silent and is being replaced, so other control-plane nodes no longer wait for it to "
                         "join or leave.",
                         c->leader->term->pass.subject.instance);
        remove_dead_entries(c);
}

static void remove_dead_entries(Core *c) {
        Pass *pass = &c->leader->term->pass;

        if (pass->has_roster && pass->has_members)
                FOREACH(entry, pass->roster.entries, pass->roster.n_entries) {
                        pass->subject = *entry;
                        if (has_gone(c, entry)) {
                                task_ask(c, DO(ACTION_MEMBERS, .flag = true), on_members_to_remove);
                                return;
                        }
                        if (turn_is_forfeit(c, entry)) {
                                entry->state = ENTRY_MEMBER;
                                pass_write_roster(c, on_turn_freed);
                                return;
                        }
                }
        pass->cursor = 0;
        remove_dead_nodes(c);
}

static bool remove_dead_failed(Core *c, const Result *r) {
        if (!task_failed(c, r))
                return false;
        c->leader->term->pass.has_roster = false;
        remove_dead_entries(c);
        return true;
}

/* Addresses are reused, so both lists are read again just before a member is removed by its address. */
static void on_members_to_remove(Core *c, const Result *r) {
        if (remove_dead_failed(c, r))
                return;
        members_copy(c, &c->leader->term->pass.members, r->members);
        task_ask(c, DO(ACTION_ROSTER_READ), on_roster_to_remove);
}

static void on_roster_to_remove(Core *c, const Result *r) {
        Pass *pass = &c->leader->term->pass;

        if (remove_dead_failed(c, r))
                return;
        pass->roster = *r->roster;
        pass->has_roster = streq(pass->roster.generation, c->saved->microk8s.generation);

        const Entry *entry = roster_find(&pass->roster, pass->subject.instance);
        const Member *member = members_find(&pass->members, pass->subject.address);
        if (!pass->has_roster || !entry || !has_gone(c, entry))
                remove_dead_entries(c);
        else if (member && !member->answers && !roster_find_address(&pass->roster, entry->address, entry->instance))
                task_ask(c, DO(ACTION_MEMBER_REMOVE, .text = entry->address), on_removed);
        else {
                roster_remove(&pass->roster, pass->subject.instance);
                pass_write_roster(c, on_entry_dropped);
        }
}

static void on_removed(Core *c, const Result *r) {
        Pass *pass = &c->leader->term->pass;

        if (remove_dead_failed(c, r))
                return;
        core_log(c, LEVEL_INFO, "Removed %s (%s) from dqlite.", pass->subject.instance, pass->subject.address);
        FOREACH(member, pass->members.items, pass->members.n)
                if (streq(member->address, pass->subject.address))
                        *member = pass->members.items[--pass->members.n];
        roster_remove(&pass->roster, pass->subject.instance);
        pass_write_roster(c, on_entry_dropped);
}

static void on_entry_dropped(Core *c, const Result *r) {
        const Pass *pass = &c->leader->term->pass;
        const Entry *dead = &pass->subject;
        bool is_dropped = pass_roster_written(c, r);

        if (is_dropped && is_terminated(c, dead->instance, dead->recorded))
                hook_event_peer(c, false, dead->instance, NULL);
        else if (is_dropped && is_stopped(pass, dead)) /* a recovery or a restore would wait for it */
                core_tell(c, DO(ACTION_UNTAG, .instance = dead->instance, .name = TAG_ENROLLED));
        remove_dead_entries(c);
}

/* Should the table be emptied, only the Node still tells whose address a member of dqlite has. */
static bool names_a_member(const Pass *pass, const KubeNode *node) {
        return node->control_plane && members_find(&pass->members, node->address) &&
               !roster_find_address(&pass->roster, node->address, node->instance);
}

/* Its instance ended, or a backup was taken, before muster had labelled it. So EC2 cannot be asked, but a control-plane
 * node that dqlite does not list is no part of the cluster. */
static bool is_unlabelled_ex_member(const Pass *pass, const KubeNode *node) {
        return isempty(node->instance) && node->control_plane && node->silent && !node->deleting && pass->has_roster &&
               !members_find(&pass->members, node->address) && !roster_find_address(&pass->roster, node->address, NULL);
}

static void remove_dead_nodes(Core *c) {
        Pass *pass = &c->leader->term->pass;

        while (pass->cursor < pass->n_nodes) {
                const KubeNode *node = &pass->nodes[pass->cursor++];

                if (is_unlabelled_ex_member(pass, node)) {
                        core_log(c, LEVEL_INFO, "Deleting Node %s, which does not answer and is not a dqlite member.",
                                 node->name);
                        core_tell(c, DO(ACTION_NODE_DELETE, .name = node->name, .text = node->uid));
                }
                /* A Ready Node that EC2 does not know lives in another account or region. */
                if (is_terminated(c, node->instance, node->ready ? core_aws_now(c) : node->created) &&
                    !node->deleting && !names_a_member(pass, node)) {
                        task_ask(c, DO(ACTION_NODE_DELETE, .name = node->name, .text = node->uid), on_node_deleted);
                        return;
                }
        }
        reconcile_rest(c);
}

static void on_node_deleted(Core *c, const Result *r) {
        const KubeNode *node = &c->leader->term->pass.nodes[c->leader->term->pass.cursor - 1];

        if (task_failed(c, r)) {
                reconcile_rest(c);
                return;
        }
        core_log(c, LEVEL_INFO, "Deleted Node %s of terminated instance %s.", node->name, node->instance);
        hook_event_peer(c, false, node->instance, NULL);
        remove_dead_nodes(c);
}
