/* The Kubernetes API server's replies, and kubeconfig files.
 *
 * Dictionary: kube/[cnlpsv]*.c */

#include "aws/valid.h"
#include "base/file.h"
#include "fuzz.h"
#include "kube/check.h"
#include "kube/config.h"
#include "kube/node.h"
#include "kube/pod.h"
#include "kube/self.h"
#include "kube/volume.h"

#define NODE "web-1"

static const NodeSpec spec = {
        .name = NODE,
        .instance = FUZZ_INSTANCE,
        .labels = "team=web",
        .taints = "gpu=yes:NoSchedule",
};

static void credentials_give(void *userdata, Done done) {
        done_with(done, &(Result){ .data = &(KubeCredentials){ .server = (char[]){ "https://127.0.0.1:1" } } });
}

static Kube *kube(void) {
        static Kube *kube;

        kube_free(kube);
        return kube = kube_new(outside_http(), credentials_give, NULL);
}

static void node_check(const KubeNode *node) {
        CHECK_TEXT(node->name);
        CHECK_TEXT(node->uid);
        CHECK_TEXT(node->instance);
        CHECK_TEXT(node->address);
        CHECK_TEXT(node->version);
        CHECK_TEXT(node->boot_id);
        CHECK_TEXT(node->problem);
        CHECK(!isempty(node->name) && node->exists == !isempty(node->uid));
        CHECK(!node->exists || node->ready == isempty(node->problem));
        CHECK(llabs(node->created) < USEC_NEVER);
}

static void check_node(const Result *r) {
        node_check(r->node);
        CHECK(streq(r->node->name, NODE));
}

static void check_nodes(const Result *r) {
        FOREACH(node, r->nodes, r->n_nodes)
                node_check(node);
}

static void check_evictions(const Result *r) {
        FOREACH(eviction, r->evictions, r->n_evictions) {
                CHECK_TEXT(eviction->reason);
                CHECK(eviction->retry_after >= 0 && eviction->retry_after <= USEC_PER_MINUTE);
        }
}

/* Their names go on into the requests that evict them. */
static void check_pods(const Result *r) {
        _cleanup_free_ Eviction *evictions = new_array(Eviction, r->n_pods);
        Kube *evicter = kube_new(outside_http(), credentials_give, NULL);

        for (size_t i = 0; i < r->n_pods; i++) {
                const Pod *pod = &r->pods[i];

                CHECK_TEXT(pod->namespace);
                CHECK_TEXT(pod->name);
                CHECK_TEXT(pod->uid);
                CHECK(!isempty(pod->namespace) && !isempty(pod->name) && !isempty(pod->uid));
                CHECK(pod->grace >= 0 && pod->grace < USEC_NEVER);
                CHECK(pod->grace_spent >= 0 && pod->grace_spent < USEC_NEVER && llabs(pod->plea_left) < USEC_NEVER);
                evictions[i] = (Eviction){ .pod = *pod, .grace = pod->grace, .by_deletion = pod->finished };
        }
        kube_pods_evict(evicter, evictions, r->n_pods, false, expect(check_evictions));
        kube_free(evicter);
}

static void check_credentials(const Result *r) {
        const KubeCredentials *credentials = r->data;

        CHECK(startswith(credentials->server, "https://"));
        CHECK(!credentials->token || header_value_is_valid(credentials->token));
        CHECK(!credentials->client_cert_pem == !credentials->client_key_pem);
        CHECK(credentials->token || credentials->client_cert_pem);
        (void) kube_server_is_loopback(credentials->server);
}

static void get(void) {
        kube_node_get(kube(), NODE, expect(check_node));
        kube_node_delete(kube(), NODE, "uid", expect(NULL));
}

static void ensure(void) {
        kube_node_ensure(kube(), &spec, true, expect(NULL));
}

static void follow(void) {
        kube_node_ensure(kube(), &spec, false, expect(NULL));
}

static void cordon(void) {
        kube_node_cordon(kube(), NODE, true, expect(NULL));
        kube_node_uncordon(kube(), NODE, expect(NULL));
}

static void nodes(void) {
        kube_nodes_list(kube(), NULL, 0, expect(check_nodes));
}

static void pods(void) {
        kube_pods_list(kube(), NODE, (char *[]){ (char[]){ "jenkins=agent" }, NULL }, false, expect(check_pods));
}

static void check_volumes(const Result *r) {
        FOREACH(volume, r->volumes, r->n_volumes) {
                CHECK_TEXT(volume->name);
                CHECK_TEXT(volume->pod);
        }
}

static void volumes(void) {
        kube_volumes_list(kube(), NODE, expect(check_volumes));
}

static void user(void) {
        kube_self_user(kube(), expect(NULL));
}

static void kubeconfig(void) {
        _cleanup_free_ char *path = root_path("/kube/config");

        file_take("/kube/config");
        file_take("/kube/token");
        kube_config_read(path, expect(check_credentials));
}

static void startup_taints(void) {
        _cleanup_free_ NodeSpec *tainted = xmemdup(&spec, sizeof spec);

        TEXT_SET(tainted->startup_taints, "example.com/starting:NoSchedule");
        tainted->is_new = true;
        kube_node_get_startup_taints(kube(), tainted, expect(NULL));
        tainted->by_kubelet = true;
        kube_node_ensure(kube(), tainted, false, expect(NULL));
}

static void api_check(void) {
        kube_check(kube(), expect(NULL));
}

static const Operation operations[] = {
        { "get", get },
        { "ensure", ensure },
        { "follow", follow },
        { "cordon", cordon },
        { "nodes", nodes },
        { "pods", pods },
        { "volumes", volumes },
        { "user", user },
        { "kubeconfig", kubeconfig },
        { "startup-taints", startup_taints },
        { "api-check", api_check },
        { 0 },
};
TARGET(operations)
