#include "cluster/cluster.h"

#include <errno.h>

int cluster_init(Cluster *cluster) {
        switch (cluster->config->settings.type) {
        case CLUSTER_NONE:
                cluster->ops = &cluster_none;
                break;
        case CLUSTER_MICROK8S:
                cluster->ops = &cluster_microk8s;
                break;
        case CLUSTER_EKS:
                return -EOPNOTSUPP;
        }
        cluster->ops->init(cluster);
        return 0;
}

void cluster_done(Cluster *cluster) {
        prober_free(TAKE_PTR(cluster->prober));
        kube_free(TAKE_PTR(cluster->kube));
}
