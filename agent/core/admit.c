/* The leader judges join requests. One set of look-ups serves the whole batch. */

#include <errno.h>

#include "core/internal.h"
#include "core/version.h"

enum {
        BATCH_MAX = 10,
};

static Reply on_placements, on_groups, on_roster, on_instances, on_members, on_installation, on_control_plane, on_nodes,
        on_entry_written, on_node_created, on_answered;

static size_t batch_ids(const Inbox *inbox, InstanceId ids[static BATCH_MAX]) {
        size_t n = MIN(inbox->n_messages, (size_t) BATCH_MAX);

        for (size_t i = 0; i < n; i++)
                TEXT_SET(ids[i].text, inbox->messages[i].sender);
        return n;
}

/* What stops the leader is passed on, so that the joiner's status shows it too. */
static bool look_up_failed(Core *c, const Result *r) {
        if (!task_failed(c, r))
                return false;
        TEXT_FORMAT(c->leader->inbox.obstacle, "leader %s to get past an error: %s", c->saved.instance, r->message);
        admit_current(c);
        return true;
}

void admit_look_up(Core *c) {
        InstanceId ids[BATCH_MAX];
        size_t n = batch_ids(&c->leader->inbox, ids);

        task_ask(c, DO(ACTION_PLACEMENTS, .ids = ids, .n = n), on_placements);
}

static void look_up_roster(Core *c) {
        const Inbox *inbox = &c->leader->inbox;

        FOREACH(m, inbox->messages, inbox->n_messages)
                if (m->request.node.role == ROLE_CONTROL_PLANE) {
                        task_ask(c, DO(ACTION_ROSTER_READ), on_roster);
                        return;
                }
        on_roster(c, &(Result){ .roster = &inbox->roster });
}

static void on_placements(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;

        if (look_up_failed(c, r))
                return;
        COPY_ARRAY(inbox->placements, inbox->n_placements, r->placements, r->n_placements);
        FOREACH(placement, r->placements, r->n_placements)
                if (!survey_group(&c->leader->survey, placement->group)) {
                        task_ask(c, DO(ACTION_CLUSTER_GROUPS), on_groups);
                        return;
                }
        look_up_roster(c);
}

static void on_groups(Core *c, const Result *r) {
        if (look_up_failed(c, r))
                return;
        survey_take(c, r);
        look_up_roster(c);
}

static void on_roster(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;
        InstanceId ids[BATCH_MAX + ROSTER_MAX];

        if (look_up_failed(c, r))
                return;
        if (r->roster != &inbox->roster)
                inbox->roster = *r->roster;

        size_t n = batch_ids(inbox, ids);
        FOREACH(entry, inbox->roster.entries, inbox->roster.n_entries)
                TEXT_SET(ids[n++].text, entry->instance);
        task_ask(c, DO(ACTION_INSTANCES, .ids = ids, .n = n), on_instances);
}

static void on_instances(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;

        if (look_up_failed(c, r))
                return;
        COPY_ARRAY(inbox->instances, inbox->n_instances, r->instances, r->n_instances);
        task_ask(c, DO(ACTION_MEMBERS), on_members);
}

static void on_members(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;

        if (look_up_failed(c, r))
                return;
        inbox->unbound = members_copy(c, &inbox->members, r->members);
        if (members_find(&inbox->members, c->identity.address))
                task_ask(c, DO(ACTION_INSPECT), on_installation);
        else
                look_up_failed(c, &(Result){ .error = -ESTALE, .message = "dqlite no longer lists the leader." });
}

static void on_installation(Core *c, const Result *r) {
        if (look_up_failed(c, r))
                return;
        members_copy(c, &c->leader->inbox.on_file, &r->installation->on_file);
        TEXT_SET(c->leader->inbox.oldest_version, r->installation->version);
        task_ask(c, DO(ACTION_NODES_CONTROL_PLANE), on_control_plane);
}

static void on_control_plane(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;
        InstanceId ids[BATCH_MAX];

        if (look_up_failed(c, r))
                return;
        FOREACH(node, r->nodes, r->n_nodes)
                if (members_find(&inbox->members, node->address) && version_minor(node->version) >= 0 &&
                    version_minor(node->version) < version_minor(inbox->oldest_version))
                        TEXT_SET(inbox->oldest_version, node->version);

        size_t n = batch_ids(inbox, ids);
        task_ask(c, DO(ACTION_NODES, .ids = ids, .n = n), on_nodes);
}

static void on_nodes(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;

        if (look_up_failed(c, r))
                return;
        COPY_ARRAY(inbox->nodes, inbox->n_nodes, r->nodes, r->n_nodes);
        admit_current(c);
}

static const Message *current_message(const Core *c) {
        return &c->leader->inbox.messages[c->leader->inbox.current];
}

static void admit_answer(Core *c, AnswerKind kind, const char *reason) {
        const Message *m = current_message(c);
        Answer answer = { .kind = kind, .first_join = c->leader->inbox.unbound };

        TEXT_SET(answer.reason, reason);
        TEXT_SET(answer.generation, c->saved.generation);
        if (kind == ANSWER_REFUSED)
                core_log(c, LEVEL_WARNING, "Refusing %s: %s", m->sender, reason);
        else if (kind == ANSWER_TICKET)
                core_log(c, LEVEL_INFO, "Admitting %s as %s.", m->sender, role_to_string(m->request.node.role));
        task_ask(c, DO(ACTION_ANSWER_WRITE, .request = &m->request, .answer = &answer), on_answered);
}

static void on_answered(Core *c, const Result *r) {
        if (!task_failed(c, r)) {
                c->messages.handled++;
                core_tell(c, DO(ACTION_MESSAGE_DELETE, .text = current_message(c)->receipt));
        }
        inbox_next_request(c);
}

#define OBJECT(why, ...) (text_format(why, REASON_SIZE, __VA_ARGS__), true)

/* Each of these objections completes the joiner's "Waiting for ...". */
static bool object_to_stranger(Core *c, const Message *m, char why[static REASON_SIZE]) {
        const Inbox *inbox = &c->leader->inbox;
        const Placement *placement = placement_find(inbox->placements, inbox->n_placements, m->sender);
        const Instance *instance = instance_find(inbox->instances, inbox->n_instances, m->sender);

        if (!placement || !survey_group(&c->leader->survey, placement->group)) {
                core_log(c, LEVEL_WARNING, "Not admitting %s: it is in none of the cluster's groups.", m->sender);
                return OBJECT(why, "this instance to be in one of the cluster's groups; tag its group %s=%s",
                              TAG_CLUSTER, c->saved.cluster);
        }
        if (placement->lifecycle != LIFECYCLE_PENDING && placement->lifecycle != LIFECYCLE_PENDING_WAIT &&
            placement->lifecycle != LIFECYCLE_IN_SERVICE)
                return OBJECT(why, "Auto Scaling to show this instance as launching or in service");
        if (!instance || instance->state != INSTANCE_RUNNING || isempty(instance->address))
                return OBJECT(why, "EC2 to show this instance as running, with an IPv4 address");

        FOREACH(node, inbox->nodes, inbox->n_nodes)
                if (node->ready && streq(node->instance, m->sender))
                        return OBJECT(why, "Node %s, which is this instance, to stop being Ready", node->name);
        if (members_find(&inbox->members, instance->address)) {
                reconcile_soon(c);
                return OBJECT(why, "dqlite to drop the member that had address %s", instance->address);
        }
        return false;
}

/* The first join moves dqlite to the node's own address and restarts it, which would break any other. */
static bool object_to_company(Core *c, const Message *m, char why[static REASON_SIZE]) {
        const Leader *l = c->leader;

        if (l->inbox.unbound && c->now < l->first_join_ends && !streq(l->first_joiner, m->sender))
                return OBJECT(why, "the cluster's first join, by %s, to finish", l->first_joiner);
        return false;
}

/* MicroK8s serves a join from its own copy of the member list, which is up to 30 seconds old. It refuses an address
 * in that copy, and sends a control-plane joiner to the voters in it. */
static bool object_to_stale_file(Core *c, const Message *m, char why[static REASON_SIZE]) {
        const Inbox *inbox = &c->leader->inbox;
        const char *address = instance_find(inbox->instances, inbox->n_instances, m->sender)->address;
        bool leads_somewhere = inbox->on_file.n == 0 || m->request.node.role == ROLE_WORKER;

        FOREACH(member, inbox->on_file.items, inbox->on_file.n)
                leads_somewhere |= member->role == MEMBER_VOTER && members_find(&inbox->members, member->address);
        if (!leads_somewhere || members_find(&inbox->on_file, address))
                return OBJECT(why, "the leader's MicroK8s to refresh its list of dqlite members");
        return false;
}

static bool object_to_turn(Core *c, const Message *m, char why[static REASON_SIZE]) {
        Inbox *inbox = &c->leader->inbox;
        Roster *roster = &inbox->roster;
        const Entry *own = roster_find(roster, m->sender);

        if (roster->n_entries == 0 || !streq(roster->generation, c->saved.generation)) {
                reconcile_soon(c);
                return OBJECT(why, "the leader to rebuild the roster");
        }
        if (own && (own->state != ENTRY_JOINING || !streq(own->disk_id, m->request.disk_id)))
                return OBJECT(why, "the roster to drop its earlier entry for this instance");

        FOREACH(entry, roster->entries, roster->n_entries)
                if (instance_is_terminated(inbox->instances, inbox->n_instances, entry->instance,
                                           core_aws_now(c) - entry->recorded)) {
                        reconcile_soon(c);
                        return OBJECT(why, "the leader to remove %s, which is terminated", entry->instance);
                }
        if (!turn_is_free(c, roster, m->sender, why))
                return true;
        if (!own && roster->n_entries == ROSTER_MAX)
                return OBJECT(why, "room in the roster, which holds %d control-plane nodes", ROSTER_MAX);
        return false;
}

/* The Node is made before its kubelet starts, so that no pod lands on it ahead of its taints. */
static void admit_create_node(Core *c) {
        Inbox *inbox = &c->leader->inbox;
        Message *m = &inbox->messages[inbox->current];

        if (m->request.node.role == ROLE_CONTROL_PLANE)
                TEXT_SET(m->request.node.address,
                         instance_find(inbox->instances, inbox->n_instances, m->sender)->address);
        task_ask(c, DO(ACTION_NODE_CREATE, .request = &m->request), on_node_created);
}

static void admit_write_entry(Core *c, const Message *m) {
        Inbox *inbox = &c->leader->inbox;
        Entry *entry = roster_put(&inbox->roster, m->sender);

        TEXT_SET(entry->address, instance_find(inbox->instances, inbox->n_instances, m->sender)->address);
        TEXT_SET(entry->group, placement_find(inbox->placements, inbox->n_placements, m->sender)->group);
        TEXT_SET(entry->disk_id, m->request.disk_id);
        entry->state = ENTRY_JOINING;
        entry->recorded = core_aws_now(c);
        core_random_id(c, inbox->new_revision);
        task_ask(c, DO(ACTION_ROSTER_WRITE, .roster = &inbox->roster, .text = inbox->new_revision), on_entry_written);
}

void admit_current(Core *c) {
        const Inbox *inbox = &c->leader->inbox;
        const Message *m = current_message(c);
        Role role = m->request.node.role;
        char why[REASON_SIZE];

        if (!isempty(inbox->obstacle) || object_to_stranger(c, m, why)) {
                admit_answer(c, ANSWER_WAIT, isempty(inbox->obstacle) ? why : inbox->obstacle);
                return;
        }

        const char *skew = version_objection(role, m->request.version, inbox->oldest_version);
        if (skew) {
                TEXT_FORMAT(why, "MicroK8s %s cannot join a cluster that runs %s: %s.", m->request.version,
                            inbox->oldest_version, skew);
                admit_answer(c, ANSWER_REFUSED, why);
        } else if (object_to_company(c, m, why) || object_to_stale_file(c, m, why) ||
                   (role == ROLE_CONTROL_PLANE && object_to_turn(c, m, why)))
                admit_answer(c, ANSWER_WAIT, why);
        else
                admit_create_node(c);
}

static void admit_grant(Core *c) {
        Leader *l = c->leader;

        TEXT_SET(l->first_joiner, current_message(c)->sender);
        l->first_join_ends = c->now + 3 * c->settings.lease;
        admit_answer(c, ANSWER_TICKET, "");
}

static void on_node_created(Core *c, const Result *r) {
        const Message *m = current_message(c);
        char why[REASON_SIZE];

        if (r->error == -EEXIST)
                reconcile_soon(c); /* a reused address brings a reused name */
        else
                task_failed(c, r);

        if (r->error < 0) {
                TEXT_FORMAT(why, "the leader to create its Node: %s", r->message);
                admit_answer(c, ANSWER_WAIT, why);
        } else if (m->request.node.role == ROLE_CONTROL_PLANE)
                admit_write_entry(c, m);
        else
                admit_grant(c);
}

/* After a failure our copy keeps the entry, which may be real, and so turns away the rest of the batch. */
static void on_entry_written(Core *c, const Result *r) {
        Inbox *inbox = &c->leader->inbox;

        if (r->error < 0) {
                if (r->error != -EAGAIN)
                        task_failed(c, r);
                admit_answer(c, ANSWER_WAIT, "the leader to add it to the roster");
                return;
        }
        TEXT_SET(inbox->roster.revision, inbox->new_revision);
        admit_grant(c);
}
