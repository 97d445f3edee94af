#pragma once

/* A world on virtual time, in which many copies of the daemon's own core run at once. All that happens in it follows
 * from one seed. There is one world at a time. */

#include "core/core.h"
#include "tally.h"

#define MSEC USEC_PER_MSEC
#define SEC USEC_PER_SEC
#define MINUTE USEC_PER_MINUTE
#define HOUR USEC_PER_HOUR

#define CLUSTER_NAME "shop"
#define WORLD_EPOCH (1800000000 * SEC)

enum {
        ZONES = 3,
        FLEETS_MAX = 4,
        HOSTS_MAX = 4096,
        ACTION_TYPES_MAX = 128,
        PODS_PER_NODE = 2,
};

typedef struct Call Call;
typedef struct Machine Machine;

typedef struct Timer {
        usec_t at;
        uint64_t order;
        size_t slot; /* in the heap; 0 when not set */
        void (*fire)(void *owner);
        void *owner;
} Timer;

/* A value that describe calls may still show as it was. */
typedef struct Lagged {
        int value, before;
        usec_t settles;
} Lagged;

typedef enum Service {
        SERVICE_HOST, /* the machine's own disk and commands */
        SERVICE_CLUSTER,
        SERVICE_IMDS,
        SERVICE_AUTOSCALING, /* this and the rest are AWS's APIs */
        SERVICE_EC2,
        SERVICE_BALANCER,
        SERVICE_TABLE,
        SERVICE_QUEUE,
        SERVICE_BUCKET,
        N_SERVICES,
} Service;

/* One of AWS's token buckets. */
typedef enum Meter {
        METER_NONE,
        METER_AUTOSCALING,
        METER_DESCRIBE_INSTANCES,
        METER_DESCRIBE_TAGS,
        METER_CREATE_TAGS,
        METER_DELETE_TAGS,
        METER_BALANCER,
        METER_TABLE_READS,
        METER_TABLE_WRITES,
        N_METERS,
} Meter;

typedef struct Rates {
        usec_t full_at[N_METERS];
        unsigned n_served[N_METERS], n_throttled;
} Rates;

/* An Auto Scaling group. */
typedef struct Fleet {
        const char *name;
        Settings settings;
        const char *version; /* of MicroK8s in its image */
        HookTimeouts hooks;
        unsigned desired;
        bool deleting, suspended; /* suspended: it launches nothing */
        usec_t empty_at;          /* when it last wanted no instance */
        usec_t returns_at;        /* by a scheduled action, unless 0 */
        unsigned returns_to;

        unsigned template;
        bool refreshing, launch_first;
        usec_t lifetime; /* of an instance, unless 0 */

        unsigned warm_size;
        bool hibernates, reuses;

        unsigned released; /* the chance that a new instance runs an agent from before backups */
        Manager manager;
        bool has_only_joules_rights;
        usec_t tags_first_at; /* when the function of Joule's stack runs */
        usec_t acts_at;
        bool replaces_first;  /* by its maintenance policy, an Unhealthy instance stays until another is in service */
        bool keeps_unhealthy; /* its process ReplaceUnhealthy is suspended */

        /* For the assignment of blame. */
        unsigned peak;                 /* of its size */
        usec_t repaired_at, proven_at; /* the orders of a first replacement, and of the last reboot that ended well */
} Fleet;

typedef struct Node {
        KubeNode view;
        Machine *kubelet; /* the one that last reported */
        usec_t heard_at;
        bool cordoned;
        struct Node *next;
} Node;

typedef struct Build {
        usec_t since, ends_at; /* the second is 0 once it is gone */
        usec_t evicted_at, grace;
} Build;

/* A member of dqlite. */
typedef struct Seat {
        unsigned host;
        Machine *machine; /* NULL once its data is erased */
        MemberRole role;
} Seat;

/* A store's data as it was at one time. Revision 0 is no data. */
typedef struct Copy {
        int64_t revision;
        usec_t at;
} Copy;

/* One dqlite cluster, and the Kubernetes objects in it. Every fresh control-plane node has its own. EKS's has no seats.
 */
typedef struct Store {
        Seat seats[MEMBERS_MAX];
        size_t n_seats;
        Machine *leader;
        bool bound; /* it listens on real addresses, as it does from the first join on */
        bool used;  /* muster has called one of its Nodes Ready, so its data matters */
        usec_t adjusts_at;
        usec_t elects_until;
        usec_t troubled_at; /* when it last had no quorum */
        Node *nodes;

        Copy data;            /* with every write that was acknowledged */
        int64_t floor;        /* of its revisions */
        struct Store *origin; /* whose CA it has: its own, unless it was restored or recovered */
        struct Store *heir;   /* that has taken its place */
        /* For the assignment of blame. */
        bool lost_at_a_stop; /* its quorum */
        usec_t closes_since, disturbed_at;
        Row disorder;                     /* of that time */
        bool is_of_release, is_refounded; /* founded by a daemon that knows no backups; on the operator's word */
        struct Store *parent;             /* whose data it began with, up to the next */
        int64_t parent_revision;
        unsigned checked_listing;
} Store;

/* An archive in a bucket. */
typedef struct Object {
        Archive archive;
        Store *store;
        Copy data;
        Node *nodes;
        int defect;       /* what a fetch makes of it */
        unsigned listing; /* it was the nth that a head listed */
        bool was_listed, was_spoiled, is_given_up, is_deleted;
        struct Object *next;
} Object;

typedef struct Bucket {
        Head head;
        Object *objects; /* the newest first */
        bool is_foreign;
        usec_t denied_until, silent_until;
        usec_t listed_at; /* when the head last changed */

        /* A write that its sender has given up on. */
        Head late;
        Machine *late_writer;
        usec_t late_at;
} Bucket;

/* A run of muster-archive. */
typedef struct Job {
        Action *action; /* NULL unless it runs */
        usec_t ends_at;
        int error;
        const char *why;
        Object dump;
        int64_t number;
} Job;

typedef enum JobKind {
        JOB_MAKE,
        JOB_FETCH,
        JOB_RESTORE,
        JOB_MEASURE,
        JOB_RECOVER,
        N_JOB_KINDS,
} JobKind;

typedef enum JoinFate {
        JOIN_WORKS,
        JOIN_DOES_NOTHING, /* each of these exits 0 */
        JOIN_KNOCKS,       /* its dqlite gets in late, or never */
        JOIN_CRASH_LOOPS,  /* it is listed, and does not answer */
} JoinFate;

/* Of k8s-dqlite, on one machine, until it is started again. */
typedef enum Freeze {
        FREEZE_NONE,
        FREEZE_WATCHES,
        FREEZE_ALL,
} Freeze;

typedef struct Ticket {
        char nonce[RANDOM_ID_SIZE];
        Answer answer;
        Machine *issuer;
        usec_t expires;
} Ticket;

typedef struct Microk8s {
        LocalState state;
        Store *store;
        bool stopped, crash_looping, starting;
        usec_t up_at, knocks_at;
        Members on_file; /* its own copy of dqlite's list */
        usec_t file_refreshes_at;

        bool joining; /* the command runs */
        Ticket ticket;
        const char *join_error;
        usec_t join_acts_at, join_ends_at;
        unsigned n_joins;
        usec_t installed_at; /* when its first start ends */
        usec_t shell_broken_until, revived_at, check_spoiled_at, handover_failed_at;
        usec_t serves_at;           /* after a kill, its dqlite votes long before its API server gets answers */
        int api_error, check_error; /* what a scenario makes of every call, and of the check alone */
        Freeze freeze;
        bool stays_frozen;
        unsigned n_revivals;

        unsigned proxy[MEMBERS_MAX]; /* the hosts that a worker's API proxy knows */
        size_t n_proxy;
        usec_t proxy_refreshes_at;

        Copy log, applied; /* what its disk holds, and what a dump shows */
        bool api_stopped, stopped_to_recover;
        const Object *fetched;

        Node *node;
        usec_t provider_id_at; /* when a worker's kubelet was given one, for its next start; or 0 */
        bool is_registered;    /* with a cluster that has since been put back, and its kubelet will not do it again */
        bool never_ready, firewalled, left_by_hand;
        usec_t pods_end[PODS_PER_NODE]; /* 0: no pod; USEC_NEVER: it runs */
        Build build;
} Microk8s;

/* Of an EKS image, in this boot. */
typedef struct Bootstrapper {
        usec_t ends_at; /* 0 unless it runs */
        bool has_started_kubelet;
        unsigned n_runs;
} Bootstrapper;

/* The least that it takes. */
typedef enum Cure {
        CURE_NEEDLESS,
        CURE_RESTART,
        CURE_REBOOT,
        CURE_NONE,
} Cure;

/* Kubelet reports that the node is not Ready, or dies. On a MicroK8s member the API server dies with it. */
typedef struct Illness {
        Cure cure;
        bool kills_kubelet;
} Illness;

typedef enum Kernel {
        KERNEL_GOOD,
        KERNEL_SICKENS,
        KERNEL_HANGS,
        KERNEL_PANICS, /* which EC2's checks notice */
} Kernel;

typedef struct Sickness {
        Illness illness;
        usec_t catches_at; /* the epidemic; USEC_NEVER once it has */
        usec_t kubelet_up_at, reboot_issued_at, reboots_at;
        bool has_lost_node, has_ever_lost_node, has_update;
        Kernel kernel, next_kernel;
} Sickness;

typedef struct Epidemic {
        Illness illness;
        const Fleet *fleet; /* NULL: all */
        usec_t spread;      /* from the first node to the last */
        usec_t lifts_at;    /* 0: never by itself */
        bool is_inherited;  /* by new instances, soon after they are Ready */
} Epidemic;

/* What has really become of a node, and what it was told to do. Each `_at` is the latest time. */
typedef struct Chart {
        usec_t first_ready_at, ready_at, ill_at, ill_since, silent_at, with_api_at, without_api_at;
        usec_t vetoed_at, lost_state_at, wrote_late_at, permitted_at, restarted_at, asleep_at;
        usec_t updated_at;                                            /* when it last booted an update */
        usec_t wished_at;                                             /* for a reboot: the first time in that boot */
        usec_t decided_at, reboot_ordered_at, replacement_ordered_at; /* while it is away */
        usec_t restart_excused_at, replacement_excused_at;
        bool is_trial; /* of its latest reboot */
        unsigned n_restarts, n_reboots;
} Chart;

typedef struct Daemon {
        Core *core;            /* NULL while it does not run */
        CoordinationMode mode; /* with which it was started */
        Saved disk;
        Timer wake;
        Call *calls;
        Ticket ticket;
        usec_t starts_at, paused_until, killed_at;
        unsigned imds_seen[ACTION_IMDS_MAINTENANCE + 1];
        usec_t busy_since;
        unsigned n_steps;
} Daemon;

typedef enum HookKind {
        HOOK_NONE,
        HOOK_LAUNCH,
        HOOK_TERMINATE,
} HookKind;

typedef enum HookEnd {
        HOOK_OPEN,
        HOOK_CONTINUED,
        HOOK_ABANDONED,
        HOOK_EXPIRED,
} HookEnd;

typedef struct Hook {
        HookEnd end;
        usec_t since, beat, ended_at;
        bool had_chance; /* its daemon, since a heartbeat or the answer fell due */
} Hook;

typedef enum Power {
        POWER_OFF,
        POWER_BOOTING,
        POWER_ON,
        POWER_HIBERNATED,
        POWER_HUNG, /* and running, for all that EC2 knows */
} Power;

struct Machine {
        char id[INSTANCE_ID_SIZE], address[ADDRESS_SIZE], boot_id[WORD_SIZE];
        unsigned host, zone, template;
        Fleet *fleet;
        const char *version;

        Power power;
        usec_t clock_offset, launched_at, boots_at, known_at, terminates_at;
        usec_t held_until; /* by when logind lets a shutdown go on, or 0 */
        Lagged state, enrolled, joule_tag, leader_tag;

        bool in_group, is_protected, unhealthy, in_balancer;
        Lagged lifecycle;
        usec_t moves_at, going_since, balancer_drains_at;
        HookKind pending;
        Hook hooks[HOOK_TERMINATE + 1];

        Target target;
        SpotAction spot;
        bool rebalance, is_retiring;
        usec_t spot_at, maintenance_at, maintenance_last_at, maintenance_cancelled_at, imds_failed_at;
        unsigned imds_edition;

        bool is_denied_roster;
        bool is_old;      /* its lease says nothing of the quorum */
        bool is_released; /* its agent knows neither backups nor recoveries */
        usec_t user_data_ends, disk_full_until;
        usec_t cut_off_until, partitioned_until; /* from AWS; from the machines that are not partitioned */
        Ticket item;                             /* in the table */
        Microk8s k8s;                            /* on EKS, only its kubelet and pods */
        Bootstrapper bootstrapper;
        Sickness sickness;
        Daemon daemon;
        Job jobs[N_JOB_KINDS];

        /* For the assignment of blame. */
        usec_t hindered_at, turn_lost_at, kept_from_table_at, probed_at, changes_since, downed_at, struck_at;
        usec_t took_vote_at; /* by itself, as its dqlite started */
        bool seemed_spare;   /* at its last look at dqlite, the others could do without it */
        bool killed_without_turn;
        usec_t unmarked_at, entry_seen_at, entry_fine_at;
        usec_t backs_up_since;
        bool has_backup_alarm, is_named; /* it has read that a recovery has named its survivor */
        bool closes_with_others;
        bool says_lost, has_lost_state, has_lost_place, lost_state_alone;
        bool inside, founded, refounded, forced;
        unsigned n_aws_calls;
        usec_t called_aws_at;
        Chart chart;
};

typedef struct Letter {
        uint64_t id;
        MessageKind kind;
        Machine *machine, *issuer; /* of an offer to that machine */
        char nonce[RANDOM_ID_SIZE], disk_id[RANDOM_ID_SIZE];
        usec_t sent, visible_at;
} Letter;

/* What goes wrong all the time. Chances are in thousandths. */
typedef struct Weather {
        unsigned errors, lost_replies, delays;
        unsigned late_writes; /* of the permits, which land after their sender has given up */
        unsigned early_reads; /* of a value that lags */
        unsigned lost_letters, repeated_letters;
        unsigned freezes, refused_restarts;
        unsigned bad_joins, failed_handovers, bad_nodes;
        unsigned mishaps; /* to a daemon or its machine, just after a step that changes something */
        usec_t lag;       /* of describe calls and tags, at most */
        usec_t skew;      /* of a machine's clock, at most */
        usec_t outage_until[N_SERVICES];
        bool failing[ACTION_TYPES_MAX];
        usec_t retry_after; /* that each of those failures asks for */
        JoinFate join_fate; /* of a bad join; JOIN_WORKS: any */
} Weather;

typedef struct Line {
        usec_t at;
        const Machine *machine;
        char *text;
} Line;

typedef struct World {
        usec_t now; /* AWS's time, which is the true one */
        uint64_t random, serial;
        Timer tick, **timers;
        size_t n_timers;

        Fleet fleets[FLEETS_MAX];
        Machine **machines, **living, *hosts[HOSTS_MAX];
        Store **stores;
        size_t n_fleets, n_machines, n_living, n_stores;
        bool reuses_addresses, polls_in_full;
        usec_t ec2_memory; /* how long it shows a terminated instance */

        struct {
                Store *store;
                usec_t active_at, down_until;
                usec_t looks_at; /* its cloud controller */
        } eks;

        Lease lease;
        Roster roster;
        Standstill standstill;
        Permits permits;
        struct {
                Permits permits;
                char revision[RANDOM_ID_SIZE];
                Machine *writer; /* NULL if there is none */
                usec_t lands_at;
        } late_write;
        usec_t permits_denied_until;
        bool table_is_deleted, table_is_foreign;
        Bucket bucket, source; /* backup.to and backup.restore_from */
        Letter *letters;
        size_t n_letters;

        bool budget_frozen;
        usec_t budget_free_at, pod_grace;
        usec_t build_takes; /* 0: none starts by itself */
        unsigned n_built;
        bool has_startup_taint; /* on every Node that is to have one */
        unsigned n_evicted, n_deleted;

        bool operator_recovers, has_disaster;
        bool keeps_places;    /* the record beside MicroK8s's data outlives a state file */
        Window needs[N_ROWS]; /* the latest stretch in which each act of the operator was called for */
        unsigned n_backups, n_restores, n_recoveries, n_closings;

        bool has_sickness; /* among its faults */
        Epidemic epidemic;
        usec_t retried_at;
        usec_t halted_at, halted_since; /* when a node last died in a reboot, and when that was decided */
        unsigned n_repairs;

        Weather weather;
        Rates rates;
        usec_t last_blow, table_emptied_at, turn_taken_at, turn_stuck_at;
        char violation[2 * REASON_SIZE];
        bool has_met[N_ROWS];
        uint64_t n_aws_calls, n_calls[N_SERVICES], n_steps;
        Call *last_call[ACTION_TYPES_MAX]; /* while it is under way */

        bool recording, echoing;
        Line *lines;
        size_t n_lines;
} World;

extern World world;

/* NOLINTBEGIN(bugprone-macro-parentheses): these take names */
#define FOREACH_LIVING(m)                                                                                              \
        for (size_t m##_index = 0; m##_index < world.n_living; m##_index++)                                            \
                for (Machine *m = world.living[m##_index]; m; m = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* world.c */
void world_begin(uint64_t seed);
void world_end(void);
void world_step(void);
void world_run(usec_t span); /* or to the first violation */
bool world_is_sound(void);
void violate(const char *format, ...) _printf_(1, 2);
void note(const Machine *m, const char *format, ...) _printf_(2, 3);
void timeline_print(void);
void timer_set(Timer *timer, usec_t at);
void timer_clear(Timer *timer);
uint64_t draw(void);
unsigned draw_below(size_t n);
usec_t draw_span(usec_t least, usec_t most);
bool chance(unsigned thousandths);
void lagged_set(Lagged *lagged, int value);
int lagged_read(const Lagged *lagged);

/* watchdog.c: ends the process if one step of a core never returns. */
void watchdog_start(void);
void watchdog_feed(void);
void watchdog_name(const char *format, ...) _printf_(1, 2);
