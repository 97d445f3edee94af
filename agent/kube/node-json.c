/* What a Node's JSON says, and the patches that cordon it. */

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/strv.h"
#include "kube/node.h"

#define LABEL_NO_BALANCERS "node.kubernetes.io/exclude-from-external-load-balancers"
#define LABEL_MICROK8S_CONTROL_PLANE "node.kubernetes.io/microk8s-controlplane"
#define TAINT_UNINITIALIZED "node.cloudprovider.kubernetes.io/uninitialized"
#define TAINT_SCALING_DOWN "ToBeDeletedByClusterAutoscaler"
#define ANNOTATION_REPAIR "muster/repair"

/* Lists what was our doing, and whether an operator asked for it. */
#define ANNOTATION_CORDON "muster/cordon"
#define OUR_CORDON "unschedulable"
#define OUR_LABEL "exclude-from-load-balancers"
#define NOBODY_ASKED "automatic"

static const char *cordon_note(const cJSON *node) {
        return json_string(node, "metadata", "annotations", ANNOTATION_CORDON);
}

static bool cordon_note_has(const cJSON *node, const char *word) {
        _cleanup_strv_ char **words = strv_split(cordon_note(node));

        return strv_contains(words, word);
}

static const cJSON *item_find(const cJSON *array, const char *key, const char *value) {
        const cJSON *item;

        cJSON_ArrayForEach(item, array)
                if (streq(json_string(item, key), value))
                        return item;
        return NULL;
}

static const char *label_get(const cJSON *node, const char *key) {
        return json_string(node, "metadata", "labels", key);
}

/* Anyone may add a condition, and its name does not say which way is good. So only these are judged. */
static const struct BadCondition {
        const char *type, *status;
} bad_conditions[] = {
        /* kubelet's, and the network plugin's */
        { "MemoryPressure", "True" },
        { "DiskPressure", "True" },
        { "PIDPressure", "True" },
        { "NetworkUnavailable", "True" },
        /* node-problem-detector's */
        { "KernelDeadlock", "True" },
        { "ReadonlyFilesystem", "True" },
        { "XfsShutdown", "True" },
        { "CperHardwareErrorFatal", "True" },
        { "DiskBadBlock", "True" },
        { "CorruptDockerOverlay2", "True" },
        { "ContainerRuntimeUnhealthy", "True" },
        { "KubeletUnhealthy", "True" },
        { "KubeProxyUnhealthy", "True" },
        { "FrequentKubeletRestart", "True" },
        { "FrequentContainerdRestart", "True" },
        { "FrequentDockerRestart", "True" },
        { "FrequentUnregisterNetDevice", "True" },
        { "NTPProblem", "True" },
        /* those of EKS's node monitoring agent */
        { "KernelReady", "False" },
        { "ContainerRuntimeReady", "False" },
        { "NetworkingReady", "False" },
        { "StorageReady", "False" },
        { "AcceleratedHardwareReady", "False" },
};

static const char *condition_words(const cJSON *condition, const char *fallback) {
        const char *message = json_string(condition, "message"), *reason = json_string(condition, "reason");

        return !isempty(message) ? message : !isempty(reason) ? reason : fallback;
}

static void conditions_decode(const cJSON *conditions, KubeNode *node) {
        const cJSON *ready = item_find(conditions, "type", "Ready");

        node->ready = streq(json_string(ready, "status"), "True");
        node->silent = streq(json_string(ready, "status"), "Unknown");
        if (!node->ready) {
                TEXT_SET(node->problem, condition_words(ready, "kubelet has not reported yet"));
                return;
        }

        FOREACH(bad, bad_conditions, ELEMENTSOF(bad_conditions)) {
                const cJSON *condition = item_find(conditions, "type", bad->type);

                if (streq(json_string(condition, "status"), bad->status))
                        TEXT_APPEND(node->problem, "%s%s%s: %s", isempty(node->problem) ? "" : "; ", bad->type,
                                    streq(bad->status, "False") ? "=False" : "",
                                    condition_words(condition, "no reason given"));
        }
}

int kube_node_decode(const cJSON *json, KubeNode *ret) {
        const cJSON *status = json_at(json, "status"), *volumes = json_at(status, "volumesAttached");
        const char *provider = json_string(json, "spec", "providerID");
        const char *created = json_string(json, "metadata", "creationTimestamp");
        KubeNode node = { .exists = true };

        JSON_TEXT(node.name, json, "metadata", "name");
        JSON_TEXT(node.uid, json, "metadata", "uid");
        if (isempty(node.name) || isempty(node.uid) || !created || timestamp_parse(created, &node.created) < 0 ||
            (volumes && !cJSON_IsArray(volumes)))
                return -EBADMSG;

        const char *last = startswith(provider, "aws://") ? strrchr(provider, '/') : NULL;
        const char *instance = last ? last + 1 : label_get(json, LABEL_JOULE_INSTANCE);
        if (startswith(instance, "i-") && strlen(instance) < sizeof node.instance)
                TEXT_SET(node.instance, instance);

        JSON_TEXT(node.address, item_find(json_at(status, "addresses"), "type", "InternalIP"), "address");
        if (isempty(node.address))
                JSON_TEXT(node.address, json, "metadata", "annotations", ANNOTATION_ADDRESS);
        JSON_TEXT(node.version, status, "nodeInfo", "kubeletVersion");
        JSON_TEXT(node.boot_id, status, "nodeInfo", "bootID");
        node.control_plane = streq(label_get(json, LABEL_ROLE), role_to_string(ROLE_CONTROL_PLANE)) ||
                             label_get(json, LABEL_MICROK8S_CONTROL_PLANE);
        node.deleting = json_string(json, "metadata", "deletionTimestamp");
        node.has_our_cordon = cordon_note(json);
        node.cordon_is_automatic = node.has_our_cordon && cordon_note_has(json, NOBODY_ASKED);
        node.uninitialized = item_find(json_at(json, "spec", "taints"), "key", TAINT_UNINITIALIZED);
        node.n_volumes = (size_t) cJSON_GetArraySize(volumes);
        node.vetoed = streq(json_string(json, "metadata", "annotations", ANNOTATION_REPAIR), "never") ||
                      item_find(json_at(json, "spec", "taints"), "key", TAINT_SCALING_DOWN);
        conditions_decode(json_at(status, "conditions"), &node);

        *ret = node;
        return 0;
}

void kube_metadata_patch(cJSON *patch, const char *map, const char *key, const char *value) {
        cJSON *object = json_object(json_object(patch, "metadata"), map);

        cJSON_DeleteItemFromObjectCaseSensitive(object, key);
        cJSON_AddItemToObject(object, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

static cJSON *patch_cordon(const cJSON *node, bool automatic) {
        bool cordons = !json_true(node, "spec", "unschedulable"), labels = !label_get(node, LABEL_NO_BALANCERS);
        _cleanup_strv_ char **words = NULL;
        cJSON *patch = cJSON_CreateObject();

        if (cordons)
                cJSON_AddTrueToObject(json_object(patch, "spec"), "unschedulable");
        if (labels)
                kube_metadata_patch(patch, "labels", LABEL_NO_BALANCERS, "true");

        if (cordons || cordon_note_has(node, OUR_CORDON))
                strv_push(&words, OUR_CORDON);
        if (labels || cordon_note_has(node, OUR_LABEL))
                strv_push(&words, OUR_LABEL);
        if (words && automatic)
                strv_push(&words, NOBODY_ASKED);

        _cleanup_free_ char *note = strv_join(words, ",");
        if (words && !streq(note, cordon_note(node)))
                kube_metadata_patch(patch, "annotations", ANNOTATION_CORDON, note);
        return patch;
}

cJSON *kube_node_patch_cordon(const cJSON *node) {
        return patch_cordon(node, false);
}

cJSON *kube_node_patch_automatic_cordon(const cJSON *node) {
        return patch_cordon(node, true);
}

cJSON *kube_node_patch_uncordon(const cJSON *node) {
        cJSON *patch = cJSON_CreateObject();

        if (cordon_note_has(node, OUR_CORDON))
                cJSON_AddNullToObject(json_object(patch, "spec"), "unschedulable");
        if (cordon_note_has(node, OUR_LABEL))
                kube_metadata_patch(patch, "labels", LABEL_NO_BALANCERS, NULL);
        if (cordon_note(node))
                kube_metadata_patch(patch, "annotations", ANNOTATION_CORDON, NULL);
        return patch;
}
