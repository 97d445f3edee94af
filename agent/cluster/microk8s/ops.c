/* MicroK8s. Its commands exit 0 after many failures, so each is judged by what it leaves behind. */

#include "cluster/microk8s/microk8s.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/job.h"
#include "base/label.h"
#include "base/log.h"
#include "base/strv.h"
#include "kube/config.h"
#include "kube/node.h"
#include "model/version.h"

#define STOP_JOB "microk8s-stop"
#define UNIT(name) ("snap.microk8s.daemon-" name ".service")
#define DQLITE_UNIT UNIT("k8s-dqlite")

enum {
        FIRST_WITH_DQLITE_SERVICE = 1023,
        FIRST_WITH_OWN_PROXY = 1025, /* before it, a worker has Traefik */
};

/* Even a query is a job: a snap's programs cannot start inside the daemon's sandbox. The callback's userdata is a
 * Done, which it frees. */
static void command_run(Cluster *cluster, const char *job, const char *const *argv, OutcomeCallback callback,
                        Done done) {
        job_run(cluster->runner, job, &(Command){ .argv = argv, .timeout = MICROK8S_TIMEOUT }, callback,
                xmemdup(&done, sizeof done));
}

/* A join replaces the file. A worker's client.config still belongs to the cluster that it was before. */
static void credentials_read(void *userdata, Done done) {
        const Cluster *cluster = userdata;
        _cleanup_free_ char *path = root_path(MICROK8S_DATA "/credentials/%s.config",
                                              cluster->config->settings.role == ROLE_WORKER ? "kubelet" : "client");

        kube_config_read(path, done);
}

/* At each look, since the snap may be installed or refreshed while the daemon runs. */
static int installation_read(Cluster *cluster, Installation *ret, char error[REASON_SIZE]) {
        int r = microk8s_installation_read(ret, error);

        if (r >= 0)
                kube_use_beta_evictions(cluster->kube, startswith(ret->version, "v1.21."));
        return r;
}

static void microk8s_node_name(Cluster *cluster, Done done) {
        _cleanup_free_ char *path = root_path("/proc/sys/kernel/hostname");
        char name[NAME_SIZE] = "";

        int r = file_read_line(path, name, sizeof name);
        if (r < 0) {
                done_fail(done, r, "Cannot read %s: %s", path, strerror(-r));
                return;
        }

        for (char *c = name; *c; c++)
                *c = (char) tolower((unsigned char) *c);
        if (node_name_is_valid(name))
                done_with(done, &(Result){ .text = name });
        else
                done_fail(done, -EINVAL,
                          "The hostname \"%s\" cannot name a Node; use only letters, digits, dashes and dots", name);
}

static const char *microk8s_node_labels(Role role) {
        if (role == ROLE_WORKER)
                return "microk8s.io/cluster=true,node.kubernetes.io/microk8s-worker=microk8s-worker";
        return "microk8s.io/cluster=true,node.kubernetes.io/microk8s-controlplane=microk8s-controlplane";
}

/* Whoever joins through a control-plane node gets a copy of its kubelet's arguments, and would register with its
 * taints. Such a node may set its taints itself. */
static void microk8s_set_up_node(Cluster *cluster, Done done) {
        _cleanup_free_ NodeSpec *spec = new0(NodeSpec);
        const Config *config = cluster->config;
        char error[REASON_SIZE];

        cluster_node_spec(cluster, spec);

        /* By this the leader knows a Node that is registered anew, should the instance end before it is labelled. */
        _cleanup_free_ char *provider_id = xasprintf("aws:///%s/%s", spec->zone, spec->instance);
        if (config->settings.role == ROLE_WORKER &&
            microk8s_registration_write(provider_id, config->labels, config->taints, error) < 0)
                log_warning("%s. If its Node is deleted, kubelet may register it without its taints.", error);
        kube_node_ensure(cluster->kube, spec, false, done);
}

static void microk8s_inspect(Cluster *cluster, Done done) {
        /* Asked first, so that a join that ends meanwhile is not missed both as a job and in the files. */
        bool join_running = job_is_running(MICROK8S_JOIN_JOB);
        Installation installation;
        char error[REASON_SIZE];

        int r = installation_read(cluster, &installation, error);
        if (r < 0) {
                done_fail(done, r, "%s", error);
                return;
        }
        installation.join_running = join_running;
        done_with(done, &(Result){ .installation = &installation });
}

static void microk8s_prepare(Cluster *cluster, Done done) {
        bool worker = cluster->config->settings.role == ROLE_WORKER;
        char error[REASON_SIZE];

        /* A join does not copy the Service range, which each API server has for itself. */
        int r = worker ? 0 : microk8s_ranges_check_installed(cluster->config, error);
        if (r >= 0 && !worker)
                r = microk8s_failure_domain_write(cluster->identity->zone_id, error);
        if (r < 0)
                done_fail(done, r, "%s", error);
        else
                microk8s_certificate_prepare(cluster, done);
}

/* `snap` exits 10 for a refusal that snapd marks as a conflict. But snapd leaves the mark off for services, and that
 * gives 1. Little else does: a service counts as started as soon as it is forked. */
static bool snap_has_refused(const Outcome *outcome) {
        return outcome->error == 0 && (outcome->status == 1 || outcome->status == 10);
}

static void on_dqlite_restarted(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome_succeeded(outcome))
                done_ok(*done);
        else
                done_fail(*done, snap_has_refused(outcome) ? -EBUSY : outcome_error(outcome),
                          "Cannot restart dqlite in its failure domain: `snap restart` %s", FORMAT_OUTCOME(outcome));
}

static void dqlite_restart_in_domain(Cluster *cluster, Done done) {
        _cleanup_free_ char *snap = root_path("/usr/bin/snap");
        char version[WORD_SIZE], error[REASON_SIZE];

        int r = microk8s_version_read(version, error);
        if (r >= 0)
                r = microk8s_failure_domain_write(cluster->identity->zone_id, error);

        if (r < 0)
                done_fail(done, r, "%s", error);
        else if (version_minor(version) < FIRST_WITH_DQLITE_SERVICE)
                done_fail(done, -EOPNOTSUPP,
                          "This node's failure domain takes effect at dqlite's next start: MicroK8s %s cannot restart "
                          "dqlite alone",
                          version);
        else
                command_run(cluster, "microk8s-restart-dqlite",
                            STRV_MAKE(snap, "restart", "microk8s.daemon-k8s-dqlite"), on_dqlite_restarted, done);
}

static void on_domain(void *userdata, const Result *result) {
        _cleanup_free_ ClusterCall *call = userdata;

        if (result->flag || result->error == -ECANCELED)
                done_with(call->done, result);
        else
                dqlite_restart_in_domain(call->cluster, call->done);
}

static void microk8s_set_failure_domain(Cluster *cluster, Done done) {
        dqlite_is_in_domain(cluster, microk8s_failure_domain(cluster->identity->zone_id),
                            (Done){ on_domain, cluster_call_new(cluster, done) });
}

/* The lock is the last thing that `microk8s stop` makes. */
static bool is_stopped(void) {
        return root_has(MICROK8S_LOCKS "/stopped.lock");
}

static void on_dqlite_stopped(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome_succeeded(outcome))
                done_ok(*done);
        else
                done_fail(*done, outcome_error(outcome), "dqlite has not stopped: `systemctl stop` %s",
                          FORMAT_OUTCOME(outcome));
}

/* systemd answers once it is gone: one that has no quorum may ignore SIGTERM, and is killed 30 seconds later. */
static void on_dqlite_state(void *userdata, const Outcome *outcome) {
        _cleanup_free_ ClusterCall *call = userdata;
        _cleanup_free_ char *systemctl = root_path("/usr/bin/systemctl");

        if (streq(outcome->output, "inactive\n") || streq(outcome->output, "failed\n"))
                done_ok(call->done);
        else
                command_run(call->cluster, "microk8s-stop-dqlite", STRV_MAKE(systemctl, "stop", DQLITE_UNIT),
                            on_dqlite_stopped, call->done);
}

/* The lock stays when dqlite is started alone, and a recovery counts on dqlite being gone. */
static void dqlite_stop(Cluster *cluster, Done done) {
        _cleanup_free_ char *systemctl = root_path("/usr/bin/systemctl");
        Command command = { .argv = STRV_MAKE(systemctl, "is-active", DQLITE_UNIT), .timeout = MICROK8S_TIMEOUT };

        job_run(cluster->runner, "microk8s-dqlite-state", &command, on_dqlite_state, cluster_call_new(cluster, done));
}

static void on_stopped(void *userdata, const Outcome *outcome) {
        _cleanup_free_ ClusterCall *call = userdata;

        if (outcome->error != -ECANCELED && is_stopped())
                dqlite_stop(call->cluster, call->done);
        else
                done_fail(call->done, outcome_error(outcome), "MicroK8s has not stopped: `microk8s stop` %s",
                          FORMAT_OUTCOME(outcome));
}

static void microk8s_stop(Cluster *cluster, Done done) {
        _cleanup_free_ char *program = root_path(MICROK8S_PROGRAM);
        Command command = { .argv = STRV_MAKE(program, "stop"), .timeout = MICROK8S_TIMEOUT };

        if (is_stopped())
                dqlite_stop(cluster, done);
        else
                job_run(cluster->runner, STOP_JOB, &command, on_stopped, cluster_call_new(cluster, done));
}

static void on_api_stopped(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome_succeeded(outcome))
                done_ok(*done);
        else
                done_fail(*done, snap_has_refused(outcome) ? -EBUSY : outcome_error(outcome),
                          "The API server has not stopped: `snap stop` %s", FORMAT_OUTCOME(outcome));
}

static void microk8s_stop_api(Cluster *cluster, Done done) {
        _cleanup_free_ char *snap = root_path("/usr/bin/snap");

        command_run(cluster, "microk8s-stop-api", STRV_MAKE(snap, "stop", "--disable", "microk8s.daemon-kubelite"),
                    on_api_stopped, done);
}

/* The lock goes before `microk8s start` begins to wait for the Node, which it may do in vain. */
static void on_started(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome->error != -ECANCELED && !is_stopped())
                done_ok(*done);
        else
                done_fail(*done, outcome_error(outcome), "MicroK8s has not started: `microk8s start` %s",
                          FORMAT_OUTCOME(outcome));
}

static void microk8s_start(Cluster *cluster, Done done) {
        _cleanup_free_ char *program = root_path(MICROK8S_PROGRAM);

        command_run(cluster, "microk8s-start", STRV_MAKE(program, "start"), on_started, done);
}

static void on_killed(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome_succeeded(outcome))
                done_ok(*done);
        else
                done_fail(*done, outcome_error(outcome), "Cannot kill dqlite: `systemctl kill` %s",
                          FORMAT_OUTCOME(outcome));
}

/* A stuck dqlite ignores SIGTERM. snapd gives the unit Restart=on-failure, so systemd starts it again unless somebody
 * has asked for its stop, and there is no second step that could be refused or lost. */
static void microk8s_revive(Cluster *cluster, Done done) {
        _cleanup_free_ char *systemctl = root_path("/usr/bin/systemctl");

        if (is_stopped())
                done_fail(done, -ESRCH, "Cannot restart dqlite: MicroK8s is stopped; run `microk8s start`");
        else
                command_run(cluster, "microk8s-kill-dqlite", STRV_MAKE(systemctl, "kill", "--signal=KILL", DQLITE_UNIT),
                            on_killed, done);
}

/* Kubelite is also the API server, and a worker's kubelet reaches one only through the proxy. It goes round snapd,
 * which could refuse. From 1.22 the stop of containerd's unit spares the containers. */
static void microk8s_restart(Cluster *cluster, Done done) {
        char version[WORD_SIZE], error[REASON_SIZE];

        int r = microk8s_version_read(version, error);
        if (r < 0) {
                done_fail(done, r, "%s", error);
                return;
        }

        int minor = version_minor(version) < 0 ? INT_MAX : version_minor(version);
        const char *proxy = minor < FIRST_WITH_OWN_PROXY ? UNIT("traefik") : UNIT("apiserver-proxy");
        bool worker = cluster->config->settings.role == ROLE_WORKER;

        if (is_stopped())
                done_fail(done, -ESRCH, "Cannot restart kubelet: MicroK8s is stopped; run `microk8s start`");
        else if (minor < FIRST_WITH_DQLITE_SERVICE)
                done_fail(done, -EOPNOTSUPP,
                          "Cannot restart kubelet: in MicroK8s %s that would stop dqlite too; use 1.23 or later",
                          version);
        else
                cluster_restart_units(cluster, STRV_MAKE(UNIT("containerd"), UNIT("kubelite"), worker ? proxy : NULL),
                                      done);
}

static void microk8s_repair_proxy(Cluster *cluster, const Address *servers, size_t n, Done done) {
        char error[REASON_SIZE];

        int r = microk8s_proxy_write(servers, n, error);
        if (r < 0)
                done_fail(done, r, "%s", error);
        else
                done_with(done, &(Result){ .flag = r > 0 });
}

static const DatastoreOps microk8s_datastore = {
        .prepare = microk8s_prepare,
        .check_ranges = microk8s_check_ranges,
        .finish_join = microk8s_finish_join,
        .set_failure_domain = microk8s_set_failure_domain,
        .revive = microk8s_revive,
        .enable_addon = microk8s_enable_addon,
        .probe = microk8s_probe,
        .invite = microk8s_invite,
        .clean_join = microk8s_clean_join,
        .stop = microk8s_stop,
        .start = microk8s_start,
        .stop_api = microk8s_stop_api,
        .members = dqlite_members,
        .remove_member = dqlite_remove,
        .repair_proxy = microk8s_repair_proxy,
};

static void microk8s_init(Cluster *cluster) {
        Installation found;
        char error[REASON_SIZE];

        cluster->datastore = &microk8s_datastore;
        cluster->kube = kube_new(cluster->http, credentials_read, cluster);
        (void) installation_read(cluster, &found, error);
}

const ClusterOps cluster_microk8s = {
        .init = microk8s_init,
        .node_name = microk8s_node_name,
        .node_labels = microk8s_node_labels,
        .set_up_node = microk8s_set_up_node,
        .inspect = microk8s_inspect,
        .join = microk8s_join_in_domain,
        .cancel_join = microk8s_cancel_join,
        .check_certificates = microk8s_check_certificates,
        .restart = microk8s_restart,
        .runtime_socket = MICROK8S_COMMON "/run/containerd.sock",
        .name_cure = "see `microk8s inspect`",
        .node_cure = "see `snap logs microk8s`, then restart kubelet or replace the instance",
};
