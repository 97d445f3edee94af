#pragma once

#include "core/microk8s/microk8s.h"

typedef struct Joiner {
        Installation local;
        usec_t fresh_until; /* the look for a lost state file found MicroK8s new and at rest, and serves the join too */
        Roster roster;
        bool has_rights, prepared, founding, awaits_refound, total_loss;
        bool in_doubt; /* dqlite could not be asked whether the join worked */
        char nonce[RANDOM_ID_SIZE];
        usec_t first_asked_at, ask_again_at, patience_ends, second_look_at;
        usec_t restart_asked_at; /* of dqlite */
        bool restart_is_over;
        unsigned n_deferrals;
        Answer ticket;
} Joiner;

typedef struct Leaver {
        Members members;
        bool needs_leader;        /* to admit its replacement, or to remove a member that is silent */
        bool has_turn;            /* the roster said so just before the list now awaited was asked for */
        char rival[ADDRESS_SIZE]; /* that has the turn, if this node has no time to wait for it */
        bool sees_no_leader;
        bool asks_peers; /* and not the members on its own list */
        usec_t silent_since;
        usec_t denied_since; /* the roster */
} Leaver;

/* Why a member has seen no quorum for longer than an election takes. Its own faults come before the cluster's. */
typedef enum Outage {
        OUTAGE_NONE,
        OUTAGE_TOOL,    /* its own dqlite shell fails */
        OUTAGE_CUT_OFF, /* the others have one */
        OUTAGE_UNKNOWN, /* nobody reports one, but the members that it cannot reach may have one */
        OUTAGE_LOST,
} Outage;

typedef struct Health {
        usec_t looked_at, leaderless_since; /* of dqlite */
        bool has_seen_quorum;
        bool expelled;
        Outage outage;
        Window vouched;            /* the latest stretch in which another member that sees a quorum held the lease */
        usec_t reached_since;      /* every member that runs, with no leader among them */
        usec_t proven_at;          /* the loss */
        unsigned n_shell_failures; /* in a row */
        unsigned outages_told;     /* a bit for each */
        Roster roster;
        Members witnesses; /* who may still be part of a quorum */

        usec_t failing_since, well_since, stuck_since, timed_out_at; /* of the API server's check */
        unsigned n_timeouts;
        bool unreadable; /* even a plain read fails, or is likely to hang */
        bool stuck;      /* although dqlite has its quorum */
        bool unfit;      /* to lead, though the cluster is well */
} Health;

typedef struct Revival {
        bool has_turn, is_back, alarmed;
        char revision[RANDOM_ID_SIZE]; /* of the roster, as the leader last saw it */
        usec_t revision_seen_at;
        char holder[INSTANCE_ID_SIZE]; /* of the turn that this node waits for */
        usec_t held_since;
} Revival;

typedef struct Absence {
        char address[ADDRESS_SIZE]; /* of the member that is to be away */
        Ruling *on_ruling;
        Step *on_error;
        bool has_turn; /* the roster said so just before the list now awaited was asked for */
} Absence;

struct Microk8sState {
        Microk8sSaved *saved;
        Joiner joiner;
        Leaver leaver;
        Health health;
        Revival revival;
        Absence absence;
};

/* Steps of the join's task. */
Step microk8s_join_begin, microk8s_join_refuse_stranger, found_consider, found_resume, ticket_ask, finish_begin;
bool finish_holds_turn(Core *c);

/* Steps of the leave's task. */
Step leave_check, leave_stop, leave_stop_again;
bool leave_is_forced(const Core *c);
void leave_finish(Core *c, Standing standing);

void peers_add(Core *c, const char *address);
void peers_add_roster(Core *c, const Roster *roster);
void peers_remember(Core *c, const Members *members);

/* Marks our entry in a roster that gives us the turn. A lost roster only gets the entry back, and `marked` says which.
 * False, with a complaint, if the roster cannot take it. */
bool turn_claim(Core *c, Roster *roster);
/* Unmarks our entry. True if the roster has to be written, after which `marked` may be cleared. */
bool turn_give_back(Core *c, Roster *roster);

void health_again(Core *c, usec_t trouble);
/* Takes the result of a list of dqlite's members, in the health task. After a failure it goes on with that task. */
void outage_note(Core *c, const Result *r);
void revive_note_check(Core *c, const Result *r);
void revive_forget_symptoms(Core *c);
bool revive_may_help(const Core *c);
