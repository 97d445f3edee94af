/* What the leader looks up before it judges a batch of join requests. Auto Scaling, EC2 and the cluster itself are
 * asked side by side, and nothing is kept from an earlier batch. */

#include <errno.h>

#include "core/leader/private.h"
#include "core/microk8s/microk8s.h"
#include "model/quorum.h"
#include "model/version.h"

/* If AWS answers later than this after the cluster has, the cluster is asked again. */
#define SEEN_FRESH USEC_PER_SEC
/* A crowd of joiners uses up Auto Scaling's rate limit. If the leader gave up as soon as they do, it would hardly ever
 * get two answers in a row. */
#define THROTTLE_PATIENCE (10 * USEC_PER_SEC)

static Step look_up_all, look_up_cluster, vet_conclude;
static Reply on_roster_to_vet;
static BranchReply on_placements, on_group, on_instances_to_vet, on_members_to_vet, on_installation, on_control_plane,
        on_member_placements, on_nodes_to_vet;

static size_t batch_ids(const Batch *batch, InstanceId ids[static BATCH_MAX]) {
        for (size_t i = 0; i < batch->n_requests; i++)
                TEXT_SET(ids[i].text, batch->requests[i]->sender);
        return batch->n_requests;
}

/* Of this look-up, or another. What stops the leader is passed on, so that the joiner's status shows it too. */
static bool look_up_failed(Core *c, const Result *r) {
        Batch *batch = &c->leader->term->batch;

        if (isempty(batch->obstacle) && task_failed(c, r))
                TEXT_FORMAT(batch->obstacle, "leader %s to get past an error: %s", c->identity.instance, r->message);
        return !isempty(batch->obstacle);
}

/* The roster comes first, so that the write of a new entry fails if it has changed during any other look-up. */
void vet_batch(Core *c) {
        if (c->leader->term->batch.requests[0]->request.node.role == ROLE_CONTROL_PLANE)
                task_ask(c, DO(ACTION_ROSTER_READ), on_roster_to_vet);
        else
                look_up_all(c);
}

static void on_roster_to_vet(Core *c, const Result *r) {
        if (look_up_failed(c, r)) {
                admit_batch(c);
                return;
        }
        c->leader->term->batch.roster = *r->roster;
        look_up_all(c);
}

static bool is_worth_repeating(const Core *c, const Result *r) {
        const Batch *batch = &c->leader->term->batch;

        return r->error == -EBUSY && r->retry_after == 0 && isempty(batch->obstacle) && c->now < batch->patience_ends;
}

static void look_up_placements(Core *c) {
        InstanceId ids[BATCH_MAX];
        size_t n = batch_ids(&c->leader->term->batch, ids);

        task_fork(c, DO(ACTION_PLACEMENTS, .ids = ids, .n = n), on_placements, NULL);
}

static void look_up_instances(Core *c) {
        Batch *batch = &c->leader->term->batch;
        InstanceId ids[BATCH_MAX + ROSTER_MAX];
        size_t n = batch_ids(batch, ids);

        FOREACH(entry, batch->roster.entries, batch->roster.n_entries)
                TEXT_SET(ids[n++].text, entry->instance);
        batch->was_throttled = false;
        task_fork(c, DO(ACTION_INSTANCES, .ids = ids, .n = n), on_instances_to_vet, NULL);
}

static void look_up_all(Core *c) {
        c->leader->term->batch.patience_ends = c->now + THROTTLE_PATIENCE;
        look_up_placements(c);
        look_up_instances(c);
        look_up_cluster(c);
}

static bool group_needs_look(const Core *c, const Placement *placement) {
        for (const Placement *earlier = c->leader->term->batch.placements; earlier < placement; earlier++)
                if (streq(earlier->group, placement->group))
                        return false;
        return !isempty(placement->group) && !streq(placement->group, c->saved->self.group);
}

/* Each group's tag is read afresh, so that removing it keeps the group out from that moment. */
static void on_placements(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;

        if (is_worth_repeating(c, r)) {
                batch->was_throttled = true;
                look_up_placements(c);
                return;
        }
        if (look_up_failed(c, r))
                return;
        COPY_ARRAY(batch->placements, batch->n_placements, r->placements, r->n_placements);
        batch->patience_ends = c->now + THROTTLE_PATIENCE;
        FOREACH(placement, batch->placements, batch->n_placements)
                if (group_needs_look(c, placement))
                        task_fork(c, DO(ACTION_GROUP, .group = placement->group), on_group, placement);
}

static void on_group(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;
        const Placement asked = *(const Placement *) subject;

        if (is_worth_repeating(c, r)) {
                batch->was_throttled = true;
                task_fork(c, DO(ACTION_GROUP, .group = asked.group), on_group, subject);
                return;
        }
        if (look_up_failed(c, r))
                return;
        FOREACH(placement, batch->placements, batch->n_placements)
                if (streq(placement->group, asked.group) &&
                    (r->n_groups == 0 || !streq(r->groups[0].cluster, c->saved->self.cluster)))
                        placement->group[0] = '\0';
}

static void on_instances_to_vet(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;

        if (!look_up_failed(c, r))
                COPY_ARRAY(batch->instances, batch->n_instances, r->instances, r->n_instances);
}

static void look_up_cluster(Core *c) {
        task_fork(c, DO(ACTION_MEMBERS), on_members_to_vet, NULL);
        task_gather(c, vet_conclude);
}

static void on_members_to_vet(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;

        if (look_up_failed(c, r))
                return;
        batch->unbound = members_copy(c, &batch->members, r->members);
        if (members_find(&batch->members, c->identity.address))
                task_fork(c, DO(ACTION_INSPECT), on_installation, NULL);
        else
                look_up_failed(c, &(Result){ .error = -ESTALE, .message = "dqlite no longer lists the leader." });
}

static void on_installation(Core *c, const Result *r, void *subject) {
        if (look_up_failed(c, r))
                return;
        members_copy(c, &c->leader->term->batch.on_file, &r->installation->on_file);
        TEXT_SET(c->leader->term->batch.own_version, r->installation->version);
        task_fork(c, DO(ACTION_NODES_CONTROL_PLANE), on_control_plane, NULL);
}

static void version_lower(char oldest[static WORD_SIZE], const char *version) {
        if (version_minor(version) >= 0 && (isempty(oldest) || version_minor(version) < version_minor(oldest)))
                text_set(oldest, WORD_SIZE, version);
}

static void look_up_nodes(Core *c) {
        InstanceId ids[BATCH_MAX];
        size_t n = batch_ids(&c->leader->term->batch, ids);

        task_fork(c, DO(ACTION_NODES, .ids = ids, .n = n), on_nodes_to_vet, NULL);
}

static void on_control_plane(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;
        InstanceId ids[MEMBERS_MAX];
        size_t n = 0;

        if (look_up_failed(c, r))
                return;
        TEXT_SET(batch->oldest_version, batch->own_version);
        batch->oldest_staying[0] = '\0';
        batch->n_control_plane = 0;
        FOREACH(node, r->nodes, r->n_nodes)
                if (members_find(&batch->members, node->address) && batch->n_control_plane < MEMBERS_MAX) {
                        *APPEND(batch->control_plane, batch->n_control_plane) = *node;
                        version_lower(batch->oldest_version, node->version);
                        if (!isempty(node->instance))
                                TEXT_SET(ids[n++].text, node->instance);
                }

        FOREACH(m, batch->requests, batch->n_requests)
                if (n > 0 && version_objection((*m)->request.node.role, (*m)->request.version, batch->oldest_version)) {
                        task_fork(c, DO(ACTION_PLACEMENTS, .ids = ids, .n = n), on_member_placements, NULL);
                        return;
                }
        look_up_nodes(c);
}

/* A rolling update goes on while the members that it has replaced are still leaving. */
static void on_member_placements(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;

        if (look_up_failed(c, r))
                return;
        FOREACH(node, batch->control_plane, batch->n_control_plane) {
                const Placement *placement = placement_find(r->placements, r->n_placements, node->instance);
                bool is_own = streq(node->instance, c->identity.instance);

                if (placement ? !placement_is_terminating(placement)
                              : !members_find(&batch->members, node->address)->unreachable)
                        version_lower(batch->oldest_staying, is_own ? batch->own_version : node->version);
        }
        look_up_nodes(c);
}

static void on_nodes_to_vet(Core *c, const Result *r, void *subject) {
        Batch *batch = &c->leader->term->batch;

        if (look_up_failed(c, r))
                return;
        COPY_ARRAY(batch->nodes, batch->n_nodes, r->nodes, r->n_nodes);
        batch->cluster_seen_at = c->now;
}

static void vet_conclude(Core *c) {
        const Batch *batch = &c->leader->term->batch;

        if (!isempty(batch->obstacle) || c->now <= batch->cluster_seen_at + SEEN_FRESH) {
                admit_batch(c);
                return;
        }
        if (batch->was_throttled) /* EC2's answer is as old as the cluster's */
                look_up_instances(c);
        look_up_cluster(c);
}
