#pragma once

/* Nodes, and Events about them. */

#include "kube/client.h"

#define LABEL_INSTANCE "muster/instance"
#define LABEL_JOULE_INSTANCE "joule_instance"
#define LABEL_ROLE "muster/role"

/* Says whose a dqlite member is, should the roster be lost while the Node's status has no address. */
#define ANNOTATION_ADDRESS "muster/address"

/* .node, whose `exists` is false only when the server itself says so. */
void kube_node_get(Kube *kube, const char *name, Done done);

/* .nodes: all of them when n is 0, otherwise those labelled with one of these instances. */
void kube_nodes_list(Kube *kube, const InstanceId *ids, size_t n, Done done);
void kube_nodes_list_control_plane(Kube *kube, Done done);

/* A Node that is gone, or was replaced by another of the same name, is a success. */
void kube_node_delete(Kube *kube, const char *name, const char *uid, Done done);

/* Gives the Node its provider id, labels and taints, takes away those that an earlier spec gave it, and writes nothing
 * if nothing differs. An absent Node is created, with the address, if `create` is set, and is otherwise -ENOENT.
 * -EEXIST if it is another machine's. -EACCES if some changes are refused; the others are made. */
void kube_node_ensure(Kube *kube, const NodeSpec *spec, bool create, Done done);

/* .text: those of the spec's start-up taints that the Node has, whatever their value. -ENOENT without a Node. */
void kube_node_get_startup_taints(Kube *kube, const NodeSpec *spec, Done done);

/* .flag: the Node exists. The cordon also takes the Node out of load balancers, and notes on it what was our doing;
 * only that is ever undone. `automatic`: no operator has asked for it. */
void kube_node_cordon(Kube *kube, const char *name, bool automatic, Done done);
void kube_node_uncordon(Kube *kube, const char *name, Done done);

void kube_node_event(Kube *kube, const char *name, bool warning, const char *reason, const char *text, Done done);

/* The parts that need no network. */

int kube_node_decode(const cJSON *json, KubeNode *ret);
char *kube_node_startup_taints(const cJSON *node, const NodeSpec *spec);

typedef enum NodeEditor {
        EDITOR_ADMINISTRATOR,
        EDITOR_KUBELET, /* under NodeRestriction */
        EDITOR_LEADER,  /* which removes nothing: the record of what is muster's is the node's own word */
} NodeEditor;

/* What a patch leaves undone. Each is arguments for kubectl, with a space before every one. */
typedef struct NodeLeftovers {
        char labels[REASON_SIZE], taints[REASON_SIZE]; /* beyond EDITOR_KUBELET */
        char missing[REASON_SIZE];                     /* taints of which it is not known whether someone lifted them */
} NodeLeftovers;

/* Each yields the merge patch for `node`: an empty object when there is nothing to do. NULL if the spec's labels or
 * taints are invalid. */
cJSON *kube_node_patch_spec(const cJSON *node, const NodeSpec *spec, NodeEditor editor, NodeLeftovers *ret);
cJSON *kube_node_patch_cordon(const cJSON *node);
cJSON *kube_node_patch_automatic_cordon(const cJSON *node);
cJSON *kube_node_patch_uncordon(const cJSON *node);

/* `map` is "labels" or "annotations". A NULL value removes the key. */
void kube_metadata_patch(cJSON *patch, const char *map, const char *key, const char *value);
