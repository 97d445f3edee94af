/* Has the image's own bootstrapper start kubelet, unless something else has started it or is about to. */

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/job.h"
#include "base/log.h"
#include "base/strv.h"
#include "cluster/eks.h"

#define JOB "eks-bootstrap"
#define NODEADM "/usr/bin/nodeadm"
#define SCRIPT "/etc/eks/bootstrap.sh"
#define SYSTEMCTL "/usr/bin/systemctl"
#define NODE_CONFIG_FILE RUNTIME_DIR "/nodeconfig.json"
#define CLUSTER_CA_FILE "/etc/kubernetes/pki/ca.crt"

#define UNIT_KUBELET "kubelet.service"
#define UNIT_KUBELET_SNAP "snap.kubelet-eks.daemon.service"
#define UNIT_USER_DATA "cloud-final.service"
#define UNIT_NODEADM "nodeadm-run.service"

#define QUERY_TIMEOUT (30 * USEC_PER_SEC)

/* `shown` has a paragraph of NAME=value lines for each unit, in no fixed order. */
bool eks_unit_is_busy(const char *shown, const char *unit, bool is_oneshot) {
        _cleanup_free_ char *copy = xasprintf("%s\n", shown);
        bool is_it = false, busy = false;

        for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
                const char *state = startswith(line, "ActiveState="), *job = startswith(line, "Job=");

                if (isempty(line) && is_it)
                        return busy;
                if (isempty(line))
                        busy = false;
                is_it |= streq(startswith(line, "Id="), unit);
                busy |= job && strtol(job, NULL, 10) > 0;
                busy |= streq(state, "activating") || streq(state, "reloading");
                busy |= streq(state, "active") && !is_oneshot; /* a oneshot that is active has finished */
        }
        return false;
}

/* Ubuntu's snap may be up before anything has told it of a cluster. */
static bool kubelet_is_started(const char *shown) {
        return eks_unit_is_busy(shown, UNIT_KUBELET, false) ||
               (eks_unit_is_busy(shown, UNIT_KUBELET_SNAP, false) && root_has(CLUSTER_CA_FILE));
}

static void on_ran(void *userdata, const Outcome *outcome) {
        _cleanup_free_ Done *done = userdata;

        if (outcome_succeeded(outcome))
                done_ok(*done);
        else
                done_fail(*done, outcome_error(outcome), "%s %s", root_has(NODEADM) ? "`nodeadm init`" : SCRIPT,
                          FORMAT_OUTCOME(outcome));
}

static void bootstrapper_run(Cluster *cluster, const char *const *argv, Done done) {
        log_info("Running %s, to join EKS cluster %s as %s.", argv[0], cluster->saved->cluster, cluster->saved->node);
        job_run(cluster->runner, JOB, &(Command){ .argv = argv, .timeout = cluster->config->bootstrap_timeout }, on_ran,
                xmemdup(&done, sizeof done));
}

/* One whole file as the only source is the form that every release of nodeadm takes. */
static void nodeadm_run(Cluster *cluster, Done done) {
        _cleanup_json_ cJSON *json = eks_node_config(cluster);
        _cleanup_free_ char *program = root_path(NODEADM), *path = root_path(NODE_CONFIG_FILE);
        _cleanup_free_ char *text = json_format(json), *source = xasprintf("file://%s", path);

        int r = file_write_atomic(path, text, 0600);
        if (r < 0)
                done_fail(done, r, "Cannot write %s: %s", path, strerror(-r));
        else
                bootstrapper_run(cluster, STRV_MAKE(program, "init", "--config-source", source), done);
}

static void script_run(Cluster *cluster, Done done) {
        _cleanup_free_ char *program = root_path(SCRIPT);
        _cleanup_strv_ char **argv = eks_script_arguments(cluster, program);

        bootstrapper_run(cluster, STRV_CONST(argv), done);
}

static void on_located(void *userdata, const Result *r) {
        _cleanup_free_ ClusterCall *call = userdata;

        if (r->error < 0)
                done_with(call->done, r);
        else if (!call->cluster->eks->bootstrap_wanted)
                done_fail(call->done, -ECONNABORTED, "The bootstrap was cancelled");
        else if (root_has(NODEADM)) /* first, as such an image also has a script that only fails */
                nodeadm_run(call->cluster, call->done);
        else if (root_has(SCRIPT))
                script_run(call->cluster, call->done);
        else
                done_fail(call->done, -ENOENT,
                          "This image has neither " NODEADM " nor " SCRIPT ", and no kubelet is running. Use an "
                          "EKS-optimized Amazon Linux or Ubuntu image, or start " UNIT_KUBELET " from user-data");
}

/* User-data may start kubelet itself, or still be preparing for it. And a network interface that the CNI attaches
 * before cloud-init has ended is taken over by systemd-networkd. */
static void on_units(void *userdata, const Outcome *outcome) {
        _cleanup_free_ ClusterCall *call = userdata;
        Cluster *cluster = call->cluster;
        Done done = call->done;

        /* Where it suspects a chroot, systemctl does nothing and exits 0. */
        if (!outcome_succeeded(outcome) || !strstr(outcome->output, "Id=" UNIT_KUBELET))
                done_fail(done, outcome_error(outcome), "Cannot tell whether kubelet is running: `systemctl show` %s",
                          FORMAT_OUTCOME(outcome));
        else if (kubelet_is_started(outcome->output)) {
                log_info("kubelet is already started, so there is nothing to bootstrap.");
                done_ok(done);
        } else if (eks_unit_is_busy(outcome->output, UNIT_USER_DATA, true))
                done_fail(done, -EINPROGRESS, "cloud-init to finish; user-data must not wait for the join");
        else if (eks_unit_is_busy(outcome->output, UNIT_NODEADM, true))
                done_fail(done, -EINPROGRESS, "the image's " UNIT_NODEADM " to finish");
        else
                eks_locate(cluster, (Done){ on_located, TAKE_PTR(call) });
}

void eks_bootstrap(Cluster *cluster, const Invitation *invitation, Done done) {
        _cleanup_free_ char *systemctl = root_path(SYSTEMCTL);
        Command query = {
                .argv = STRV_MAKE(systemctl, "show", "--property=Id,ActiveState,Job", UNIT_KUBELET, UNIT_KUBELET_SNAP,
                                  UNIT_USER_DATA, UNIT_NODEADM),
                .timeout = QUERY_TIMEOUT,
        };

        cluster->eks->bootstrap_wanted = true;
        if (job_is_running(JOB))
                done_fail(done, -EINPROGRESS, "the bootstrapper that is already running");
        else
                process_run(cluster->runner, &query, on_units, cluster_call_new(cluster, done));
}

void eks_cancel_bootstrap(Cluster *cluster, Done done) {
        cluster->eks->bootstrap_wanted = false;
        job_cancel(cluster->runner, JOB);
        done_ok(done);
}
