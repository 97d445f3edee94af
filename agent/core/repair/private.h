#pragma once

#include "core/repair/repair.h"

/* Replacements in one group that are closer than this count as one run. */
#define REPAIRS_REMEMBERED (24 * USEC_PER_HOUR)

/* Of several, the first in this order is told. */
typedef enum Ailment {
        AILMENT_NONE,
        AILMENT_DATASTORE,
        AILMENT_API,
        AILMENT_NO_NODE,
        AILMENT_NOT_READY,
        AILMENT_SERVICE,
        AILMENT_CONDITION,
        AILMENT_CERTIFICATE,
} Ailment;

typedef struct Watch {
        bool has_looked;
        bool is_starting; /* the Node has not been Ready in this boot */
        Checkup checkup;
        bool kubelet_was_up, runtime_was_up;
        bool ready;          /* as far as is known */
        char uid[WORD_SIZE]; /* empty if there was no Node then */
        unsigned n_failures; /* to read it, in a row */
        usec_t readable_since, unreadable_since, service_down_since, certificate_told_at;
        Ailment ailment;
        char problem[REASON_SIZE];
} Watch;

/* What the leader's last pass showed of a Node that is not Ready, or that the permits name. */
typedef struct Sighting {
        char instance[INSTANCE_ID_SIZE], group[NAME_SIZE], address[ADDRESS_SIZE];
        usec_t created;         /* in AWS's time */
        usec_t not_ready_since; /* as far as this leader has seen */
        bool control_plane, ready, silent, vetoed, drained_by_hand;
} Sighting;

typedef struct Hung {
        Sighting *sightings;
        size_t n_sightings;
        Window sight; /* the latest run of passes that had no gap */
        bool is_due;
        Members members; /* if a control-plane Node is silent */
        usec_t members_at;
        bool loop_told;
} Hung;

/* What this node wants of the permits. A change begins a new round at once. */
typedef struct Intent {
        bool sick, drained, returning, resume, leads;
        PermitKind wish, permit;
} Intent;

/* One round of reading, changing and writing the permits. */
typedef struct PermitRound {
        Intent intent;
        Permits *stored, *permits; /* as read, and as they are to be; NULL while there is nothing to know */
        usec_t read_at, ended_at;
        bool is_audited;
        GroupList fleet; /* as the audit found it */
        bool claims_audit, claims_turn, is_taking, is_committing;
        char turn_for[INSTANCE_ID_SIZE]; /* the member on whose behalf the leader has the roster's turn */
        char obstacle[REASON_SIZE];
} PermitRound;

typedef struct Petition {
        PermitKind kind;
        const char *instance, *group;
        bool control_plane, automatic;
        usec_t born, wished_at; /* in AWS's time */
} Petition;

typedef enum Objection {
        OBJECTION_NONE,
        OBJECTION_WAIT,
        OBJECTION_LOOP, /* which only a person lifts */
} Objection;

struct RepairState {
        RepairSaved *saved;
        Watch watch;
        Hung hung;
        PermitRound round;
        char labelled_uid[WORD_SIZE]; /* of the Node that the next is about */
        bool is_labelled;
        usec_t reboot_wished_at, barred_since;
        usec_t audit_owed_until; /* it has claimed the next */
        usec_t proven_at;        /* the start of a reboot from which it has come back, until the permits say so */
        bool has_ordered;        /* this daemon */
        bool has_read, resume_asked, loop_told;
        bool alarms_told[N_PERMIT_ALARMS];
        char failure[REASON_SIZE]; /* of its reboot or replacement, until the next pass shows it */
};

void watch_steer(Core *c);
void labels_steer(Core *c);
void labels_outdate(Core *c);
void restart_steer(Core *c);
void permit_steer(Core *c);

/* Why the node is to be left alone, or NULL. It completes "Waiting for ...". */
const char *repair_bar(const Core *c, bool automatic);
const char *repair_bar_to_permit(const Core *c, bool automatic); /* which also needs the API */

bool cluster_is_unwell(const Core *c); /* as far as a control-plane node knows */

bool watch_is_booting(const Core *c); /* and may not be Ready yet */
bool watch_reaches_api(const Core *c);
/* How long what has just changed is given, before a replacement is based on it. */
usec_t repair_settling_time(const Core *c);
/* In so long, whoever has business with the permits has made a round, unless something fails. */
usec_t repair_round_patience(const Core *c);
usec_t repair_aws_time(const Core *c, usec_t when);
void repair_clock_run(const Core *c, usec_t *since, bool runs);

/* wish.c: whether this node should be rebooted or replaced. */
PermitKind wish_current(Core *c);
bool wish_is_automatic(const Core *c, PermitKind kind);
bool wish_still_holds(const Core *c, PermitKind kind);
bool reboot_is_asked(const Core *c);

/* intent.c */
Intent intent_current(Core *c);
bool intent_is_new(const Intent *now, const Intent *old);
bool intent_needs_rounds(const Core *c, const Intent *intent);

/* holder.c: what a node does with its permit. */
void holder_steer(Core *c);
void holder_begin(Core *c, PermitKind kind);
void holder_give_up(Core *c, usec_t pause, const char *why);
void holder_put_off(Core *c, const char *obstacle); /* which completes "Waiting for ..." */
bool holder_must_repeat(const Core *c);
bool holder_is_draining(const Core *c);
bool holder_is_drained(Core *c);
Step holder_order; /* of the permit's task */

/* entry.c: this node's own entry. */
void own_entry_update(Core *c);
bool own_entry_may_take(Core *c); /* if not, the round has the obstacle */
void own_entry_take(Core *c);
void own_entry_make_way(Core *c);
void own_entry_commit(Core *c);

/* rules.c: `why` completes "Waiting for ...". */
Objection rules_object(const Core *c, const Petition *petition, char why[static REASON_SIZE]);
bool rules_object_to_going_on(const Core *c, const Petition *petition, char why[static REASON_SIZE]);
bool rules_is_trial(const Permits *permits, const Petition *petition);
bool rules_cool_down(const Core *c, const PermitGroup *group);
void rules_note_brake(Permits *permits, usec_t now);
void rules_note_repair(Permits *permits, const char *name, usec_t now);
void rules_resume(Permits *permits);

/* alarms.c */
void alarms_appoint(Core *c);
void alarms_raise(Core *c);
void alarms_raise_loop(Core *c, const char *instance, bool *is_told);

/* audit.c */
void audit_expire(const Core *c, Permits *permits);
bool audit_claim(Core *c); /* if one is due. It is this node's once the round has been written */
Step audit_begin;
/* Whether this round's audit has found such an instance in the group. */
bool audit_found_joiner(const Core *c, const char *group);
bool audit_found_joiner_or_leaver(const Core *c, const char *group);

/* permit.c */
Step permit_begin, permit_decide, permit_rest;

/* hung.c: the leader's part in a round. */
void hung_steer(Core *c);
bool hung_needs_members(const Core *c);
void hung_note_members(Core *c, const Result *r);
void hung_list(Core *c);
bool hung_wants_permit(Core *c);
const Sighting *hung_find_in_need_of_turn(Core *c);
void hung_take(Core *c);
void hung_order(Core *c);
