#pragma once

/* What Kubernetes says, as checked values. */

#include "model/cloud.h"
#include "model/settings.h"

typedef struct KubeNode {
        bool exists;
        char name[NAME_SIZE];
        char uid[WORD_SIZE];
        char instance[INSTANCE_ID_SIZE]; /* from an aws:// providerID or Joule's label, or empty */
        char address[ADDRESS_SIZE];      /* its first InternalIP, the one that the leader noted, or empty */
        char version[WORD_SIZE];         /* kubelet's; empty until it has reported */
        char boot_id[WORD_SIZE];
        usec_t created;     /* since the epoch */
        bool control_plane; /* by our label or MicroK8s's */
        bool deleting;      /* and held by a finalizer */
        bool has_our_cordon, cordon_is_automatic;
        bool ready;
        bool silent; /* Ready is Unknown: kubelet has stopped reporting */
        bool vetoed; /* by muster/repair=never, or cluster-autoscaler is removing it */
        /* Why it is not Ready, or else another condition that is bad, in its reporter's words; may be cut. */
        char problem[NAME_SIZE];
        bool uninitialized; /* the cloud provider's taint is still on it */
        size_t n_volumes;   /* status.volumesAttached */
} KubeNode;

/* How a pod asks other tools to leave it alone. */
typedef enum Plea {
        PLEA_NONE,
        PLEA_WAIT_COMPLETED,
        PLEA_NOT_SAFE_TO_EVICT,
        PLEA_DO_NOT_DISRUPT,
        PLEA_DO_NOT_DISRUPT_YET, /* for a span from its start */
} Plea;

typedef struct Pod {
        char namespace[WORD_SIZE];
        char name[NAME_SIZE];
        char uid[WORD_SIZE];
        bool daemon_set; /* by its controller reference */
        bool node_agent; /* it says that it is as good as a DaemonSet's */
        bool mirror;
        bool skipped;          /* it asks every drain to pass it over */
        bool wait_for;         /* it has one of the labels in drain.wait_for */
        bool can_finish;       /* it has no controller, or does not always restart */
        bool unmanaged;        /* no controller will replace it */
        bool critical;         /* system-cluster-critical or above */
        bool finished;         /* Succeeded or Failed */
        bool tolerates_cordon; /* so its replacement may land here again */
        bool terminating;
        usec_t grace;       /* that of its deletion when terminating, otherwise its own */
        usec_t grace_spent; /* since its deletion, which may be more than the grace */
        Plea plea;
        usec_t plea_left; /* of PLEA_DO_NOT_DISRUPT_YET; negative once it is over */
} Pod;

typedef struct Volume {
        char name[NAME_SIZE];            /* as in status.volumesAttached; may be cut */
        char pod[WORD_SIZE + NAME_SIZE]; /* one on the Node that uses it, with its namespace; or empty */
} Volume;

typedef enum EvictionOutcome {
        EVICTION_ACCEPTED,
        EVICTION_GONE,                  /* 404, or 409 on the UID: the next list has the last word */
        EVICTION_BLOCKED,               /* by a disruption budget, or by two that overlap */
        EVICTION_NAMESPACE_TERMINATING, /* only a deletion is accepted there */
        EVICTION_FAILED,
        EVICTION_TIMED_OUT,
        EVICTION_UNTRIED, /* it was not sent, or reached no API server */
} EvictionOutcome;

typedef struct Eviction {
        Pod pod;
        usec_t grace;
        bool by_deletion; /* which ignores budgets */
        bool by_force;    /* and is chosen for that */
        bool slow;        /* the latest answer about this pod was */
        usec_t timeout;   /* 0: that of any request */

        EvictionOutcome outcome;
        usec_t retry_after;     /* 0 unless the server named a time */
        char reason[NAME_SIZE]; /* names the budget or the error; may be cut */
} Eviction;
