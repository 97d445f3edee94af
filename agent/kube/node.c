#include "kube/node.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/label.h"
#include "base/log.h"
#include "base/strv.h"
#include "kube/list.h"

#define NODES_PATH "/api/v1/nodes"

enum {
        CONFLICTS_MAX = 5,
        HTTP_FORBIDDEN = 403,
};

/* One operation on one Node. */
typedef struct Operation Operation;
struct Operation {
        Kube *kube;
        char name[NAME_SIZE];
        char what[NAME_SIZE + WORD_SIZE];
        char *path;
        Done done;

        /* For those that read first. It gets NULL for a Node that is absent. */
        void (*on_read)(Operation *op, const cJSON *json, const KubeNode *node);
        unsigned n_conflicts;
        cJSON *(*patch)(const cJSON *node);
        NodeSpec *spec;
        NodeEditor editor;
        NodeLeftovers leftovers;
};

/* NULL once `done` has been told of a bad name. An empty one would address every Node. */
static Operation *operation_new(Kube *kube, const char *verb, const char *name, Done done) {
        if (!node_name_is_valid(name)) {
                done_fail(done, -EINVAL, "Cannot %s Node \"%s\": that is not a valid name", verb, name);
                return NULL;
        }

        _cleanup_free_ char *encoded = url_encode(name);
        Operation *op = new0(Operation);

        *op = (Operation){ .kube = kube, .path = xasprintf(NODES_PATH "/%s", encoded), .done = done };
        TEXT_SET(op->name, name);
        TEXT_FORMAT(op->what, "%s Node %s", verb, name);
        return op;
}

static void operation_free(Operation *op) {
        free(op->path);
        free(op->spec);
        free(op);
}

static void operation_end(Operation *op, const Result *result) {
        done_with(op->done, result);
        operation_free(op);
}

static void operation_refused(Operation *op, const KubeReply *reply) {
        kube_reply_fail(reply, op->done);
        operation_free(op);
}

static void operation_fail(Operation *op, int error, const char *cause) {
        char message[REASON_SIZE];

        TEXT_FORMAT(message, "Cannot %s: %s", op->what, cause);
        operation_end(op, &(Result){ .error = error, .message = message });
}

static void operation_send(Operation *op, const char *method, const char *path, const cJSON *body,
                           KubeCallback callback) {
        kube_send(op->kube, &(KubeRequest){ .method = method, .path = path, .body = body, .what = op->what }, callback,
                  op);
}

static void on_node(void *userdata, const KubeReply *reply) {
        Operation *op = userdata;
        KubeNode node = { 0 };

        if (reply->error == -ENOENT) {
                TEXT_SET(node.name, op->name);
                op->on_read(op, NULL, &node);
        } else if (reply->error < 0)
                operation_refused(op, reply);
        else if (!streq(json_string(reply->json, "kind"), "Node") || kube_node_decode(reply->json, &node) < 0 ||
                 !streq(node.name, op->name))
                operation_fail(op, -EBADMSG, "the reply is not that Node");
        else
                op->on_read(op, reply->json, &node);
}

static void operation_read(Operation *op) {
        operation_send(op, "GET", op->path, NULL, on_node);
}

static void get_on_read(Operation *op, const cJSON *json, const KubeNode *node) {
        operation_end(op, &(Result){ .node = node });
}

void kube_node_get(Kube *kube, const char *name, Done done) {
        Operation *op = operation_new(kube, "read", name, done);
        if (!op)
                return;

        op->on_read = get_on_read;
        operation_read(op);
}

static void startup_taints_on_read(Operation *op, const cJSON *json, const KubeNode *node) {
        _cleanup_free_ char *taints = kube_node_startup_taints(json, op->spec);

        if (json)
                operation_end(op, &(Result){ .text = taints });
        else
                operation_fail(op, -ENOENT, "it has been deleted");
}

void kube_node_get_startup_taints(Kube *kube, const NodeSpec *spec, Done done) {
        Operation *op = operation_new(kube, "read the taints of", spec->name, done);
        if (!op)
                return;

        op->on_read = startup_taints_on_read;
        op->spec = xmemdup(spec, sizeof *spec);
        operation_read(op);
}

static void on_paused(void *userdata, int error) {
        if (error < 0)
                operation_fail(userdata, error, strerror(-error));
        else
                operation_read(userdata);
}

/* The Node has all the changes that could be made. */
static void operation_settle(Operation *op) {
        const NodeLeftovers *left = &op->leftovers;
        char cause[REASON_SIZE] = "a node is not allowed to make all these changes. Run:";

        if (!isempty(left->missing))
                log_warning("Node %s lacks a taint of the settings. Someone may have lifted it before muster kept a "
                            "record, so it is not added. To add it, run: kubectl taint node %s --overwrite%s",
                            op->name, op->name, left->missing);
        if (!isempty(left->taints))
                TEXT_APPEND(cause, " kubectl taint node %s --overwrite%s%s", op->name, left->taints,
                            isempty(left->labels) ? "" : ";");
        if (!isempty(left->labels))
                TEXT_APPEND(cause, " kubectl label node %s --overwrite%s", op->name, left->labels);

        if (isempty(left->taints) && isempty(left->labels))
                operation_end(op, &(Result){ .flag = true });
        else
                operation_fail(op, -EACCES, cause);
}

static void on_written(void *userdata, const KubeReply *reply) {
        Operation *op = userdata;

        /* The Node changed, came or went since it was read. */
        if ((reply->error == -EAGAIN || reply->error == -ENOENT) && op->n_conflicts++ < CONFLICTS_MAX)
                kube_pause(op->kube, on_paused, op);
        else if (reply->status == HTTP_FORBIDDEN && op->spec && op->editor == EDITOR_ADMINISTRATOR) {
                op->editor = EDITOR_KUBELET;
                operation_read(op);
        } else if (reply->error < 0)
                operation_refused(op, reply);
        else
                operation_settle(op);
}

/* The patch was worked out from `json`, so it must apply to no other version. */
static void operation_patch(Operation *op, const cJSON *json, cJSON *patch) {
        const char *version = json_string(json, "metadata", "resourceVersion");

        if (!patch->child)
                operation_settle(op);
        else if (isempty(version))
                operation_fail(op, -EBADMSG, "the reply has no resourceVersion");
        else {
                cJSON_AddStringToObject(json_object(patch, "metadata"), "resourceVersion", version);
                operation_send(op, "PATCH", op->path, patch, on_written);
        }
}

static void object_name(cJSON *object, const char *kind, const char *name) {
        cJSON_AddStringToObject(object, "apiVersion", "v1");
        cJSON_AddStringToObject(object, "kind", kind);
        cJSON_AddStringToObject(json_object(object, "metadata"), "name", name);
}

/* Kubelet adopts a Node that exists. It then adds its hostname, OS and architecture labels and the attach-detach
 * annotation, but neither its --node-labels nor its taints. */
static void ensure_on_read(Operation *op, const cJSON *json, const KubeNode *node) {
        _cleanup_json_ cJSON *patch = kube_node_patch_spec(json, op->spec, op->editor, &op->leftovers);
        bool create = op->editor == EDITOR_LEADER;
        const char *provider = json_string(json, "spec", "providerID");
        char cause[REASON_SIZE];

        if (!patch)
                operation_fail(op, -EINVAL, "its labels or taints are invalid");
        else if (!json && create) {
                object_name(patch, "Node", op->name);
                operation_send(op, "POST", NODES_PATH, patch, on_written);
        } else if (!json)
                operation_fail(op, -ENOENT, "kubelet has not registered it yet");
        else if (isempty(provider) ? create && node->ready : !streq(node->instance, op->spec->instance)) {
                TEXT_FORMAT(cause,
                            "it belongs to %s, not to %s; give each instance its own hostname, or delete the Node if "
                            "its instance is gone",
                            isempty(provider) ? "another running instance" : provider, op->spec->instance);
                operation_fail(op, -EEXIST, cause);
        } else
                operation_patch(op, json, patch);
}

void kube_node_ensure(Kube *kube, const NodeSpec *spec, bool create, Done done) {
        Operation *op = operation_new(kube, "set up", spec->name, done);
        if (!op)
                return;

        op->on_read = ensure_on_read;
        op->spec = xmemdup(spec, sizeof *spec);
        op->editor = create ? EDITOR_LEADER : EDITOR_ADMINISTRATOR;
        operation_read(op);
}

static void edit_on_read(Operation *op, const cJSON *json, const KubeNode *node) {
        _cleanup_json_ cJSON *patch = json ? op->patch(json) : NULL;

        if (patch)
                operation_patch(op, json, patch);
        else
                operation_end(op, &(Result){ .flag = false });
}

static void node_edit(Kube *kube, const char *verb, const char *name, cJSON *(*patch)(const cJSON *node), Done done) {
        Operation *op = operation_new(kube, verb, name, done);
        if (!op)
                return;

        op->on_read = edit_on_read;
        op->patch = patch;
        operation_read(op);
}

void kube_node_cordon(Kube *kube, const char *name, bool automatic, Done done) {
        node_edit(kube, "cordon", name, automatic ? kube_node_patch_automatic_cordon : kube_node_patch_cordon, done);
}

void kube_node_uncordon(Kube *kube, const char *name, Done done) {
        node_edit(kube, "uncordon", name, kube_node_patch_uncordon, done);
}

static void on_reply(void *userdata, const KubeReply *reply) {
        if (reply->error < 0)
                operation_refused(userdata, reply);
        else
                operation_end(userdata, &(Result){ 0 });
}

static void on_deleted(void *userdata, const KubeReply *reply) {
        if (reply->error == -ENOENT || reply->error == -EAGAIN)
                operation_end(userdata, &(Result){ 0 });
        else
                on_reply(userdata, reply);
}

void kube_node_delete(Kube *kube, const char *name, const char *uid, Done done) {
        Operation *op = operation_new(kube, "delete", name, done);
        if (!op)
                return;
        if (isempty(uid)) {
                operation_fail(op, -EINVAL, "its UID is not known");
                return;
        }

        _cleanup_json_ cJSON *options = cJSON_CreateObject();
        cJSON_AddStringToObject(json_object(options, "preconditions"), "uid", uid);
        operation_send(op, "DELETE", op->path, options, on_deleted);
}

void kube_node_event(Kube *kube, const char *name, bool warning, const char *reason, const char *text, Done done) {
        Operation *op = operation_new(kube, "record an Event on", name, done);
        if (!op)
                return;

        _cleanup_json_ cJSON *event = cJSON_CreateObject();
        _cleanup_free_ char *message = text_printable(text);
        const char *now = FORMAT_TIMESTAMP(clock_realtime());
        char id[32] = "muster.";

        random_hex(id + strlen(id), sizeof id - strlen(id));
        object_name(event, "Event", id);
        cJSON_AddStringToObject(event, "type", warning ? "Warning" : "Normal");
        cJSON_AddStringToObject(event, "reason", reason);
        cJSON_AddStringToObject(event, "message", message);
        cJSON_AddStringToObject(event, "firstTimestamp", now);
        cJSON_AddStringToObject(event, "lastTimestamp", now);
        cJSON_AddNumberToObject(event, "count", 1);
        cJSON_AddStringToObject(json_object(event, "source"), "component", "muster");

        cJSON *subject = json_object(event, "involvedObject");
        cJSON_AddStringToObject(subject, "kind", "Node");
        cJSON_AddStringToObject(subject, "name", name);
        cJSON_AddStringToObject(subject, "uid", name); /* kubelet's convention, which kubectl looks for */
        operation_send(op, "POST", "/api/v1/namespaces/default/events", event, on_reply);
}

static int item_decode(const cJSON *json, usec_t now, void *userdata, void *ret) {
        return kube_node_decode(json, ret);
}

static void items_deliver(Done done, const void *items, size_t n) {
        done_with(done, &(Result){ .nodes = items, .n_nodes = n });
}

static const KubeListType node_list = {
        .path = NODES_PATH,
        .kind = "NodeList",
        .what = "list the Nodes",
        .page_items = 100,
        .item_size = sizeof(KubeNode),
        .decode = item_decode,
        .deliver = items_deliver,
};

void kube_nodes_list(Kube *kube, const InstanceId *ids, size_t n, Done done) {
        _cleanup_strv_ char **values = NULL;

        FOREACH(id, ids, n) {
                /* A selector has no quoting, and an instance id is spelt like a name. */
                if (!node_name_is_valid(id->text)) {
                        done_fail(done, -EINVAL, "Cannot %s: \"%s\" is not an instance id", node_list.what, id->text);
                        return;
                }
                strv_push(&values, id->text);
        }

        _cleanup_free_ char *joined = strv_join(values, ",");
        _cleanup_free_ char *selector = xasprintf(LABEL_INSTANCE " in (%s)", joined);
        kube_list(kube, &node_list, "labelSelector", n > 0 ? selector : "", false, done);
}

void kube_nodes_list_control_plane(Kube *kube, Done done) {
        kube_list(kube, &node_list, "labelSelector", LABEL_ROLE "=control-plane", false, done);
}
