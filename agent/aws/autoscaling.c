#include "aws/autoscaling.h"

enum {
        IDS_PER_REQUEST = 50,
};

void autoscaling_describe_instances(Aws *aws, const InstanceId *ids, size_t n, Done done) {
        static const QueryType type = { AWS_AUTOSCALING, "DescribeAutoScalingInstances",
                                        .decode = autoscaling_decode_instances };
        Query *query = query_new(aws, &type);

        for (size_t i = 0; i < n; i++) {
                if (i % IDS_PER_REQUEST == 0)
                        query_begin(query, n == 1 ? ids[0].text : "the cluster's instances");
                query_add_nth(query, "InstanceIds.member", i % IDS_PER_REQUEST, ids[i].text);
        }
        query_run(query, done);
}

static Query *group_query_new(Aws *aws, const char *name, bool with_instances) {
        static const QueryType types[] = {
                { AWS_AUTOSCALING, "DescribeAutoScalingGroups", autoscaling_decode_groups, .long_pages = true },
                { AWS_AUTOSCALING, "DescribeAutoScalingGroups", autoscaling_decode_groups_and_instances,
                  .long_pages = true },
        };
        Query *query = query_new(aws, &types[with_instances]);

        query_begin(query, name);
        query_add(query, "AutoScalingGroupNames.member.1", name);
        if (!with_instances)
                query_add(query, "IncludeInstances", "false");
        return query;
}

void autoscaling_describe_group(Aws *aws, const char *name, bool with_instances, Done done) {
        query_run(group_query_new(aws, name, with_instances), done);
}

void autoscaling_describe_cluster(Aws *aws, const char *own_group, const char *cluster, Done done) {
        Query *query = group_query_new(aws, own_group, true);

        query_begin(query, cluster);
        query_add(query, "Filters.member.1.Name", "tag:" TAG_CLUSTER);
        query_add(query, "Filters.member.1.Values.member.1", cluster);
        query_run(query, done);
}

static Query *query_on_group(Aws *aws, const QueryType *type, const char *group) {
        Query *query = query_new(aws, type);

        query_begin(query, group);
        query_add(query, "AutoScalingGroupName", group);
        return query;
}

void autoscaling_describe_hooks(Aws *aws, const char *group, const char *launch_name, const char *terminate_name,
                                Done done) {
        static const QueryType type = { AWS_AUTOSCALING, "DescribeLifecycleHooks", .decode = autoscaling_decode_hooks };
        Query *query = query_on_group(aws, &type, group);

        TEXT_SET(query_findings(query)->subject[0].text, launch_name);
        TEXT_SET(query_findings(query)->subject[1].text, terminate_name);
        query_run(query, done);
}

void autoscaling_refresh_active(Aws *aws, const char *group, Done done) {
        /* The newest come first, and only the newest can be under way. */
        static const QueryType type = { AWS_AUTOSCALING, "DescribeInstanceRefreshes", autoscaling_decode_refreshes,
                                        .first_page_only = true };
        Query *query = query_on_group(aws, &type, group);

        query_add(query, "MaxRecords", "5");
        query_run(query, done);
}

static Query *query_on_hook(Aws *aws, const QueryType *type, const char *group, const char *hook,
                            const char *instance) {
        _cleanup_free_ char *resource = xasprintf("hook %s of %s", hook, group);
        Query *query = query_new(aws, type);

        query_begin(query, resource);
        query_add(query, "AutoScalingGroupName", group);
        query_add(query, "LifecycleHookName", hook);
        query_add(query, "InstanceId", instance);
        return query;
}

void autoscaling_heartbeat(Aws *aws, const char *group, const char *hook, const char *instance, Done done) {
        static const QueryType type = { AWS_AUTOSCALING, .action = "RecordLifecycleActionHeartbeat" };

        query_run(query_on_hook(aws, &type, group, hook, instance), done);
}

void autoscaling_complete(Aws *aws, const char *group, const char *hook, const char *instance, bool abandon,
                          Done done) {
        static const QueryType type = { AWS_AUTOSCALING, .action = "CompleteLifecycleAction" };
        Query *query = query_on_hook(aws, &type, group, hook, instance);

        query_add(query, "LifecycleActionResult", abandon ? "ABANDON" : "CONTINUE");
        query_run(query, done);
}

void autoscaling_set_unhealthy(Aws *aws, const char *instance, Done done) {
        static const QueryType type = { AWS_AUTOSCALING, .action = "SetInstanceHealth" };
        Query *query = query_new(aws, &type);

        query_begin(query, instance);
        query_add(query, "InstanceId", instance);
        query_add(query, "HealthStatus", "Unhealthy");
        query_add(query, "ShouldRespectGracePeriod", "false");
        query_run(query, done);
}

void autoscaling_set_protection(Aws *aws, const char *group, const char *instance, bool protect, Done done) {
        static const QueryType type = { AWS_AUTOSCALING, .action = "SetInstanceProtection" };
        Query *query = query_on_group(aws, &type, group);

        query_add(query, "InstanceIds.member.1", instance);
        query_add(query, "ProtectedFromScaleIn", protect ? "true" : "false");
        query_run(query, done);
}
