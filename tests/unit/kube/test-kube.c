/* The client against scripted replies: those that a real server seldom gives. JSON is written with ' for ". */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define http_send scripted_send
#define http_pause scripted_pause
#include "kube/client.c" /* NOLINT(bugprone-suspicious-include): to replace the two functions above */

#include "base/strv.h"
#include "base/yaml.h"
#include "kube/config.h"
#include "kube/node.h"
#include "kube/pod.h"
#include "kube/self.h"
#include "kube/volume.h"

#define METADATA "'name':'a','uid':'u','resourceVersion':'7','creationTimestamp':'2027-03-05T09:00:00Z'"
#define NODE(metadata, rest) "{'kind':'Node','metadata':{" METADATA metadata "}" rest "}"
#define READY ",'status':{'conditions':[{'type':'Ready','status':'True'}]}"
#define STATUS(rest) "{'kind':'Status','status':'Failure'," rest "}"
#define NOT_FOUND STATUS("'reason':'NotFound','details':{'name':'a'}")
#define CONFLICT STATUS("'reason':'Conflict'")
#define FORBIDDEN STATUS("'reason':'Forbidden','message':'not by you'")
#define RECORD(labels, taints) "'annotations':{'muster/labels':'" labels "','muster/taints':'" taints "'}"
#define TAINT(key, value) "{'key':'" key "','value':'" value "','effect':'NoSchedule'}"
#define POD "{'metadata':{'namespace':'n','name':'p','uid':'u'},'spec':{}}"
#define PODS(metadata, items) "{'kind':'PodList','metadata':{" metadata "},'items':" items "}"
#define DONE ((Done){ on_done, NULL })
#define SCRIPT(...) script_set((const Step[]){ __VA_ARGS__, { 0 } })

typedef struct Step {
        int status; /* or a negative errno */
        const char *body;
} Step;

static Step script[16];
static size_t n_sent;
static char sent[16][2048], message[REASON_SIZE];
static Result result;
static Kube *client;
static void (*inspect)(const Result *r);

static char *quoted(const char *text) {
        char *copy = xstrdup(text);

        for (char *c = copy; (c = strchr(c, '\'')); c++)
                *c = '"';
        return copy;
}

static cJSON *parse(const char *text) {
        _cleanup_free_ char *json = quoted(text);

        return json_parse(json, strlen(json));
}

static void assert_contains(const char *text, const char *part) {
        _cleanup_free_ char *wanted = quoted(part);

        if (!strstr(text, wanted))
                fail_msg("%s lacks %s", text, wanted);
}

static void script_set(const Step *steps) {
        memset(script, 0, sizeof script);
        for (size_t i = 0; steps[i].status != 0; i++)
                script[i] = steps[i];
        n_sent = 0;
}

void scripted_send(Http *http, const HttpRequest *request, HttpCallback callback, void *userdata) {
        Step step = script[n_sent];
        _cleanup_free_ char *body = quoted(step.body);
        HttpReply reply = { .error = MIN(step.status, 0),
                            .message = "no answer",
                            .status = (unsigned) MAX(step.status, 0),
                            .body = body,
                            .size = strlen(body) };

        assert_int_not_equal(step.status, 0);
        TEXT_FORMAT(sent[n_sent], "%s %s %s", request->method, request->url, request->body ? request->body : "");
        n_sent++;
        callback(userdata, &reply);
}

void scripted_pause(Http *http, usec_t delay, void (*callback)(void *userdata, int error), void *userdata) {
        callback(userdata, 0);
}

static void credentials_give(void *userdata, Done done) {
        done_with(done, &(Result){ .data = &(KubeCredentials){ .server = (char[]){ "https://127.0.0.1" } } });
}

static void on_done(void *userdata, const Result *r) {
        result = *r;
        TEXT_SET(message, r->message);
        if (inspect && r->error == 0)
                inspect(r);
}

static int setup(void **state) {
        client = kube_new(NULL, credentials_give, NULL);
        inspect = NULL;
        result = (Result){ .error = -EINPROGRESS };
        return 0;
}

static int teardown(void **state) {
        kube_free(client);
        return 0;
}

static void assert_absent(const Result *r) {
        assert_false(r->node->exists);
}

static void test_only_the_server_says_absent(void **state) {
        const Step failures[] = {
                { 404, "404 page not found" },
                { 404, STATUS("'reason':'NotFound','details':{}") },
                { 200, "<html>" },
                { 200, "{'kind':'Node'}" },
                { 200, NOT_FOUND },
                { 500, NOT_FOUND },
                { -ENOENT, "" },
                { 403, "" },
        };

        FOREACH(step, failures, ELEMENTSOF(failures)) {
                SCRIPT(*step);
                kube_node_get(client, "a", DONE);
                assert_true(result.error < 0);
                assert_contains(message, "Cannot read Node a: ");
        }
        assert_int_equal(result.error, -EACCES);

        inspect = assert_absent;
        SCRIPT({ 404, NOT_FOUND });
        kube_node_get(client, "a", DONE);
        assert_int_equal(result.error, 0);
}

static void assert_slowed_down(void) {
        assert_int_equal(result.error, -EBUSY);
        assert_int_equal(result.retry_after, 7 * USEC_PER_SEC);
        assert_contains(message, "answered 429");
        result = (Result){ 0 };
}

static void test_too_many_requests_is_busy_and_says_how_long(void **state) {
        const Step busy = { 429, STATUS("'reason':'TooManyRequests','details':{'retryAfterSeconds':7}") };

        SCRIPT(busy, busy, busy, busy, busy, { 200, NODE("", "") }, busy);
        kube_node_get(client, "a", DONE);
        assert_slowed_down();
        kube_node_delete(client, "a", "u", DONE);
        assert_slowed_down();
        kube_node_event(client, "a", false, "Reason", "text", DONE);
        assert_slowed_down();
        kube_nodes_list(client, NULL, 0, DONE);
        assert_slowed_down();
        kube_self_user(client, DONE);
        assert_slowed_down();
        kube_node_cordon(client, "a", false, DONE);
        assert_slowed_down();
        assert_int_equal(n_sent, 7);
}

static void test_conflict_is_read_again(void **state) {
        const Step node = { 200, NODE("", "") }, conflict = { 409, CONFLICT };

        SCRIPT(node, conflict, node, conflict, node, conflict, node, conflict, node, conflict, node, conflict);
        kube_node_cordon(client, "a", false, DONE);
        assert_int_equal(result.error, -EAGAIN);
        assert_int_equal(n_sent, 12);

        SCRIPT(conflict); /* another Node has taken the name */
        kube_node_delete(client, "a", "u", DONE);
        assert_int_equal(result.error, 0);
}

static void test_bad_names_send_nothing(void **state) {
        SCRIPT({ 200, "" });
        kube_node_delete(client, "", "u", DONE);
        kube_node_delete(client, "a", "", DONE);
        kube_node_get(client, "a/../b", DONE);
        kube_pods_list(client, "", NULL, false, DONE);
        kube_nodes_list(client, &(InstanceId){ "i-1),x in (y" }, 1, DONE);
        assert_int_equal(result.error, -EINVAL);
        kube_pods_evict(client, &(Eviction){ .pod = { .namespace = "n", .uid = "u" }, .by_deletion = true }, 1, false,
                        DONE);
        assert_int_equal(n_sent, 0);
}

static void test_node_decode(void **state) {
        _cleanup_json_ cJSON *json =
                parse(NODE(",'labels':{'muster/role':'control-plane'}",
                           ",'spec':{'providerID':'aws:///z/i-0a','taints':[{'key':'node.cloudprovider.kubernetes.io/"
                           "uninitialized'}]},"
                           "'status':{'conditions':[{'type':'DiskPressure','status':'True'},{'type':'Ready','status':'"
                           "False','message':'no CNI'}],"
                           "'addresses':[{'type':'Hostname','address':'a'},{'type':'InternalIP','address':'10.0.0.1'}],"
                           "'nodeInfo':{'bootID':'b','kubeletVersion':'v1.34.3'},'volumesAttached':[{},{}]}"));
        KubeNode node;

        assert_int_equal(kube_node_decode(json, &node), 0);
        assert_true(node.exists && node.control_plane && node.uninitialized && !node.ready);
        assert_string_equal(node.instance, "i-0a");
        assert_string_equal(node.address, "10.0.0.1");
        assert_string_equal(node.problem, "no CNI");
        assert_string_equal(node.boot_id, "b");
        assert_int_equal(node.n_volumes, 2);
        assert_int_equal(node.created, 1804237200 * USEC_PER_SEC);
}

static KubeNode node_of(const char *text) {
        _cleanup_json_ cJSON *json = parse(text);
        KubeNode node;

        assert_int_equal(kube_node_decode(json, &node), 0);
        return node;
}

static void test_only_known_conditions_are_bad(void **state) {
#define READY_WITH(others) NODE("", ",'status':{'conditions':[" others ",{'type':'Ready','status':'True'}]}")
        KubeNode node =
                node_of(READY_WITH("{'type':'EtcdIsVoter','status':'True'},{'type':'GpuReady','status':'False'},"
                                   "{'type':'KernelReady','status':'True'},"
                                   "{'type':'NetworkUnavailable','status':'False'},"
                                   "{'type':'KernelDeadlock','status':'Unknown'}"));
        assert_true(node.ready && !node.silent && !node.vetoed);
        assert_string_equal(node.problem, "");

        node = node_of(READY_WITH("{'type':'StorageReady','status':'False','reason':'IOErrors'},"
                                  "{'type':'DiskPressure','status':'True','message':'full'}"));
        assert_true(node.ready);
        assert_string_equal(node.problem, "DiskPressure: full; StorageReady=False: IOErrors");
}

static void test_silence_and_vetoes(void **state) {
        assert_true(node_of(NODE("", ",'status':{'conditions':[{'type':'Ready','status':'Unknown'}]}")).silent);
        assert_false(node_of(NODE("", ",'status':{'conditions':[{'type':'Ready','status':'False'}]}")).silent);
        assert_true(node_of(NODE(",'annotations':{'muster/repair':'never'}", "")).vetoed);
        assert_false(node_of(NODE(",'annotations':{'muster/repair':''}", "")).vetoed);
        assert_true(node_of(NODE("", ",'spec':{'taints':[" TAINT("ToBeDeletedByClusterAutoscaler", "1") "]}")).vetoed);
}

static void assert_follows(const char *node, const NodeSpec *spec, NodeEditor editor, const char *expected) {
        _cleanup_json_ cJSON *json = parse(node), *wanted = parse(expected);
        _cleanup_json_ cJSON *patch = kube_node_patch_spec(json, spec, editor, &(NodeLeftovers){ 0 });

        if (!cJSON_Compare(patch, wanted, true))
                fail_msg("The patch is %s", json_format(patch));
}

static void test_only_what_is_still_ours_is_removed(void **state) {
        static const NodeSpec spec = { .by_kubelet = true };
        const char *node = NODE(",'labels':{'a':'1','b':'theirs','c':'1','joule_instance':'i-1'}," RECORD(
                                        "a=1,b=1,joule_instance=i-1", "a=1:NoSchedule,b=1:NoSchedule"),
                                ",'spec':{'taints':[" TAINT("a", "1") "," TAINT("b", "theirs") "]}");

        assert_follows(node, &spec, EDITOR_ADMINISTRATOR,
                       "{'metadata':{'labels':{'a':null},'annotations':{'muster/labels':'','muster/taints':null}},"
                       "'spec':{'taints':[" TAINT("b", "theirs") "]}}");
        assert_follows(node, &spec, EDITOR_LEADER, "{'metadata':{" RECORD("a=1", "a=1:NoSchedule") "}}");
        assert_follows(NODE(",'labels':{'a':'1'}," RECORD("a=1,?", "?"), ""), &spec, EDITOR_ADMINISTRATOR,
                       "{'metadata':{'annotations':{'muster/labels':'','muster/taints':null}}}");
}

static void test_a_refused_change_stays_due(void **state) {
        static const NodeSpec spec = { .name = "a", .labels = "a=2", .taints = "t=2:NoSchedule", .by_kubelet = true };
        const Step node = { 200, NODE(",'labels':{'a':'1','k8s.io/b':'1'}," RECORD("a=1,k8s.io/b=1", "t=1:NoSchedule"),
                                      ",'spec':{'taints':[" TAINT("t", "1") "]}") };

        SCRIPT(node, { 403, FORBIDDEN }, node, node);
        kube_node_ensure(client, &spec, false, DONE);
        assert_int_equal(result.error, -EACCES);
        assert_contains(sent[3], "{'metadata':{'labels':{'a':'2'},'annotations':{'muster/labels':'a=2,k8s.io/b=1'},"
                                 "'resourceVersion':'7'}}");
        assert_contains(message, "kubectl taint node a --overwrite t=2:NoSchedule; kubectl label node a --overwrite "
                                 "k8s.io/b-");

        SCRIPT(node, { 403, FORBIDDEN }, node, { 403, FORBIDDEN });
        kube_node_ensure(client, &spec, false, DONE);
        assert_int_equal(n_sent, 4);
        assert_contains(message, "not by you");
}

static void test_ensure(void **state) {
        static const NodeSpec spec = { .name = "a",
                                       .instance = "i-1",
                                       .role = ROLE_WORKER,
                                       .zone = "z",
                                       .labels = "e=",
                                       .taints = "t=1:NoSchedule" };
        const char *partial = NODE(
                "",
                ",'spec':{'taints':[{'key':'t','value':'0','effect':'NoSchedule'},{'key':'x','effect':'NoExecute'}]}");
        const char *whole = NODE(
                ",'labels':{'e':'','muster/instance':'i-1','muster/role':'worker'}," RECORD("e=", "t=1:NoSchedule"),
                ",'spec':{'providerID':'aws:///z/i-1','taints':[{'key':'t','value':'1','effect':'NoSchedule'}]}");

        SCRIPT({ 200, partial }, { 409, CONFLICT }, { 200, whole });
        kube_node_ensure(client, &spec, false, DONE);
        assert_int_equal(result.error, 0);
        assert_int_equal(n_sent, 3);
        assert_contains(sent[1], "{'labels':{'e':'','muster/instance':'i-1','muster/role':'worker'}," RECORD(
                                         "e=", "t=1:NoSchedule") ",'resourceVersion':'7'}");
        assert_contains(sent[1], "[{'key':'x','effect':'NoExecute'},{'key':'t','value':'1','effect':'NoSchedule'}],'"
                                 "providerID':'aws:///z/i-1'");

        SCRIPT({ 404, NOT_FOUND });
        kube_node_ensure(client, &spec, false, DONE);
        assert_int_equal(result.error, -ENOENT);

        SCRIPT({ 200, NODE("", ",'spec':{'providerID':'aws:///z/i-2'}") });
        kube_node_ensure(client, &spec, false, DONE);
        assert_int_equal(result.error, -EEXIST);
        assert_contains(message, "i-2");

        SCRIPT({ 404, NOT_FOUND }, { 409, STATUS("'reason':'AlreadyExists'") }, { 200, NODE("", READY) });
        kube_node_ensure(client, &spec, true, DONE);
        assert_contains(sent[1], "POST ");
        assert_int_equal(result.error, -EEXIST);
}

static void test_created_node_has_its_address(void **state) {
        NodeSpec spec = { .name = "a", .instance = "i-1", .role = ROLE_WORKER, .address = "10.0.0.1" };
        const char *status = "'status':{'addresses':[{'type':'InternalIP','address':'10.0.0.1'}]}";

        SCRIPT({ 404, NOT_FOUND }, { 201, NODE("", "") });
        kube_node_ensure(client, &spec, true, DONE);
        assert_contains(sent[1], status);
        assert_null(strstr(sent[1], "muster/address"));

        spec.role = ROLE_CONTROL_PLANE;
        SCRIPT({ 404, NOT_FOUND }, { 201, NODE("", "") });
        kube_node_ensure(client, &spec, true, DONE);
        assert_contains(sent[1], status);
        assert_contains(sent[1], "'muster/address':'10.0.0.1'");

        SCRIPT({ 200, NODE("", "") }, { 200, NODE("", "") }); /* the status is kubelet's from here on */
        kube_node_ensure(client, &spec, true, DONE);
        assert_null(strstr(sent[1], "status"));
}

static void assert_patch(cJSON *(*make)(const cJSON *node), const char *node, const char *expected) {
        _cleanup_json_ cJSON *json = parse(node), *patch = make(json), *wanted = parse(expected);

        assert_true(cJSON_Compare(patch, wanted, true));
}

static void test_only_our_cordon_is_undone(void **state) {
#define EXCLUDE "'node.kubernetes.io/exclude-from-external-load-balancers'"
#define NOTE "'annotations':{'muster/cordon':'exclude-from-load-balancers'}"
        const char *theirs = NODE("", ",'spec':{'unschedulable':true}");
        const char *both = NODE(",'labels':{" EXCLUDE ":'true'}," NOTE, ",'spec':{'unschedulable':true}");

        assert_patch(kube_node_patch_cordon, theirs, "{'metadata':{'labels':{" EXCLUDE ":'true'}," NOTE "}}");
        assert_patch(kube_node_patch_cordon, both, "{}");
        assert_patch(kube_node_patch_uncordon, theirs, "{}");
        assert_patch(kube_node_patch_uncordon, both,
                     "{'metadata':{'labels':{" EXCLUDE ":null},'annotations':{'muster/cordon':null}}}");
}

static void test_the_node_says_whether_an_operator_asked_for_the_cordon(void **state) {
#define CORDONED(note)                                                                                                 \
        NODE(",'labels':{" EXCLUDE ":'true'},'annotations':{'muster/cordon':'" note "'}",                              \
             ",'spec':{'unschedulable':true}")
        const char *asked = CORDONED("unschedulable"), *automatic = CORDONED("unschedulable,automatic");

        assert_patch(kube_node_patch_automatic_cordon, asked,
                     "{'metadata':{'annotations':{'muster/cordon':'unschedulable,automatic'}}}");
        assert_patch(kube_node_patch_cordon, automatic,
                     "{'metadata':{'annotations':{'muster/cordon':'unschedulable'}}}");
        assert_patch(kube_node_patch_automatic_cordon, automatic, "{}");
        assert_patch(kube_node_patch_automatic_cordon,
                     NODE(",'labels':{" EXCLUDE ":'true'}", ",'spec':{'unschedulable':true}"), "{}");

        _cleanup_json_ cJSON *first = parse(asked), *second = parse(automatic);
        KubeNode node;
        assert_true(kube_node_decode(first, &node) == 0 && node.has_our_cordon && !node.cordon_is_automatic);
        assert_true(kube_node_decode(second, &node) == 0 && node.cordon_is_automatic);
}

static void test_list_pages(void **state) {
        SCRIPT({ 200, PODS("'continue':'a&b'", "[" POD "]") }, { 410, STATUS("'reason':'Expired'") }, { -EFBIG, "" },
               { 200, PODS("'continue':'c'", "[" POD "," POD "]") }, { 200, PODS("", "[" POD "]") });
        kube_pods_list(client, "a", NULL, false, DONE);
        assert_int_equal(result.error, 0);
        assert_int_equal(result.n_pods, 3);
        assert_contains(sent[1], "fieldSelector=spec.nodeName%3Da&limit=500&continue=a%26b ");
        assert_contains(sent[3], "limit=125&continue= ");
}

static void test_cached_list_that_is_too_large_is_paged(void **state) {
        SCRIPT({ -EFBIG, "" }, { 200, PODS("'continue':'c'", "[" POD "]") }, { 200, PODS("", "[" POD "]") });
        kube_pods_list(client, "a", NULL, true, DONE);
        assert_int_equal(result.n_pods, 2);
        assert_contains(sent[0], "Da&resourceVersion=0&");
        assert_contains(sent[1], "Da&limit=125&continue= ");
        assert_contains(sent[2], "Da&limit=125&continue=c ");

        /* No poll repeats the download that was thrown away, until half of the pods have gone. */
        STRV_FOREACH(page, STRV_MAKE(PODS("", "[" POD "," POD "]"), PODS("", "[" POD "]"))) {
                SCRIPT({ 200, *page });
                kube_pods_list(client, "a", NULL, true, DONE);
                assert_contains(sent[0], "Da&limit=125&continue= ");
        }
        SCRIPT({ 200, PODS("", "[]") });
        kube_pods_list(client, "a", NULL, true, DONE);
        assert_contains(sent[0], "Da&resourceVersion=0&limit=500&");
}

static void test_garbled_list_is_not_empty(void **state) {
        const char *bodies[] = { "{}", PODS("", "null"), PODS("", "[{}]"), PODS("'continue':1", "[]"),
                                 "{'kind':'NodeList','items':[]}" };

        FOREACH(body, bodies, ELEMENTSOF(bodies)) {
                SCRIPT({ 200, *body });
                kube_pods_list(client, "a", NULL, false, DONE);
                assert_int_equal(result.error, -EBADMSG);
        }
}

static void test_pod_decode(void **state) {
        _cleanup_json_ cJSON *bare = parse(POD);
        _cleanup_json_ cJSON *full = parse(
                "{'metadata':{'namespace':'n','name':'p','uid':'u','deletionTimestamp':'t','deletionGracePeriodSeconds'"
                ":5,"
                "'annotations':{'kubernetes.io/"
                "config.mirror':''},'ownerReferences':[{'kind':'Job'},{'kind':'DaemonSet','controller':true}]},"
                "'spec':{'priority':2000001000,'tolerations':[{'operator':'Exists'}]},'status':{'phase':'Failed'}}");
        Pod p;

        assert_int_equal(kube_pod_decode(bare, 0, NULL, &p), 0);
        assert_true(p.unmanaged && p.grace == 30 * USEC_PER_SEC);
        assert_false(p.daemon_set || p.mirror || p.critical || p.finished || p.tolerates_cordon || p.terminating);
        assert_int_equal(kube_pod_decode(full, 0, NULL, &p), 0);
        assert_true(!p.unmanaged && p.grace == 5 * USEC_PER_SEC);
        assert_true(p.daemon_set && p.mirror && p.critical && p.finished && p.tolerates_cordon && p.terminating);
}

/* At noon, by the server's clock. */
static Pod pod_with(const char *metadata, const char *spec) {
        _cleanup_free_ char *text = xasprintf("{'metadata':{'namespace':'n','name':'p','uid':'u',%s},'spec':{%s},"
                                              "'status':{'startTime':'1970-01-01T11:00:00Z'}}",
                                              metadata, spec);
        _cleanup_json_ cJSON *json = parse(text);
        char agent[] = "jenkins=agent", runner[] = "runner-pod";
        Pod pod;

        assert_int_equal(kube_pod_decode(json, 12 * USEC_PER_HOUR, (char *[]){ agent, runner, NULL }, &pod), 0);
        return pod;
}

static void test_pod_marks(void **state) {
        const char *owned = "'ownerReferences':[{'kind':'Job','controller':true}]";

        assert_true(pod_with("'labels':{'jenkins':'agent'}", "").wait_for);
        assert_true(pod_with("'labels':{'runner-pod':'x'}", "").wait_for);
        assert_false(pod_with("'labels':{'jenkins':'agents','runner':''}", "").wait_for);
        assert_true(pod_with("'labels':{'cluster.x-k8s.io/drain':'Skip'}", "").skipped);
        assert_false(pod_with("'annotations':{'cluster.x-k8s.io/drain':'skip'}", "").skipped);
        assert_true(pod_with("'annotations':{'cluster-autoscaler.kubernetes.io/daemonset-pod':'true'}", "").node_agent);
        assert_int_equal(pod_with("'labels':{'cluster.x-k8s.io/drain':'wait-completed'}", "").plea,
                         PLEA_WAIT_COMPLETED);
        assert_int_equal(pod_with("'annotations':{'cluster-autoscaler.kubernetes.io/safe-to-evict':'false'}", "").plea,
                         PLEA_NOT_SAFE_TO_EVICT);
        assert_int_equal(pod_with("'annotations':{'cluster-autoscaler.kubernetes.io/safe-to-evict':'true'}", "").plea,
                         PLEA_NONE);

        assert_true(pod_with("'labels':{}", "'restartPolicy':'Always'").can_finish);
        assert_true(pod_with(owned, "'restartPolicy':'OnFailure'").can_finish);
        assert_false(pod_with(owned, "'restartPolicy':'Always'").can_finish);
        assert_int_equal(pod_with("'deletionTimestamp':'1970-01-01T11:59:00Z'", "").grace_spent, 90 * USEC_PER_SEC);
}

static void test_karpenters_span(void **state) {
        static const struct {
                const char *value;
                Plea plea;
                int minutes_left;
        } cases[] = {
                { "true", PLEA_DO_NOT_DISRUPT, 0 },
                { "1h30m", PLEA_DO_NOT_DISRUPT_YET, 30 },
                { "1.25h", PLEA_DO_NOT_DISRUPT_YET, 15 },
                { "60000ms", PLEA_DO_NOT_DISRUPT_YET, -59 },
                { "99999999999999999999h", PLEA_DO_NOT_DISRUPT_YET, 365 * 24 * 60 - 60 },
                { "false", PLEA_NONE, 0 },
                { "", PLEA_NONE, 0 },
                { "0s", PLEA_NONE, 0 },
                { "-5m", PLEA_NONE, 0 },
                { "30", PLEA_NONE, 0 },
                { "1d", PLEA_NONE, 0 },
                { "1e9s", PLEA_NONE, 0 },
                { "5min", PLEA_NONE, 0 },
        };

        FOREACH(each, cases, ELEMENTSOF(cases)) {
                _cleanup_free_ char *text =
                        xasprintf("'annotations':{'karpenter.sh/do-not-disrupt':'%s'}", each->value);
                Pod pod = pod_with(text, "");

                assert_int_equal(pod.plea, each->plea);
                assert_int_equal(pod.plea_left, each->minutes_left * USEC_PER_MINUTE);
        }
}

static Volume volume;

static void keep_volume(const Result *r) {
        assert_int_equal(r->n_volumes, 1);
        volume = r->volumes[0];
}

static void test_a_volume_has_a_pod_only_on_proof(void **state) {
        const Step node = { 200, "{'kind':'Node','status':{'volumesAttached':[{'name':"
                                 "'kubernetes.io/csi/ebs.csi.aws.com^vol-1'}]}}" };
        const Step pods = { 200, PODS("", "[{'metadata':{'namespace':'n','name':'p'},"
                                          "'spec':{'volumes':[{'name':'v','ephemeral':{}}]}}]") };
        const Step claim = { 200, "{'kind':'PersistentVolumeClaim','spec':{'volumeName':'pv'}}" };

        inspect = keep_volume;
        SCRIPT(node, pods, claim,
               { 200, "{'kind':'PersistentVolume','spec':{'awsElasticBlockStore':{'volumeID':'aws://a/vol-1'}}}" });
        kube_volumes_list(client, "a", DONE);
        assert_contains(sent[2], "/namespaces/n/persistentvolumeclaims/p-v");
        assert_string_equal(volume.pod, "n/p");

        SCRIPT(node, pods, claim,
               { 200,
                 "{'kind':'PersistentVolume','spec':{'csi':{'driver':'efs.csi.aws.com','volumeHandle':'fs-1'}}}" });
        kube_volumes_list(client, "a", DONE);
        assert_string_equal(volume.pod, "");

        SCRIPT(node, pods, { 403, STATUS("'reason':'Forbidden'") });
        kube_volumes_list(client, "a", DONE);
        assert_true(result.error == 0 && isempty(volume.pod));

        SCRIPT(node, pods, claim, { -ETIMEDOUT, "" });
        kube_volumes_list(client, "a", DONE);
        assert_int_equal(result.error, -ETIMEDOUT);
}

static Eviction last;

static void keep_last(const Result *r) {
        last = r->evictions[r->n_evictions - 1];
}

static const Eviction eviction = { .pod = { .namespace = "n", .name = "p", .uid = "u", .grace = USEC_PER_MINUTE } };

static void test_eviction_outcomes(void **state) {
        const struct {
                Step step;
                EvictionOutcome outcome;
        } cases[] = {
                { { 201, "{'kind':'Status','status':'Success'}" }, EVICTION_ACCEPTED },
                { { 200, "<html>" }, EVICTION_FAILED },
                { { -ETIMEDOUT, "" }, EVICTION_TIMED_OUT },
                { { -ECONNREFUSED, "" }, EVICTION_UNTRIED },
                { { 503, "" }, EVICTION_UNTRIED },
                { { 404, NOT_FOUND }, EVICTION_GONE },
                { { 404, "" }, EVICTION_FAILED },
                { { 409, CONFLICT }, EVICTION_GONE },
                { { 409, STATUS("'reason':'Conflict','details':{'kind':'poddisruptionbudgets'}") }, EVICTION_FAILED },
                { { 403, STATUS("'message':'node a can only evict pods with spec.nodeName set to itself'") },
                  EVICTION_GONE },
                { { 403, STATUS("'reason':'Forbidden'") }, EVICTION_FAILED },
                { { 403, STATUS("'details':{'causes':[{'reason':'NamespaceTerminating'}]}") },
                  EVICTION_NAMESPACE_TERMINATING },
                { { 500, STATUS("'message':'This pod has more than one PodDisruptionBudget'") }, EVICTION_BLOCKED },
                { { 500, STATUS("'message':'storage'") }, EVICTION_FAILED },
                { { 429, STATUS("'reason':'TooManyRequests'") }, EVICTION_FAILED },
                { { 429, STATUS("'details':{'retryAfterSeconds':10,'causes':[{'reason':'DisruptionBudget','message':'"
                                "shop'}]}") },
                  EVICTION_BLOCKED },
        };

        inspect = keep_last;
        FOREACH(c, cases, ELEMENTSOF(cases)) {
                SCRIPT(c->step);
                kube_pods_evict(client, &eviction, 1, false, DONE);
                assert_int_equal(last.outcome, c->outcome);
        }
        assert_int_equal(last.retry_after, 10 * USEC_PER_SEC);
        assert_string_equal(last.reason, "shop");
        assert_contains(sent[0], "'deleteOptions':{'gracePeriodSeconds':1,'preconditions':{'uid':'u'}}");
}

static void test_only_a_cancellation_ends_the_batch(void **state) {
        const Eviction three[] = { eviction, eviction, eviction };

        inspect = keep_last;
        SCRIPT({ -ETIMEDOUT, "" }, { 503, "" }, { 201, "{'kind':'Status','status':'Success'}" });
        kube_pods_evict(client, three, ELEMENTSOF(three), true, DONE);
        assert_int_equal(result.error, 0);
        assert_int_equal(last.outcome, EVICTION_ACCEPTED);

        SCRIPT({ -ECANCELED, "" });
        kube_pods_evict(client, three, ELEMENTSOF(three), true, DONE);
        assert_int_equal(result.error, -ECANCELED);
        assert_int_equal(n_sent, 1);
}

static void config_try(const char *server, const char *user) {
        _cleanup_free_ char *text =
                xasprintf("current-context: x\ncontexts: [{name: y}, {name: x, context: {cluster: c, user: u}}]\n"
                          "clusters: [{name: c, cluster: {server: '%s', certificate-authority-data: Y2E=}}]\nusers: "
                          "[{name: u, user: {%s}}]\n",
                          server, user);
        _cleanup_json_ cJSON *config = yaml_parse(text, strlen(text));

        assert_non_null(config);
        kube_config_decode(config, "/nonexistent/config", DONE);
}

static void assert_credentials(const Result *r) {
        const KubeCredentials *c = r->data;

        assert_string_equal(c->server, "https://127.0.0.1:16443");
        assert_string_equal(c->ca_pem, "ca");
        assert_string_equal(c->token ? c->token : c->client_key_pem, "secret");
}

static void test_config(void **state) {
        const char *bad_users[] = { "", "token: \"secret\\nX: y\"", "client-key-data: c2VjcmV0",
                                    "client-key-data: secret!", "tokenFile: absent" };

        inspect = assert_credentials;
        config_try("https://127.0.0.1:16443/", "token: secret");
        assert_int_equal(result.error, 0);
        config_try("https://127.0.0.1:16443", "client-certificate-data: Y2E=, client-key-data: c2VjcmV0");
        assert_int_equal(result.error, 0);
        config_try("http://127.0.0.1:16443", "token: secret");
        assert_int_equal(result.error, -EBADMSG);

        FOREACH(user, bad_users, ELEMENTSOF(bad_users)) {
                config_try("https://127.0.0.1:16443", *user);
                assert_true(result.error < 0);
                assert_null(strstr(message, "secret"));
        }
        assert_contains(message, "/nonexistent/absent");
}

static void test_loopback(void **state) {
        assert_true(kube_server_is_loopback("https://127.3.2.1:16443"));
        assert_true(kube_server_is_loopback("https://[::1]:16443"));
        assert_true(kube_server_is_loopback("https://localhost"));
        assert_false(kube_server_is_loopback("https://127.0.0.1.example.com"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(test_only_the_server_says_absent, setup, teardown),
                cmocka_unit_test_setup_teardown(test_too_many_requests_is_busy_and_says_how_long, setup, teardown),
                cmocka_unit_test_setup_teardown(test_conflict_is_read_again, setup, teardown),
                cmocka_unit_test_setup_teardown(test_bad_names_send_nothing, setup, teardown),
                cmocka_unit_test_setup_teardown(test_node_decode, setup, teardown),
                cmocka_unit_test_setup_teardown(test_only_known_conditions_are_bad, setup, teardown),
                cmocka_unit_test_setup_teardown(test_silence_and_vetoes, setup, teardown),
                cmocka_unit_test_setup_teardown(test_only_what_is_still_ours_is_removed, setup, teardown),
                cmocka_unit_test_setup_teardown(test_a_refused_change_stays_due, setup, teardown),
                cmocka_unit_test_setup_teardown(test_ensure, setup, teardown),
                cmocka_unit_test_setup_teardown(test_created_node_has_its_address, setup, teardown),
                cmocka_unit_test_setup_teardown(test_only_our_cordon_is_undone, setup, teardown),
                cmocka_unit_test_setup_teardown(test_the_node_says_whether_an_operator_asked_for_the_cordon, setup,
                                                teardown),
                cmocka_unit_test_setup_teardown(test_list_pages, setup, teardown),
                cmocka_unit_test_setup_teardown(test_cached_list_that_is_too_large_is_paged, setup, teardown),
                cmocka_unit_test_setup_teardown(test_garbled_list_is_not_empty, setup, teardown),
                cmocka_unit_test_setup_teardown(test_pod_decode, setup, teardown),
                cmocka_unit_test_setup_teardown(test_pod_marks, setup, teardown),
                cmocka_unit_test_setup_teardown(test_karpenters_span, setup, teardown),
                cmocka_unit_test_setup_teardown(test_a_volume_has_a_pod_only_on_proof, setup, teardown),
                cmocka_unit_test_setup_teardown(test_eviction_outcomes, setup, teardown),
                cmocka_unit_test_setup_teardown(test_only_a_cancellation_ends_the_batch, setup, teardown),
                cmocka_unit_test_setup_teardown(test_config, setup, teardown),
                cmocka_unit_test_setup_teardown(test_loopback, setup, teardown),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
