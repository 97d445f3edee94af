#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "../../scratch.h"
#include "base/strv.h"
#include "cluster/microk8s/microk8s.h"

#define TEMPLATE MICROK8S_DATA "/certs/csr.conf.template"
#define TOKENS MICROK8S_DATA "/credentials/cluster-tokens.txt"
#define PROVIDER MICROK8S_DATA "/args/traefik/provider.yaml"
#define TOKEN "0123456789abcdef0123456789abcdef"

static char error[REASON_SIZE];

static void put(const char *name, const char *text) {
        scratch_write(name, text, 0600);
}

static void assert_file(const char *name, const char *expected) {
        _cleanup_free_ char *path = root_path("%s", name), *text = NULL;

        assert_int_equal(file_read(path, 4096, &text, NULL), 0);
        assert_string_equal(text, expected);
}

static int local_state(void) {
        Installation installation;

        int r = microk8s_installation_read(&installation, error);
        return r < 0 ? r : (int) installation.state;
}

static void test_installation(void **state) {
        Installation installation;

        assert_int_equal(local_state(), -ENOENT);
        assert_non_null(strstr(error, "not installed"));
        put(MICROK8S_SNAP "/meta/snap.yaml", "name: microk8s\nversion: v1.34.3\n");
        assert_int_equal(local_state(), LOCAL_FRESH);

        put(MICROK8S_BACKEND "/cluster.yaml", "- ID: 1\n  Address: 10.0.0.1:19001\n  Role: 0\n");
        put(MICROK8S_BACKEND "/info.yaml", "Address: 127.0.0.1:19001\n");
        assert_int_equal(local_state(), LOCAL_FRESH);
        put(MICROK8S_BACKEND "/info.yaml", "Address: 10.0.0.2:19001\n");
        assert_int_equal(local_state(), LOCAL_JOINING);
        put(MICROK8S_BACKEND "/info.yaml", "Address: 10.0.0.1:19001\n");
        assert_int_equal(local_state(), LOCAL_CLUSTERED);
        assert_int_equal(microk8s_installation_read(&installation, error), 0);
        assert_true(installation.on_file.n == 1 && installation.on_file.items[0].role == MEMBER_VOTER);
        assert_string_equal(installation.on_file.items[0].address, "10.0.0.1");
        put(MICROK8S_BACKEND "/info.yaml", "garbage");
        assert_int_equal(local_state(), -EBADMSG);
        put(MICROK8S_BACKEND "/join", "");
        assert_int_equal(local_state(), LOCAL_JOINING);

        put(MICROK8S_LOCKS "/clustered.lock", "");
        put(MICROK8S_LOCKS "/stopped.lock", "");
        assert_int_equal(microk8s_installation_read(&installation, error), 0);
        assert_true(installation.state == LOCAL_WORKER && installation.stopped);
        assert_string_equal(installation.version, "v1.34.3");
}

static void drop(const char *name) {
        assert_int_equal(remove(SCRATCH(name)), 0);
}

/* `unfinished` is a part of the expected text, or NULL for none. */
static void assert_installation(LocalState state, const char *unfinished) {
        Installation found;

        assert_int_equal(microk8s_installation_read(&found, error), 0);
        assert_int_equal(found.state, state);
        if (unfinished)
                assert_non_null(strstr(found.unfinished, unfinished));
        else
                assert_string_equal(found.unfinished, "");
}

static void test_first_start_is_told_from_a_join(void **state) {
        put(MICROK8S_SNAP "/meta/snap.yaml", "version: v1.34.3\n");
        put(MICROK8S_BACKEND "/init.yaml", "Address: 127.0.0.1:19001\n");
        assert_installation(LOCAL_FRESH, "dqlite");
        drop(MICROK8S_BACKEND "/init.yaml");
        assert_installation(LOCAL_FRESH, "dqlite");
        put(MICROK8S_BACKEND "/info.yaml", "Address: 127.0.0.1:19001\n");
        assert_installation(LOCAL_FRESH, "dqlite");
        put(MICROK8S_BACKEND "/cluster.yaml", "- Address: 127.0.0.1:19001\n");
        assert_installation(LOCAL_FRESH, NULL);
        drop(MICROK8S_BACKEND "/info.yaml");
        assert_installation(LOCAL_JOINING, NULL);

        assert_int_equal(rename(SCRATCH(MICROK8S_BACKEND), SCRATCH(MICROK8S_BACKEND ".backup")), 0);
        assert_installation(LOCAL_JOINING, NULL);
        put(MICROK8S_BACKEND "/init.yaml", "Address: 10.0.0.2:19001\nCluster: [10.0.0.1:19001]\n");
        assert_installation(LOCAL_JOINING, NULL);
        drop(MICROK8S_BACKEND "/init.yaml");
        put(MICROK8S_BACKEND "/info.yaml", "Address: 10.0.0.2:19001\n");
        assert_installation(LOCAL_JOINING, NULL);
}

static void test_nothing_is_awaited_that_will_not_come(void **state) {
        const char *hook = MICROK8S_COMMON "/hooks/reconcile.d/90-calico-apply";
        const char *launch = MICROK8S_COMMON "/etc/launcher/install.yaml";

        put(MICROK8S_SNAP "/meta/snap.yaml", "version: v1.24.0\n");
        put(MICROK8S_BACKEND "/info.yaml", "Address: 127.0.0.1:19001\n");
        put(MICROK8S_BACKEND "/cluster.yaml", "- Address: 127.0.0.1:19001\n");
        put(MICROK8S_LOCKS "/ha-cluster", "");
        assert_installation(LOCAL_FRESH, NULL);
        put(MICROK8S_DATA "/args/cni-network/cni.yaml", "");
        assert_installation(LOCAL_FRESH, "Calico");
        put(MICROK8S_SNAP "/meta/snap.yaml", "version: v1.34.3\n");
        assert_installation(LOCAL_FRESH, NULL);
        put(hook, "");
        assert_installation(LOCAL_FRESH, "Calico");
        put(MICROK8S_LOCKS "/cni-loaded", "");
        assert_installation(LOCAL_FRESH, NULL);

        put(launch, "");
        assert_installation(LOCAL_FRESH, "launch configuration");
        struct timespec earlier = { .tv_sec = time(NULL) - 600 };
        assert_int_equal(utimensat(AT_FDCWD, SCRATCH(launch), (struct timespec[]){ earlier, earlier }, 0), 0);
        assert_installation(LOCAL_FRESH, NULL);

        put(MICROK8S_BACKEND "/init.yaml", "Address: 127.0.0.1:19001\n");
        put(MICROK8S_LOCKS "/low-memory-guard.lock", "");
        assert_installation(LOCAL_FRESH, NULL);
}

static void test_ranges(void **state) {
        char pods[] = "10.1.0.0/16", services[] = "172.21.0.0/20", address[ADDRESS_SIZE];
        const struct {
                Config config;
                const char *vpc;
                int r;
                const char *says;
        } cases[] = {
                { .vpc = "10.0.0.0/16\n10.2.0.0/16\n" },
                { { .pod_range = pods }, .vpc = "10.0.0.0/16" },
                { { .pod_range = NULL }, "10.0.0.0/16\n10.1.255.0/24", -EADDRINUSE, "Pod range 10.1.0.0/16 overlaps" },
                { { .pod_range = NULL }, "10.152.0.0/16", -EADDRINUSE, "Set microk8s.service_range" },
                { { .service_range = services }, "10.0.0.0/16", -EADDRINUSE, "installed with 10.152.183.0/24" },
                { { .pod_range = NULL }, "", -EBADMSG, "IMDS" },
                { { .pod_range = NULL }, "10.0.0.0/16\n<html>", -EBADMSG, "IMDS" },
        };

        put(MICROK8S_DATA "/args/kube-proxy", "--cluster-cidr=10.0.0.0/8\n--cluster-cidr 'fd01::/64,10.1.0.0/16'\n");
        put(MICROK8S_DATA "/args/kube-apiserver", "--service-cluster-ip-range=10.152.183.0/24\n");
        FOREACH(c, cases, ELEMENTSOF(cases)) {
                assert_int_equal(microk8s_ranges_check(&c->config, c->vpc, error), c->r);
                assert_true(!c->says || strstr(error, c->says));
        }

        assert_int_equal(microk8s_ranges_check_installed(&(Config){ .pod_range = pods }, error), 0);
        assert_int_equal(
                microk8s_ranges_check_installed(&(Config){ .pod_range = pods, .service_range = services }, error),
                -EADDRINUSE);

        assert_int_equal(microk8s_service_address(address, error), 0);
        put(MICROK8S_DATA "/args/kube-apiserver", "--service-cluster-ip-range=172.21.0.0/20,fd98::/108\n");
        assert_int_equal(microk8s_service_address(address, error), 1);
        assert_string_equal(address, "172.21.0.1");
}

#define OWN                                                                                                            \
        "---\n# Written by `muster install-microk8s`, which replaces all from here on.\nversion: "                     \
        "0.2.0\nextraCNIEnv:\n"

static void test_launch_configuration(void **state) {
        char pods[] = "172.20.0.0/16", services[] = "172.21.0.0/20";
        const char *theirs = MICROK8S_COMMON "/.microk8s.yaml";

        assert_int_equal(directory_make(SCRATCH("/etc"), 0755), 0);
        assert_int_equal(microk8s_ranges_arrange(&(Config){ 0 }, error), 0);
        assert_false(root_has("/etc/microk8s.yaml"));
        assert_int_equal(microk8s_ranges_arrange(&(Config){ .pod_range = pods }, error), 0);
        assert_file("/etc/microk8s.yaml",
                    "version: 0.2.0\naddons:\n  - name: dns\n" OWN "  IPv4_CLUSTER_CIDR: 172.20.0.0/16\n");
        drop("/etc/microk8s.yaml");

        put(theirs, "version: 0.1.0 # theirs");
        assert_int_equal(microk8s_ranges_arrange(&(Config){ .pod_range = pods }, error), 0);
        assert_int_equal(microk8s_ranges_arrange(&(Config){ .service_range = services }, error), 0);
        assert_file(theirs, "version: 0.1.0 # theirs\n" OWN "  IPv4_SERVICE_CIDR: 172.21.0.0/20\n");
        assert_int_equal(microk8s_ranges_arrange(&(Config){ 0 }, error), 0);
        assert_file(theirs, "version: 0.1.0 # theirs\n");
        assert_false(root_has("/etc/microk8s.yaml"));
}

static void test_addon_words(void **state) {
        const struct {
                const char *item, *words;
        } cases[] = {
                { "community/istio", "community/istio" },
                { "dns:10.0.0.2,10.0.1.2", "dns:10.0.0.2,10.0.1.2" },
                { "dns:10.0.0.2:10.152.183.11", "dns:10.0.0.2:10.152.183.11" },
                { "dns:fd00:1::2,fd00:2::2", "dns|fd00:1::2,fd00:2::2" },
                { "metallb:fd00::1-fd00::9", "metallb|fd00::1-fd00::9" },
                { "metallb:fd00::/120", "metallb|fd00::/120" },
                { "metallb:10.0.8.0/28,fd00:1::/120", "metallb|10.0.8.0/28,fd00:1::/120" },
                { "dns:8.8.8.8,fd00::2", "dns|8.8.8.8,fd00::2" },
                { "dns:[fd00::2]:53", "dns|[fd00::2]:53" },
                { "other:ip=fd00::2", "other|ip=fd00::2" },
                { "registry:size=40Gi,", "registry:size=40Gi," },
                { "nvidia --flag a:b", "nvidia|--flag|a:b" },
        };

        FOREACH(c, cases, ELEMENTSOF(cases)) {
                _cleanup_strv_ char **words = microk8s_addon_words(c->item);
                _cleanup_free_ char *joined = strv_join(words, "|");

                assert_string_equal(joined, c->words);
        }
}

static void test_no_proxy(void **state) {
        const struct {
                const char *lower, *upper, *expected;
        } cases[] = {
                { "", "", "10.0.0.1" },
                { "", ".b", ".b,10.0.0.1" },
                { ".a", ".b", ".a,10.0.0.1" },
                { "*", "", "*" },
        };

        FOREACH(c, cases, ELEMENTSOF(cases)) {
                assert_true(setenv("no_proxy", c->lower, true) == 0 && setenv("NO_PROXY", c->upper, true) == 0);
                _cleanup_free_ char *value = microk8s_join_no_proxy("10.0.0.1");

                assert_string_equal(value, c->expected);
        }
}

static void on_node_name(void *userdata, const Result *r) {
        text_format(userdata, NAME_SIZE, "%s", r->error < 0 ? strerror(-r->error) : r->text);
}

static void test_node_name(void **state) {
        char name[NAME_SIZE];

        put("/proc/sys/kernel/hostname", "Web-1.Example\n");
        cluster_microk8s.node_name(NULL, (Done){ on_node_name, name });
        assert_string_equal(name, "web-1.example");
        put("/proc/sys/kernel/hostname", "(none)\n");
        cluster_microk8s.node_name(NULL, (Done){ on_node_name, name });
        assert_string_equal(name, strerror(EINVAL));
}

static void test_template(void **state) {
        _cleanup_strv_ char **first = strv_split("old.example"), **second = strv_split("k8s.example, 10.0.0.9");

        assert_int_equal(microk8s_template_write(first, error), -EBADMSG);
        put(TEMPLATE, "subjectAltName = @alt_names\n[ alt_names ]\nDNS.1 = kubernetes\n#MOREIPS");
        assert_int_equal(microk8s_template_write(first, error), 0);
        assert_int_equal(microk8s_template_write(second, error), 0);
        assert_file(TEMPLATE, "subjectAltName = @alt_names\n[ alt_names ]\nDNS.muster0 = k8s.example\nIP.muster1 = "
                              "10.0.0.9\nDNS.1 = kubernetes\n#MOREIPS");

        put(MICROK8S_DATA "/certs/server.crt", "k8s.example");
        assert_int_equal(microk8s_certificate_check(second, error), -EBADMSG);
}

static void test_registration(void **state) {
#define KUBELET MICROK8S_DATA "/args/kubelet"
#define THEIRS "--node-labels=\"a=b\"\n--register-with-taints 't=0:NoSchedule,own:NoExecute' # mine"
#define OURS "\n# muster writes the next line from its settings.\n"
        put(KUBELET, THEIRS);
        assert_int_equal(microk8s_registration_write("aws:///a/i-1", "old=1", "old:NoSchedule", error), 0);
        assert_int_equal(
                microk8s_registration_write("aws:///a/i-2", "node-role.kubernetes.io/ci=,c=d", "t=1:NoSchedule", error),
                0);
        assert_file(KUBELET, THEIRS OURS "--provider-id=aws:///a/i-2" OURS "--node-labels=c=d" OURS
                                         "--register-with-taints=t=1:NoSchedule,own:NoExecute\n");

        assert_int_equal(microk8s_registration_write(NULL, NULL, NULL, error), 0);
        assert_file(KUBELET, THEIRS "\n");

        put(KUBELET, "# muster writes the next line from its settings.");
        assert_int_equal(microk8s_registration_write(NULL, NULL, NULL, error), 0);
        assert_file(KUBELET, "");

        put(KUBELET, "--register-with-taints=${TAINTS}\n");
        assert_int_equal(microk8s_registration_write(NULL, NULL, "t=1:NoSchedule", error), -EBADMSG);
        assert_file(KUBELET, "--register-with-taints=${TAINTS}\n");
}

/* Nodes of different releases must agree on a zone's number. */
static void test_failure_domain(void **state) {
        put(MICROK8S_DATA "/args/ha-conf", "# kept\nfailure-domain=1");
        put(MICROK8S_BACKEND "/failure-domain", "1\n");
        assert_int_equal(microk8s_failure_domain_write("euw1-az1", error), 0);
        assert_file(MICROK8S_DATA "/args/ha-conf", "failure-domain=11965035\n# kept\n");
        assert_file(MICROK8S_BACKEND "/failure-domain", "11965035\n");
}

static void test_tokens(void **state) {
        char many[1024] = "forever\nlive|2000\nodd|\n";

        put(TOKENS, "old|5\nunfinished");
        assert_int_equal(microk8s_token_add("new", 1000 * USEC_PER_SEC, USEC_PER_MINUTE, error), 0);
        assert_file(TOKENS, "old|5\nunfinished\nnew|1060\n");

        for (int i = 0; i < 32; i++)
                TEXT_APPEND(many, "old%d|999\n", i);
        put(TOKENS, many);
        assert_int_equal(microk8s_token_add("new", 1000 * USEC_PER_SEC, USEC_PER_MINUTE, error), 0);
        assert_file(TOKENS, "forever\nlive|2000\nodd|\nnew|1060\n");
}

static void put_with_hole(const char *name, const char *before, const char *after) {
        put(name, before);
        _cleanup_close_ int fd = open(SCRATCH(name), O_WRONLY);

        assert_int_equal(pwrite(fd, after, strlen(after), (off_t) strlen(before) + 2), strlen(after));
}

static void test_lines_after_nuls_count(void **state) {
        char expired[1024] = "";

        for (int i = 0; i < 32; i++)
                TEXT_APPEND(expired, "old%d|999\n", i);
        put_with_hole(TOKENS, expired, "\nlive|2000\nunfinished");
        assert_int_equal(microk8s_token_add("new", 1000 * USEC_PER_SEC, USEC_PER_MINUTE, error), 0);
        assert_file(TOKENS, "  \nlive|2000\nunfinished\nnew|1060\n");
}

static void test_proxy(void **state) {
        const Address servers[] = { { "10.0.0.1" }, { "10.0.0.2" }, { "10.0.0.3\nx: y" } };
        const struct {
                const char *arguments;
                int changed;
        } cases[] = {
                { "--refresh-interval 30s\n", 1 },   { "--refresh-interval 0m30s", 1 },
                { "#--refresh-interval 0s\n", 1 },   { "--refresh-interval 0s\n", 0 },
                { "--refresh-interval=\"0\"\n", 0 },
        };

        put(PROVIDER, "");
        assert_int_equal(microk8s_proxy_write(servers, 0, error), 0);
        assert_int_equal(microk8s_proxy_write(servers, 1, error), 1);
        assert_int_equal(microk8s_proxy_write(servers, 2, error), 1);
        assert_int_equal(microk8s_proxy_write(servers, 1, error), 0);
        assert_int_equal(microk8s_proxy_write(servers, 3, error), -EINVAL);

        FOREACH(c, cases, ELEMENTSOF(cases)) {
                put(PROVIDER, "tcp: [");
                put(MICROK8S_DATA "/args/apiserver-proxy", c->arguments);
                assert_int_equal(microk8s_proxy_write(servers, 2, error), c->changed);
        }
}

static void test_join_reason(void **state) {
        Outcome outcome = { .status = 6,
                            .output = "Contacting cluster\nInvalid token " TOKEN " (500).\n",
                            .errors = "sudo: a warning\n" };

        microk8s_join_explain(&outcome, error);
        assert_string_equal(error, "`microk8s join` exited 6: Invalid token [hidden] (500).");
        outcome.errors = "Traceback\nValueError: 10.0.0.1:25000/" TOKEN "/" TOKEN TOKEN "\n";
        microk8s_join_explain(&outcome, error);
        assert_string_equal(error, "`microk8s join` exited 6: ValueError: 10.0.0.1:25000/[hidden]/[hidden]");
}

static void keep_error(void *userdata, const Result *result) {
        *(int *) userdata = result->error;
}

static void test_bad_invitation_runs_nothing(void **state) {
        const Invitation invitations[] = {
                { "--help", TOKEN, TOKEN TOKEN },
                { "127.0.0.1", "help", TOKEN TOKEN },
                { "127.0.0.1", TOKEN, "" },
        };

        FOREACH(invitation, invitations, ELEMENTSOF(invitations)) {
                int r = 0;

                microk8s_join(NULL, invitation, (Done){ keep_error, &r });
                assert_int_equal(r, -EINVAL);
        }
}

static void test_evictions_suit_a_snap_that_comes_later(void **state) {
        Cluster cluster = { .config = &(Config){ .settings.type = CLUSTER_MICROK8S } };
        int r = -1;

        cluster_init(&cluster);
        assert_string_equal(kube_eviction_version(cluster.kube), "policy/v1");
        put(MICROK8S_SNAP "/meta/snap.yaml", "name: microk8s\nversion: v1.21.13\n");
        cluster.ops->inspect(&cluster, (Done){ keep_error, &r });
        assert_int_equal(r, 0);
        assert_string_equal(kube_eviction_version(cluster.kube), "policy/v1beta1");
        cluster_done(&cluster);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                scratch_test(test_installation),
                scratch_test(test_first_start_is_told_from_a_join),
                scratch_test(test_nothing_is_awaited_that_will_not_come),
                scratch_test(test_ranges),
                scratch_test(test_launch_configuration),
                scratch_test(test_addon_words),
                scratch_test(test_no_proxy),
                scratch_test(test_node_name),
                scratch_test(test_template),
                scratch_test(test_registration),
                scratch_test(test_failure_domain),
                scratch_test(test_tokens),
                scratch_test(test_lines_after_nuls_count),
                scratch_test(test_proxy),
                scratch_test(test_join_reason),
                scratch_test(test_bad_invitation_runs_nothing),
                scratch_test(test_evictions_suit_a_snap_that_comes_later),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
