/* From each of the core's actions to the one call that carries it out. */

#include <errno.h>
#include <string.h>

#include "aws/autoscaling.h"
#include "aws/cloudformation.h"
#include "aws/ec2.h"
#include "aws/elb.h"
#include "base/file.h"
#include "base/log.h"
#include "base/strv.h"
#include "daemon/bucket.h"
#include "daemon/queue.h"
#include "daemon/shutdown.h"
#include "daemon/table.h"
#include "kube/check.h"
#include "kube/node.h"
#include "kube/pod.h"
#include "kube/volume.h"

enum {
        UNAWAITED_MAX = 64,
};

typedef struct Relay {
        Daemon *daemon;
        Done done;
        size_t step;
} Relay;

static Relay *relay_new(Daemon *d, Done done) {
        return xmemdup(&(Relay){ .daemon = d, .done = done }, sizeof(Relay));
}

static void on_identity(void *userdata, const Result *r) {
        _cleanup_free_ Relay *relay = userdata;
        Daemon *d = relay->daemon;

        if (r->error == 0) {
                d->identity = *r->identity;
                aws_set_region(d->aws, d->identity.region, d->identity.domain);
                log_set_field("MUSTER_INSTANCE_ID", d->identity.instance);
        }
        done_with(relay->done, r);
}

static void addon_next(void *userdata, const Result *r) {
        _cleanup_free_ Relay *relay = userdata;
        Cluster *cluster = &relay->daemon->cluster;
        size_t step = relay->step++;

        if (r->error < 0 || step == strv_length(cluster->config->addons))
                done_with(relay->done, r);
        else
                cluster->datastore->enable_addon(cluster, cluster->config->addons[step],
                                                 (Done){ addon_next, TAKE_PTR(relay) });
}

/* It fails even if the reserve took the state: what follows would need room too. */
static void perform_save(Daemon *d, Done done) {
        if (isempty(d->state_file.trouble))
                done_ok(done);
        else
                done_fail(done, -EIO, "%s", d->state_file.trouble);
}

/* Nothing awaits the calls that follow from a message. Were they slow, each batch would add to their sockets. So the
 * messages stay on the queue meanwhile, as after any poll that brings none. */
static void perform_receive(Daemon *d, Done done) {
        if (d->n_unawaited >= UNAWAITED_MAX)
                done_ok(done);
        else
                queue_receive(d, done);
}

/* cloud-init makes the first as it begins, and the second when its last stage has ended. */
static bool user_data_runs(void) {
        return root_has("/run/cloud-init/status.json") && !root_has("/run/cloud-init/result.json");
}

static void perform_join(Daemon *d, Done done) {
        Invitation invitation = d->invitation;

        explicit_bzero(&d->invitation, sizeof d->invitation);
        d->cluster.ops->join(&d->cluster, &invitation, done);
        explicit_bzero(&invitation, sizeof invitation);
}

static void perform_startup_taints(Daemon *d, Done done) {
        _cleanup_free_ NodeSpec *spec = new0(NodeSpec);

        cluster_node_spec(&d->cluster, spec);
        kube_node_get_startup_taints(d->cluster.kube, spec, done);
}

static void perform_alarm(Daemon *d, const Action *action, Done done) {
        const Saved *saved = core_saved(d->core);
        const Alarm alarm = {
                .event = action->name,
                .text = action->text,
                .identity = &d->identity,
                .cluster = isempty(saved->self.cluster) ? d->config->settings.name : saved->self.cluster,
                .group = saved->self.group,
                .node = saved->join.node,
        };

        alarms_publish(d->alarms, &alarm);
        done_ok(done);
}

static void perform_refuse(Done done) {
        done_fail(done, -EOPNOTSUPP, "Only a MicroK8s node can do this");
}

/* clang-format off */
#define CASE(type, call) case type: (call); return
/* An action that leads to one of DatastoreOps. */
#define DATA(type, call) CASE(type, datastore ? (call) : perform_refuse(done))

void daemon_perform(Daemon *d, const Action *a, Done done) {
        const Saved *saved = core_saved(d->core);
        const Settings *settings = &d->config->settings;
        const char *self = d->identity.instance, *node = saved ? saved->join.node : "";
        const char *group = saved ? saved->self.group : "", *name = saved ? saved->self.cluster : "";
        char **targets = d->config->target_groups;
        Cluster *cluster = &d->cluster;
        const ClusterOps *ops = cluster->ops;
        const DatastoreOps *datastore = cluster->datastore;
        Kube *kube = cluster->kube;
        Aws *aws = d->aws;

        switch (a->type) {
        CASE(ACTION_LOG,                 done_fail(done, -EINVAL, "A log entry has no result."));
        CASE(ACTION_SAVE,                perform_save(d, done));
        CASE(ACTION_ALARM,               perform_alarm(d, a, done));
        CASE(ACTION_PROGRAMS,            hook_programs_run(d, a, done));
        CASE(ACTION_USER_DATA_RUNS,      done_with(done, &(Result){ .flag = user_data_runs() }));
        CASE(ACTION_RIGHTS_PROVE,        rights_prove(d, done));

        CASE(ACTION_IMDS_IDENTITY,       imds_identity(d->imds, (Done){ on_identity, relay_new(d, done) }));
        CASE(ACTION_IMDS_TARGET,         imds_target(d->imds, done));
        CASE(ACTION_IMDS_SPOT,           imds_spot(d->imds, done));
        CASE(ACTION_IMDS_REBALANCE,      imds_rebalance(d->imds, done));
        CASE(ACTION_IMDS_MAINTENANCE,    imds_maintenance(d->imds, done));

        CASE(ACTION_PLACEMENTS,          autoscaling_describe_instances(aws, a->ids, a->n, done));
        CASE(ACTION_GROUP,               autoscaling_describe_group(aws, a->group, a->flag, done));
        CASE(ACTION_CLUSTER_GROUPS,      autoscaling_describe_cluster(aws, group, name, done));
        CASE(ACTION_REFRESH_ACTIVE,      autoscaling_refresh_active(aws, a->group, done));
        CASE(ACTION_HOOK_TIMEOUTS,       autoscaling_describe_hooks(aws, a->group, settings->launch_hook,
                                                                    settings->terminate_hook, done));
        CASE(ACTION_HOOK_HEARTBEAT,      autoscaling_heartbeat(aws, a->group, a->name, a->instance, done));
        CASE(ACTION_HOOK_COMPLETE,       autoscaling_complete(aws, a->group, a->name, a->instance, a->flag, done));
        CASE(ACTION_SET_UNHEALTHY,       autoscaling_set_unhealthy(aws, a->instance ? a->instance : self, done));
        CASE(ACTION_SET_PROTECTION,      autoscaling_set_protection(aws, a->group, a->instance, a->flag, done));

        CASE(ACTION_INSTANCES,           ec2_describe_ids(aws, a->ids, a->n, done));
        CASE(ACTION_FIND_ENROLLED,       ec2_describe_tagged(aws, STRV_MAKE(TAG_ENROLLED, TAG_JOULE_ENROLLED),
                                                             a->groups, a->n, name, done));
        CASE(ACTION_FIND_LEADERS,        ec2_describe_tagged(aws, STRV_MAKE(TAG_LEADER), a->groups, a->n, NULL, done));
        CASE(ACTION_JOULE_TAGS,          ec2_describe_tags(aws, group, a->ids, a->n, done));
        CASE(ACTION_TAG,                 ec2_tag(aws, self, a->name, a->text, done));
        CASE(ACTION_UNTAG,               ec2_untag(aws, a->instance, a->name, done));

        CASE(ACTION_STACK_FIND,          cloudformation_find_stack(aws, self, done));
        CASE(ACTION_STACK_SIGNAL,        cloudformation_signal(aws, a->stack, self, a->flag, done));

        CASE(ACTION_TARGETS_REGISTER,    elb_register(aws, targets, self, done));
        CASE(ACTION_TARGETS_DEREGISTER,  elb_deregister(aws, targets, self, done));
        CASE(ACTION_TARGETS_DRAINING,    elb_is_draining(aws, targets, self, done));
        CASE(ACTION_TARGETS_UNSERVED,    elb_is_unserved(aws, targets, self, done));

        CASE(ACTION_LEASE_READ,          table_read_lease(d, done));
        CASE(ACTION_LEASE_WRITE,         table_write_lease(d, a->lease, a->text, done));
        CASE(ACTION_ROSTER_READ,         table_read_roster(d, done));
        CASE(ACTION_ROSTER_WRITE,        table_write_roster(d, a->roster, a->text, done));
        CASE(ACTION_RECORD_WRITE,        table_write_record(d, a->name, a->text, a->flag, done));
        CASE(ACTION_RECORD_EXPIRE,       table_expire_record(d, a->instance, done));
        CASE(ACTION_ANSWER_READ,         table_read_answer(d, a->name, done));
        DATA(ACTION_ANSWER_WRITE,        table_write_answer(d, a->request, a->answer, done));

        CASE(ACTION_REQUEST_SEND,        queue_send_request(d, a->name, a->text, done));
        DATA(ACTION_JOULE_OFFER,         joule_send_offer(d, a->instance, done));
        CASE(ACTION_QUEUE_RECEIVE,       perform_receive(d, done));
        CASE(ACTION_QUEUE_HANG_UP,       queue_hang_up(d, done));
        CASE(ACTION_MESSAGE_DELETE,      queue_delete(d, a->text, done));

        CASE(ACTION_INSPECT,             ops->inspect(cluster, done));
        DATA(ACTION_PREPARE,             datastore->prepare(cluster, done));
        DATA(ACTION_RANGES_CHECK,        datastore->check_ranges(cluster, done));
        DATA(ACTION_ENABLE_ADDONS,       done_ok((Done){ addon_next, relay_new(d, done) }));
        DATA(ACTION_PROBE,               datastore->probe(cluster, a->answer->issuer,
                                                          settings->role == ROLE_CONTROL_PLANE,
                                                          a->answer->first_join, done));
        CASE(ACTION_JOIN,                perform_join(d, done));
        CASE(ACTION_JOIN_CANCEL,         ops->cancel_join(cluster, done));
        DATA(ACTION_JOIN_CLEAN,          datastore->clean_join(cluster, done));
        DATA(ACTION_JOIN_FINISH,         datastore->finish_join(cluster, done));
        DATA(ACTION_SET_FAILURE_DOMAIN,  datastore->set_failure_domain(cluster, done));
        DATA(ACTION_REVIVE,              datastore->revive(cluster, done));
        DATA(ACTION_STOP,                datastore->stop(cluster, done));
        DATA(ACTION_START,               datastore->start(cluster, done));
        DATA(ACTION_MEMBERS,             datastore->members(cluster, a->addresses, a->n, a->flag, done));
        DATA(ACTION_MEMBER_REMOVE,       datastore->remove_member(cluster, a->addresses, a->n, a->text, done));
        DATA(ACTION_PROXY_REPAIR,        datastore->repair_proxy(cluster, a->addresses, a->n, done));

        CASE(ACTION_API_CHECK,           kube_check(kube, done));
        CASE(ACTION_NODE_NAME,           ops->node_name(cluster, done));
        CASE(ACTION_NODE_GET,            kube_node_get(kube, node, done));
        CASE(ACTION_NODE_LABEL,          ops->set_up_node(cluster, done));
        CASE(ACTION_STARTUP_TAINTS,      perform_startup_taints(d, done));
        CASE(ACTION_NODE_CREATE,         kube_node_ensure(kube, &a->request->node, true, done));
        CASE(ACTION_NODE_DELETE,         kube_node_delete(kube, a->name, a->text, done));
        CASE(ACTION_NODE_CORDON,         kube_node_cordon(kube, node, a->flag, done));
        CASE(ACTION_NODE_UNCORDON,       kube_node_uncordon(kube, node, done));
        CASE(ACTION_NODE_EVENT,          kube_node_event(kube, node, a->flag, a->name, a->text, done));
        CASE(ACTION_NODES,               kube_nodes_list(kube, a->ids, a->n, done));
        CASE(ACTION_NODES_CONTROL_PLANE, kube_nodes_list_control_plane(kube, done));
        CASE(ACTION_PODS,                kube_pods_list(kube, node, d->config->wait_for, a->flag, done));
        CASE(ACTION_PODS_EVICT,          kube_pods_evict(kube, a->evictions, a->n, false, done));
        CASE(ACTION_VOLUMES,             kube_volumes_list(kube, node, done));

        CASE(ACTION_STANDSTILL_READ,     table_read_standstill(d, done));
        CASE(ACTION_STANDSTILL_WRITE,    table_write_standstill(d, a->standstill, a->text, done));
        case ACTION_HEAD_READ:
        case ACTION_HEAD_WRITE:
        CASE(ACTION_ARCHIVE_DELETE,      bucket_perform(d, a, done));

        DATA(ACTION_ARCHIVE_MAKE,        archive_job_make(d, a, done));
        DATA(ACTION_ARCHIVE_FETCH,       archive_job_fetch(d, a, done));
        DATA(ACTION_RESTORE,             archive_job_restore(d, a, done));
        DATA(ACTION_DATASTORE_MEASURE,   archive_job_measure(d, a, done));
        DATA(ACTION_RECOVER,             archive_job_recover(d, a, done));
        DATA(ACTION_RESTORE_CLEAN,       archive_job_clean(d, a, done));
        DATA(ACTION_API_STOP,            datastore->stop_api(cluster, done));

        CASE(ACTION_PERMITS_READ,        table_read_permits(d, done));
        CASE(ACTION_PERMITS_WRITE,       table_write_permits(d, a->permits, a->text, done));

        CASE(ACTION_CHECKUP,             cluster_checkup(cluster, done));
        CASE(ACTION_RESTART,             ops->restart(cluster, done));
        CASE(ACTION_REBOOT,              cluster_reboot(cluster, done));

        CASE(ACTION_SHUTDOWN_RELEASE,    shutdown_release(d, done));
        }
}
/* clang-format on */
