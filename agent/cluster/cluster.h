#pragma once

/* The one interface to a type of cluster. Each operation is a single step: the core decides, retries and waits. */

#include "base/config.h"
#include "base/probe.h"
#include "base/process.h"
#include "kube/client.h"

typedef struct Cluster Cluster;

/* What lets one node join. Wipe every copy. */
typedef struct Invitation {
        char address[ADDRESS_SIZE]; /* the issuer's */
        char token[32 + 1];
        char check[64 + 1]; /* SHA-256 of the certificate that the issuer serves */
} Invitation;

/* No member is NULL. */
typedef struct ClusterOps {
        /* Sets up what the type needs. */
        void (*init)(Cluster *cluster);

        /* This machine's name as a Node. On failure, `error` says why. */
        int (*node_name)(Cluster *cluster, char ret[NAME_SIZE], char error[REASON_SIZE]);

        /* "key=value,key=value", or empty: the labels that kubelet sets only on a Node that it creates itself. */
        const char *(*node_labels)(Role role);

        /* .installation */
        void (*inspect)(Cluster *cluster, Done done);

        /* Before a control-plane node founds or joins: api_names and the failure domain. Idempotent. */
        void (*prepare)(Cluster *cluster, Done done);

        /* After a control-plane join. Restarts dqlite. */
        void (*set_failure_domain)(Cluster *cluster, Done done);

        /* `addon` is an item of Config.addons. */
        void (*enable_addon)(Cluster *cluster, const char *addon, Done done);

        /* Succeeds if the issuer's ports can be reached. With `first_join`, dqlite's may refuse the connection. */
        void (*probe)(Cluster *cluster, const char *issuer, bool with_dqlite, bool first_join, Done done);

        /* .data: an Invitation that holds for two minutes, and is wiped after the call. */
        void (*invite)(Cluster *cluster, Done done);

        /* In the configured role. Success means only that the command ran. While a join is running, this waits for
         * that one instead, and `invitation` may be NULL. */
        void (*join)(Cluster *cluster, const Invitation *invitation, Done done);
        void (*cancel_join)(Cluster *cluster, Done done);

        /* Removes what a half-done join has left. -EBUSY while one is running. */
        void (*clean_join)(Cluster *cluster, Done done);

        /* Stops a control-plane node, also for later boots, which hands over its vote. `start` undoes that. */
        void (*stop)(Cluster *cluster, Done done);
        void (*start)(Cluster *cluster, Done done);

        /* .members. These two ask `servers`, or with n = 0 the members that this node last knew. */
        void (*members)(Cluster *cluster, const Address *servers, size_t n, bool probe, Done done);
        void (*remove_member)(Cluster *cluster, const Address *servers, size_t n, const char *address, Done done);

        /* Makes a worker's API proxy know all of `servers`. .flag: its list was changed. */
        void (*repair_proxy)(Cluster *cluster, const Address *servers, size_t n, Done done);
} ClusterOps;

/* The caller fills the first five members, which must outlive the cluster, and calls cluster_init(). The identity is
 * read only by the operations, so it may be learnt later. */
struct Cluster {
        const Config *config;
        const Identity *identity;
        sd_event *event;
        Http *http;
        Runner *runner;

        const ClusterOps *ops;
        Kube *kube; /* NULL where there is no Kubernetes */
        Prober *prober;
};

extern const ClusterOps cluster_none, cluster_microk8s;

/* -EOPNOTSUPP for a type that is not built in. The Cluster must not move afterwards. */
int cluster_init(Cluster *cluster);

/* Free the Http and the Runner first: that is what ends the operations under way. */
void cluster_done(Cluster *cluster);
