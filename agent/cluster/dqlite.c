/* dqlite's membership, through the shell that MicroK8s ships. Without a quorum, older shells never return. */

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/strv.h"
#include "cluster/microk8s.h"

#define LIST_TIMEOUT (5 * USEC_PER_SEC)
#define DESCRIBE_TIMEOUT (3 * USEC_PER_SEC)
#define REMOVE_TIMEOUT (10 * USEC_PER_SEC)

typedef struct Query Query;

typedef struct Ping {
        Query *query;
        Member *member;
} Ping;

struct Query {
        Runner *runner;
        char *servers;
        Done done;
        Address subject; /* of a removal */

        bool probe;
        Members members;
        Ping pings[MEMBERS_MAX];
        size_t n_pending;
        int ping_error;
};

/* NULL once `done` has been told of a bad address. */
static Query *query_new(Cluster *cluster, const Address *servers, size_t n, Done done) {
        _cleanup_strv_ char **endpoints = NULL;

        FOREACH(server, servers, n) {
                if (!address_is_ipv4(server->text)) {
                        done_fail(done, -EINVAL, "Cannot ask dqlite at \"%s\": that is not an IPv4 address",
                                  server->text);
                        return NULL;
                }
                strv_consume(&endpoints, xasprintf("%s:%d", server->text, PORT_DQLITE));
        }

        Query *query = new0(Query);
        query->runner = cluster->runner;
        query->servers =
                n > 0 ? strv_join(endpoints, ",") : xasprintf("file://%s" MICROK8S_BACKEND "/cluster.yaml", root_get());
        query->done = done;
        return query;
}

static void query_free(Query *query) {
        free(query->servers);
        free(query);
}
DEFINE_CLEANUP(Query *, query_free)

static void query_run(const Query *query, const char *statement, usec_t timeout, OutcomeCallback callback,
                      void *userdata) {
        _cleanup_free_ char *shell = root_path(MICROK8S_SNAP "/bin/dqlite");
        _cleanup_free_ char *certificate = root_path(MICROK8S_BACKEND "/cluster.crt");
        _cleanup_free_ char *key = root_path(MICROK8S_BACKEND "/cluster.key");
        Command command = {
                .argv = STRV_MAKE(shell, "-s", query->servers, "-c", certificate, "-k", key, "-f", "json", "k8s",
                                  statement),
                .timeout = timeout,
        };

        process_run(query->runner, &command, callback, userdata);
}

/* The shell follows an error with its usage, so the last line is not the one that matters. */
static void query_fail(const Query *query, const char *what, const Outcome *outcome) {
        const char *error = startswith(strstr(outcome->errors, "Error: "), "Error: ");
        bool no_leader =
                outcome->error == -ETIMEDOUT || (error && (strstr(error, "leader") || strstr(error, "deadline")));
        char cause[REASON_SIZE];

        if (outcome->error == 0 && error)
                TEXT_FORMAT(cause, "said: %.*s", (int) strcspn(error, "\n"), error);
        else
                outcome_format(cause, sizeof cause, outcome);
        done_fail(query->done, outcome_error(outcome), "Cannot %s: the dqlite shell %s%s", what, cause,
                  no_leader ? "; most voters must be running and reachable on TCP 19001" : "");
}

static int member_decode(const cJSON *json, Member *member) {
        static const MemberRole roles[] = { MEMBER_VOTER, MEMBER_STANDBY, MEMBER_SPARE };
        int64_t role = json_integer(json_at(json, "Role"), -1);

        JSON_TEXT(member->address, json, "Address");
        char *port = strchr(member->address, ':');
        if (!streq(port, ":19001") || role < 0 || role >= (int64_t) ELEMENTSOF(roles))
                return -EBADMSG;

        *port = '\0';
        member->role = roles[role];
        return address_is_ipv4(member->address) ? 0 : -EBADMSG;
}

int dqlite_members_decode(const char *text, Members *ret) {
        _cleanup_json_ cJSON *list = json_parse(text, strlen(text));
        Members members = { 0 };
        const cJSON *item;

        /* The leader that answers is a member itself, so an empty list is never true. */
        if (!cJSON_IsArray(list) || !list->child)
                return -EBADMSG;
        cJSON_ArrayForEach(item, list) {
                int r = members.n < MEMBERS_MAX ? member_decode(item, &members.items[members.n++]) : -E2BIG;
                if (r < 0)
                        return r;
        }
        *ret = members;
        return 0;
}

static void members_release(Query *query) {
        if (--query->n_pending > 0)
                return;

        if (query->ping_error < 0)
                done_fail(query->done, query->ping_error, "Cannot probe dqlite's members: %s",
                          strerror(-query->ping_error));
        else
                done_with(query->done, &(Result){ .members = &query->members });
        query_free(query);
}

static void on_described(void *userdata, const Outcome *outcome) {
        _cleanup_json_ cJSON *description = json_parse(outcome->output, strlen(outcome->output));
        const Ping *ping = userdata;

        ping->member->answers = outcome_succeeded(outcome) && cJSON_IsObject(description);
        /* A shell that could not run says nothing about the member. */
        if (outcome->error < 0 && outcome->error != -ETIMEDOUT)
                ping->query->ping_error = outcome->error;
        members_release(ping->query);
}

static void members_probe(Query *query) {
        query->n_pending = 1; /* this function's own hold */
        for (size_t i = 0; query->probe && i < query->members.n; i++) {
                Member *member = &query->members.items[i];
                _cleanup_free_ char *statement = xasprintf(".describe %s:%d", member->address, PORT_DQLITE);

                query->pings[i] = (Ping){ query, member };
                query->n_pending++;
                query_run(query, statement, DESCRIBE_TIMEOUT, on_described, &query->pings[i]);
        }
        members_release(query);
}

static void on_listed(void *userdata, const Outcome *outcome) {
        _cleanup_(query_freep) Query *query = userdata;

        if (!outcome_succeeded(outcome))
                query_fail(query, "list dqlite's members", outcome);
        else if (dqlite_members_decode(outcome->output, &query->members) < 0)
                done_fail(query->done, -EBADMSG,
                          "Cannot list dqlite's members: the answer is not a list of 1 to %d IPv4 addresses on port %d",
                          MEMBERS_MAX, PORT_DQLITE);
        else
                members_probe(TAKE_PTR(query));
}

void dqlite_members(Cluster *cluster, const Address *servers, size_t n, bool probe, Done done) {
        Query *query = query_new(cluster, servers, n, done);
        if (!query)
                return;

        query->probe = probe;
        query_run(query, ".cluster", LIST_TIMEOUT, on_listed, query);
}

static void on_removed(void *userdata, const Outcome *outcome) {
        _cleanup_(query_freep) Query *query = userdata;
        _cleanup_free_ char *what = xasprintf("remove %s from dqlite", query->subject.text);

        if (outcome->error == 0 && (outcome->status == 0 || strstr(outcome->errors, "no node has address")))
                done_ok(query->done);
        else
                query_fail(query, what, outcome);
}

void dqlite_remove(Cluster *cluster, const Address *servers, size_t n, const char *address, Done done) {
        if (!address_is_ipv4(address)) {
                done_fail(done, -EINVAL, "Cannot remove \"%s\" from dqlite: that is not an IPv4 address", address);
                return;
        }
        Query *query = query_new(cluster, servers, n, done);
        if (!query)
                return;

        _cleanup_free_ char *statement = xasprintf(".remove %s:%d", address, PORT_DQLITE);
        TEXT_SET(query->subject.text, address);
        query_run(query, statement, REMOVE_TIMEOUT, on_removed, query);
}
