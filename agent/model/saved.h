#pragma once

/* All that a node must remember through a restart or a reboot. Times are on the core's clock, and 0 means unset. */

#include "model/cause.h"
#include "model/cloud.h"
#include "model/permits.h"

/* How far into the cluster this node is. Each step is saved before the change that it names. */
typedef enum Standing {
        STANDING_OUTSIDE,
        STANDING_JOIN_RAN, /* and what came of it is not known yet */
        STANDING_INSIDE,
        STANDING_STOPPING, /* MicroK8s is stopped, and dqlite may still list it */
        STANDING_LEFT,     /* for good */
} Standing;

typedef enum DrainStage {
        DRAIN_NOT_BEGUN,
        DRAIN_PRE_PROGRAMS,
        DRAIN_PODS,
        DRAIN_VOLUMES,
        DRAIN_TARGETS,
        DRAIN_POST_PROGRAMS,
        DRAIN_DONE,
} DrainStage;

typedef enum Registration {
        TARGETS_OUT,
        TARGETS_UNSURE,
        TARGETS_IN,
} Registration;

/* What is being done to this node's data as a whole. Each stage is saved before the change that it names. */
typedef enum DataStage {
        DATA_IN_USE,
        DATA_RESTORING,
        DATA_RESTORED, /* and MicroK8s is to be started on it */
        DATA_CLOSING,  /* the API server is stopped for a final backup */
        DATA_PLEDGED,  /* to a recovery, which has changed nothing yet */
        DATA_STOPPED,  /* for good, unless this node is the survivor */
        DATA_RECOVERING,
        DATA_RECOVERED, /* and MicroK8s is to be started on it */
} DataStage;

typedef struct Window {
        usec_t since, until;
} Window;

typedef struct SelfSaved {
        char instance[INSTANCE_ID_SIZE];
        bool discovered;
        char group[NAME_SIZE]; /* empty in no group */
        char cluster[NAME_SIZE];
        HookTimeouts hooks;
        usec_t launch_since, terminate_since;
        Registration targets;
        char foreign_table[NAME_SIZE]; /* in which it last found another cluster's items */

        char failure[REASON_SIZE]; /* not empty: the node has failed */
        bool failure_told, replace, replaced;

        bool signalled; /* CloudFormation has been told, or need not be */
        usec_t signal_deadline;

        Window spot, maintenance;
        char notice_boot[WORD_SIZE]; /* the boot in which the Spot or maintenance window was opened */
        char maintenance_done[WORD_SIZE];
        usec_t rebalance_until;
        bool rebalance_seen;

        Window shutdown;
        char shutdown_boot[WORD_SIZE];
} SelfSaved;

typedef struct JoinSaved {
        bool lost_state; /* an earlier state file is gone, so this disk may be in the cluster without knowing it */
        bool was_cloned; /* so whatever cluster this disk is in, another instance joined it */
        char node[NAME_SIZE];
        Standing standing;
        usec_t deadline;
        bool pre_join_done, was_ready, post_join_done;
        bool awaits_taints;         /* it has been Ready, but not yet without its start-up taints */
        char ready_boot[WORD_SIZE]; /* the boot in which the Node was last seen Ready */
} JoinSaved;

typedef struct DepartSaved {
        bool causes[N_CAUSES];
        Window teardown;
        usec_t deleted_since;    /* its group is being deleted */
        bool others_stay;        /* its group is going, and the control plane goes on in another */
        bool control_plane_ends; /* all its groups are at zero */
        bool has_successor;      /* another member can carry the cluster on */
        bool cordoned;
        DrainStage drain;
        usec_t drain_since, volumes_since;
        usec_t wait_since, waited_until; /* for pods that are left to finish; the second once that is over */
        bool awaits;                     /* there are such pods */
        bool pressed;                    /* the drain runs against a deadline */
        bool going;                      /* after which the instance is gone or stopped */
        bool finished; /* it will do no more to get out of the cluster: it is out, was never in, or has no time left */
} DepartSaved;

typedef struct Microk8sSaved {
        char disk_id[RANDOM_ID_SIZE];
        char generation[RANDOM_ID_SIZE];
        char own_generation[RANDOM_ID_SIZE]; /* the one that it would found, or has */
        bool refound;                        /* the operator gave up the old cluster's workers */
        bool tagged, domain_set, settled;
        bool marked;               /* the roster may say that it is leaving */
        Address peers[ROSTER_MAX]; /* the other members, whom we can ask once ours is stopped */
        size_t n_peers;
        unsigned revivals; /* of dqlite, since the API server was last well for a while */
        usec_t revived_at;

        bool absent; /* it keeps the turn, for a reboot or a replacement */
} Microk8sSaved;

typedef struct BackupSaved {
        DataStage stage;
        usec_t closing_since;
        char claim[RANDOM_ID_SIZE];   /* in the record of the epoch that this node begins */
        char archive[RANDOM_ID_SIZE]; /* that it restores */
        usec_t data_from;             /* when that was taken, in AWS's time */
        int64_t floor;                /* for the revisions of that epoch */
        int64_t pledged;              /* the revision that it has told the others */
        bool restored, cloned;        /* this node has founded its cluster from an archive; from another cluster's */
} BackupSaved;

typedef struct RepairSaved {
        usec_t not_ready_since, restarted_at; /* until the node is well again */
        bool vetoed;                          /* as the Node last said */
        usec_t started_at;                    /* the daemon's first start in that boot */
        char started_boot[WORD_SIZE];

        bool listed; /* the table's permits may name this node */
        PermitKind permit;
        usec_t ordered_at; /* the reboot or the replacement; before that the node is being drained for it */
        char asked_boot[WORD_SIZE], ordered_boot[WORD_SIZE]; /* in which `muster reboot` was run; of ordered_at */
        usec_t rebooted_at;                                  /* until it is Ready again */
        usec_t reboot_not_before, replace_not_before;        /* after an attempt that was given up */
} RepairSaved;

typedef struct EksSaved {
        char bootstrap_boot[WORD_SIZE]; /* the boot in which kubelet was last started */
} EksSaved;

typedef struct JouleSaved {
        bool adopted, first_node, self_protected;
} JouleSaved;

/* Each part belongs to the folder of the core that has its name. Everyone may read it, and only that folder writes. */
typedef struct Saved {
        SelfSaved self;
        JoinSaved join;
        DepartSaved depart;
        Microk8sSaved microk8s;
        BackupSaved backup;
        RepairSaved repair;
        EksSaved eks;
        JouleSaved joule;
} Saved;

/* The little that says which MicroK8s cluster this disk is in, as the state of a node that has lost the rest. It is
 * kept beside MicroK8s's data too, and the node checks it against the roster. False if there is nothing to keep. */
bool saved_place(const Saved *saved, Saved *ret);
