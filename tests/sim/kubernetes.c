/* The API server, kubelet, and one application whose budget lets one pod be away at a time. Nodes are named by
 * address, so a reused address brings a reused name. */

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "parts.h"

#define READY_AFTER (8 * SEC)
#define READY_OUTLIVES_KUBELET (40 * SEC)
#define REPLACEMENT_READY (4 * SEC)

static bool api_is_served_by(const Machine *server, const Machine *client) {
        return dqlite_is_up(server) && server->k8s.store == client->k8s.store && server->k8s.state != LOCAL_JOINING &&
               machines_connect(server, client) && store_serves(server->k8s.store, server) &&
               !server->k8s.api_stopped && server->k8s.freeze != FREEZE_ALL && world.now >= server->k8s.serves_at &&
               !kubelet_is_down(server);
}

bool api_is_reachable(const Machine *m) {
        if (machine_runs(m, CLUSTER_EKS))
                return eks_api_is_reachable(m);
        if (machine_is_control_plane(m))
                return api_is_served_by(m, m);
        FOREACH(host, m->k8s.proxy, m->k8s.n_proxy)
                if (api_is_served_by(world.hosts[*host], m))
                        return true;
        return false;
}

void node_name_of(const Machine *m, char name[static NAME_SIZE]) {
        text_format(name, NAME_SIZE, "ip-%u", m->host);
}

static Node **node_link(Store *store, const char *name) {
        Node **link = &store->nodes;

        while (*link && !streq((*link)->view.name, name))
                link = &(*link)->next;
        return link;
}

static Node *node_of(const Machine *m) {
        char name[NAME_SIZE];

        if (m->k8s.node)
                return m->k8s.node;
        node_name_of(m, name);
        return *node_link(m->k8s.store, name);
}

static Node *node_put(Store *store, const char *name) {
        Node **link = node_link(store, name);

        if (!*link) {
                *link = new0(Node);
                (*link)->view = (KubeNode){ .exists = true, .created = world.now, .problem = "no network" };
                TEXT_SET((*link)->view.name, name);
                TEXT_FORMAT((*link)->view.uid, "%" PRIu64, ++world.serial);
        }
        return *link;
}

Node *nodes_copy(const Node *nodes, usec_t made_by) {
        Node *first = NULL, **end = &first;

        for (const Node *node = nodes; node; node = node->next)
                if (node->view.created <= made_by) {
                        *end = xmemdup(node, sizeof *node);
                        (*end)->kubelet = NULL;
                        end = &(*end)->next;
                }
        *end = NULL;
        return first;
}

void nodes_free(Node *nodes) {
        for (Node *next; nodes; nodes = next) {
                next = nodes->next;
                free(nodes);
        }
}

bool node_is_silent(const Node *node) {
        return world.now >= MAX(node->heard_at, node->view.created) + READY_OUTLIVES_KUBELET;
}

bool node_reports_ready(const Node *node) {
        return node->view.ready && !node_is_silent(node);
}

static bool kubelet_has_provider_id(const Machine *m) {
        return machine_runs(m, CLUSTER_EKS) ||
               (m->k8s.provider_id_at != 0 && m->k8s.provider_id_at < MAX(m->k8s.up_at, m->sickness.kubelet_up_at));
}

static void kubelet_register(Machine *m) {
        char name[NAME_SIZE];

        node_name_of(m, name);
        Node *node = m->k8s.node = node_put(m->k8s.store, name);
        if (node->kubelet && node->kubelet != m && node->kubelet->k8s.node == node)
                node->kubelet->k8s.node = NULL;
        node->kubelet = m;
        if (kubelet_has_provider_id(m) && isempty(node->view.instance)) /* a provider id cannot be changed */
                TEXT_SET(node->view.instance, m->id);
        node->view.control_plane = machine_is_control_plane(m);
        TEXT_SET(node->view.address, m->address);
        TEXT_SET(node->view.version, m->version);
}

void kubelet_tick(Machine *m) {
        Microk8s *k = &m->k8s;

        if (world.now < k->up_at || kubelet_is_down(m) || !api_is_reachable(m))
                return;
        if (!k->node && k->is_registered && !node_of(m))
                return;
        if (!k->node)
                kubelet_register(m);

        Node *node = k->node;
        node->heard_at = world.now;
        node->view.ready =
                !k->never_ready && m->sickness.illness.cure == CURE_NEEDLESS && world.now >= k->up_at + READY_AFTER;
        memcpy(node->view.boot_id, m->boot_id, sizeof m->boot_id);
        FOREACH(end, k->pods_end, ELEMENTSOF(k->pods_end))
                if (world.now >= *end)
                        *end = node->view.ready && !node->cordoned ? USEC_NEVER : 0;
        build_tick(m, node->view.ready && !node->cordoned);
}

unsigned pods_running(const Machine *m) {
        unsigned n = 0;

        FOREACH(end, m->k8s.pods_end, ELEMENTSOF(m->k8s.pods_end))
                n += *end != 0;
        return n;
}

static bool api_answers(Call *call) {
        if (call->machine->k8s.api_error < 0) {
                call_fail(call, call->machine->k8s.api_error, "the API server is broken");
                return false;
        }
        if (api_is_reachable(call->machine))
                return true;

        /* An API server runs on without its datastore, and keeps its callers waiting. */
        bool hangs = dqlite_is_up(call->machine) && !call->machine->k8s.api_stopped &&
                     call->machine->k8s.state != LOCAL_JOINING && !kubelet_is_down(call->machine);
        call_fail(call, hangs ? -ETIMEDOUT : -ECONNREFUSED, "the API server does not answer");
        call->takes = !hangs ? draw_span(0, 5 * SEC) : call->action->type == ACTION_API_CHECK ? 5 * SEC : 10 * SEC;
        return false;
}

void kube_check(Call *call) {
        if (!api_answers(call))
                return;
        if (call->machine->k8s.check_error < 0)
                call_fail(call, call->machine->k8s.check_error, "a webhook refuses the write");
        else if (call->machine->k8s.freeze == FREEZE_WATCHES) {
                call_fail(call, -ETIMEDOUT, "no watch delivers");
                call->takes = 3 * SEC;
        }
}

static Node *own_node(Call *call) {
        if (!api_answers(call))
                return NULL;

        Node *node = node_of(call->machine);
        if (!node)
                call_fail(call, -ENOENT, "no such Node");
        return node;
}

static KubeNode node_view(const Node *node) {
        KubeNode view = node->view;

        view.ready = node_reports_ready(node);
        if (view.ready)
                view.problem[0] = '\0';
        view.silent = node_is_silent(node);
        view.has_our_cordon = node->cordoned;
        return view;
}

void kube_node_name(Call *call) {
        char *name = call_alloc(call, 1, NAME_SIZE);

        node_name_of(call->machine, name);
        call->result.text = name;
}

void kube_node_get(Call *call) {
        if (!api_answers(call))
                return;

        KubeNode *view = call_alloc(call, 1, sizeof *view);
        const Node *node = node_of(call->machine);
        if (node)
                *view = node_view(node);
        call->result.node = view;
}

static void node_claim(Call *call, Node *node, const char *instance) {
        if (isempty(node->view.instance))
                TEXT_SET(node->view.instance, instance);
        else if (!streq(node->view.instance, instance))
                call_fail(call, -EEXIST, "the Node is another instance's");
}

void kube_node_label(Call *call) {
        Node *node = own_node(call);

        if (call->machine->k8s.state == LOCAL_WORKER && call->machine->k8s.provider_id_at == 0)
                call->machine->k8s.provider_id_at = world.now;
        if (node)
                node_claim(call, node, call->machine->id);
}

void kube_startup_taints(Call *call) {
        if (own_node(call))
                call->result.text = world.has_startup_taint ? "cni=pending:NoSchedule" : "";
}

void kube_node_create(Call *call) {
        const NodeSpec *spec = &call->action->request->node;

        if (!api_answers(call))
                return;

        Node *node = node_put(call->machine->k8s.store, spec->name);
        node_claim(call, node, spec->instance);
        if (call->result.error < 0)
                return;
        node->view.control_plane = spec->role == ROLE_CONTROL_PLANE;
        if (isempty(node->view.address))
                TEXT_SET(node->view.address, spec->address);
}

void node_delete(Store *store, Node *node) {
        if (node->kubelet && node->kubelet->k8s.node == node)
                node->kubelet->k8s.node = NULL;
        *node_link(store, node->view.name) = node->next;
        free(node);
}

void kube_node_delete(Call *call) {
        Store *store = call->machine->k8s.store;
        Node *node = api_answers(call) ? *node_link(store, call->action->name) : NULL;

        if (node && streq(node->view.uid, call->action->text))
                node_delete(store, node);
}

static void cordon_set(Call *call, bool cordoned) {
        Node *node = own_node(call);

        if (!node)
                return;
        node->cordoned = cordoned;
        node->view.cordon_is_automatic = cordoned && call->action->flag;
}

void kube_cordon(Call *call) {
        cordon_set(call, true);
}

void kube_uncordon(Call *call) {
        cordon_set(call, false);
}

void kube_event(Call *call) {
        api_answers(call);
}

static bool node_is_asked_for(const Node *node, const Action *action) {
        if (action->type == ACTION_NODES_CONTROL_PLANE)
                return node->view.control_plane;
        FOREACH(id, action->ids, action->n)
                if (streq(id->text, node->view.instance))
                        return true;
        return action->n == 0;
}

void kube_nodes(Call *call) {
        KubeNode *views = NULL;
        size_t n = 0;

        if (!api_answers(call))
                return;
        for (const Node *node = call->machine->k8s.store->nodes; node; node = node->next)
                if (node_is_asked_for(node, call->action))
                        *APPEND(views, n) = node_view(node);
        call->result.nodes = call->blocks[0] = views;
        call->result.n_nodes = n;
}

void kube_pods(Call *call) {
        const Machine *m = call->machine;

        if (!api_answers(call))
                return;

        Pod *pods = call_alloc(call, PODS_PER_NODE + 2, sizeof *pods);
        pods[0] = (Pod){ .namespace = "kube-system", .name = "calico", .uid = "calico", .daemon_set = true };
        call->result.pods = pods;
        call->result.n_pods = build_describe(m, &pods[1]) ? 2 : 1;
        for (unsigned i = 0; i < PODS_PER_NODE; i++) {
                if (m->k8s.pods_end[i] == 0)
                        continue;

                Pod *pod = &pods[call->result.n_pods++];
                *pod = (Pod){ .namespace = "shop", .grace = world.pod_grace };
                pod->terminating = m->k8s.pods_end[i] != USEC_NEVER;
                TEXT_FORMAT(pod->name, "web-%u", i);
                TEXT_FORMAT(pod->uid, "%u", i);
        }
}

static EvictionOutcome pod_evict(Machine *m, const Eviction *eviction) {
        usec_t *end = &m->k8s.pods_end[strtoul(eviction->pod.uid, NULL, 10)];

        if (eviction->pod.daemon_set)
                violate("pods: %s evicted a DaemonSet's pod", m->id);
        if (*end == 0)
                return EVICTION_GONE;
        if (*end == USEC_NEVER && eviction->by_deletion) {
                promise_may_delete_pod(m);
                world.n_deleted++;
        } else if (*end == USEC_NEVER) {
                if (world.budget_frozen || world.now < world.budget_free_at)
                        return EVICTION_BLOCKED;
                world.budget_free_at = world.now + REPLACEMENT_READY;
                world.n_evicted++;
        }
        *end = MIN(*end, world.now + eviction->grace);
        return EVICTION_ACCEPTED;
}

void kube_evict(Call *call) {
        const Action *action = call->action;

        if (!api_answers(call))
                return;

        Eviction *evictions = call->blocks[0] = xmemdup(action->evictions, action->n * sizeof *evictions);
        FOREACH(eviction, evictions, action->n) {
                eviction->outcome = (eviction->pod.can_finish ? build_evict : pod_evict)(call->machine, eviction);
                if (eviction->outcome == EVICTION_BLOCKED)
                        TEXT_SET(eviction->reason, "budget shop/web");
        }
        call->result.evictions = evictions;
        call->result.n_evictions = action->n;
}
