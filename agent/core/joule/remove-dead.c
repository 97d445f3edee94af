/* Tells the dead from the living without EC2's word, and removes their members and Nodes. */

#include "core/joule/private.h"
#include "model/quorum.h"

#define REMOVAL_PAUSE (200 * USEC_PER_MSEC)

static Reply on_removed, on_deleted;

/* This role may not ask EC2 for an instance's state. But detaching takes the group's tag away, and terminating
 * leaves it, until EC2 forgets the instance and all its tags. */
static bool is_terminated(const Core *c, const char *id) {
        const Instance *instance = instance_find(c->joule->view.tags, c->joule->view.n_tags, id);

        return !isempty(id) && !view_placement(c, id) && (!instance || instance->has_group_tag);
}

static const KubeNode *node_at(const Core *c, const char *address) {
        const KubeNode *found = NULL;

        FOREACH(node, c->joule->view.nodes, c->joule->view.n_nodes)
                if (streq(node->address, address) && (!found || !is_terminated(c, node->instance)))
                        found = node;
        return found;
}

/* Whether a member that answers stands for an instance of the group. One with no label can only be Joule's first
 * node, unless the silent member has no label either. */
static bool member_is_accounted(const Core *c, const Member *member, bool silent_has_node) {
        const KubeNode *node = node_at(c, member->address);

        if (!member->answers || !node)
                return false;
        if (streq(member->address, c->identity.address))
                return view_placement(c, c->identity.instance);
        return isempty(node->instance) ? !silent_has_node : view_placement(c, node->instance) != NULL;
}

/* A silent member that no label names is known to be dead only when every instance of the group has answered. */
static bool all_living_answer(const Core *c, bool silent_has_node) {
        const View *v = &c->joule->view;
        size_t living = 0, answering = 0;

        FOREACH(placement, v->fleet.placements, v->fleet.n_placements)
                if (placement->lifecycle != LIFECYCLE_TERMINATED) {
                        if (!view_is_enrolled(c, placement->instance))
                                return false;
                        living++;
                }
        FOREACH(member, v->members.items, v->members.n)
                answering += member_is_accounted(c, member, silent_has_node);
        return living > 0 && answering >= living;
}

static bool member_is_dead(const Core *c, const Member *member) {
        const KubeNode *node = node_at(c, member->address);

        if (member->answers)
                return false;
        return node && !isempty(node->instance) ? is_terminated(c, node->instance) : all_living_answer(c, node);
}

/* By a joiner that left dqlite again before it could label it. */
static bool node_was_given_up(const Core *c, const KubeNode *node) {
        return node->control_plane && !node->ready && core_aws_now(c) > node->created + JOIN_PATIENCE;
}

/* Its hook can outlast the instance, whose address is then free for a newcomer. */
static bool node_has_left(const Core *c, const KubeNode *node) {
        const Placement *placement = view_placement(c, node->instance);

        return is_terminated(c, node->instance) || (placement && placement_is_terminating(placement) &&
                                                    !members_find(&c->joule->view.members, node->address));
}

static bool node_is_dead(const Core *c, const KubeNode *node) {
        if (node->deleting ||
            (members_find(&c->joule->view.members, node->address) && node_at(c, node->address) == node))
                return false;
        if (isempty(node->instance))
                return (!isempty(node->address) && streq(node->address, c->joule->view.removed.text)) ||
                       node_was_given_up(c, node);
        return node_has_left(c, node) && (!node->ready || streq(node->address, c->joule->view.removed.text));
}

/* One at a time, each followed by a fresh pass, since the others are at it too. */
void joule_remove_dead(Core *c) {
        View *v = &c->joule->view;

        v->passed_at = v->began_at;
        v->has_dead = true;
        FOREACH(node, v->nodes, v->n_nodes)
                if (node_is_dead(c, node)) {
                        task_need(c, DO(ACTION_NODE_DELETE, .name = node->name, .text = node->uid), on_deleted,
                                  joule_pass);
                        return;
                }
        v->removed = (Address){ 0 };
        FOREACH(member, v->members.items, v->members.n)
                if (member_is_dead(c, member)) {
                        TEXT_SET(v->removed.text, member->address);
                        task_need(c, DO(ACTION_MEMBER_REMOVE, .text = member->address), on_removed, joule_pass);
                        return;
                }
        v->has_dead = false;

        /* A newcomer with the address of a dead instance's Node would be taken for that instance, and removed. */
        FOREACH(node, v->nodes, v->n_nodes)
                if (!node->deleting && instance_find(v->tags, v->n_tags, node->instance) && node_has_left(c, node)) {
                        joule_hurry(c, PASS_WHILE_WAITING);
                        joule_rest(c);
                        return;
                }
        joule_make_offer(c);
}

static void on_removed(Core *c, const Result *r) {
        core_log(c, LEVEL_INFO, "Removed %s, which is terminated, from dqlite.", c->joule->view.removed.text);
        task_sleep(c, REMOVAL_PAUSE, joule_pass);
}

static void on_deleted(Core *c, const Result *r) {
        core_log(c, LEVEL_INFO, "Deleted the Node of an instance that has left.");
        task_sleep(c, REMOVAL_PAUSE, joule_pass);
}
