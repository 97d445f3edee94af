#pragma once

#include "core/leader/leader.h"

typedef struct Candidate {
        Lease lease;
        char holder[INSTANCE_ID_SIZE]; /* when last known for sure */
        char new_revision[RANDOM_ID_SIZE];
        usec_t sent_at, valid_until;
        bool may_hold;
} Candidate;

enum {
        BATCH_MAX = 50, /* join requests that share their look-ups: as many as one call to Auto Scaling can name */
};

/* The messages of one poll, while they are sorted. */
typedef struct Inbox {
        Message *messages;
        size_t n_messages;
} Inbox;

/* Join requests that are judged together, and what was looked up for them. */
typedef struct Batch {
        Message *requests[BATCH_MAX]; /* each is gone once it is answered */
        size_t n_requests, n_begun;
        usec_t patience_ends, cluster_seen_at, vetted_at;
        bool was_throttled;

        Placement *placements; /* with no group, if that is none of the cluster's */
        Instance *instances;
        KubeNode *nodes, *control_plane;
        size_t n_placements, n_instances, n_nodes, n_control_plane;
        Roster roster;
        Members members, on_file;
        bool unbound;
        char own_version[WORD_SIZE];
        char oldest_version[WORD_SIZE], oldest_staying[WORD_SIZE];
        char obstacle[REASON_SIZE];
} Batch;

/* One pass of the leader over the cluster. A part that could not be read is skipped, not taken as empty. */
typedef struct Pass {
        Roster roster;
        Members members;
        KubeNode *nodes;
        Instance *instances;
        InstanceId *suspects;
        size_t n_nodes, n_instances, n_suspects;
        bool has_roster, has_members;
        bool has_searched; /* for the leader's tag */
        size_t cursor;
        Revision new_revision;
        Entry subject; /* whose removal or protection is under way */
        bool placing;  /* the protection that is being changed */
} Pass;

typedef struct Grant {
        char instance[INSTANCE_ID_SIZE], nonce[RANDOM_ID_SIZE];
        usec_t at;
        usec_t sent; /* the request, in AWS's time */
} Grant;

/* All that a leader forgets when it loses the lease. */
typedef struct Term {
        GroupList fleet;    /* sorted */
        Roster last_roster; /* to rebuild from */
        Inbox inbox;
        Message **requests; /* to join, until they are answered; oldest first */
        size_t n_requests;
        Batch batch;
        Pass pass;
        usec_t pass_due, tag_search_due;
        char first_joiner[INSTANCE_ID_SIZE];
        usec_t first_join_ends;
        Grant *grants; /* the tickets of late, oldest first */
        size_t n_grants;
} Term;

struct LeaderState {
        Candidate candidate;
        Term *term;       /* NULL unless this node leads */
        Entry protecting; /* on whom it was placing protection, unless it knows that it still led by then */
        MessageCounts messages;
};

Step inbox_receive;
void inbox_done(Inbox *inbox);

bool requests_have_room(const Term *term);
void request_add(Core *c, const Message *m);
void request_note_grant(Core *c, const Message *m);
/* Frees it. Unless it is answered, its message is left on the queue. */
void request_end(Core *c, Message *m, bool is_answered);
void requests_done(Term *term);

/* The stages of a batch of join requests, in order. */
Step batch_begin, vet_batch, admit_batch, batch_end;

/* The stages of a pass, in order. */
Step reconcile_begin, tag_search, reconcile_roster, protect_begin, reconcile_nodes, remove_dead_begin, reconcile_rest;
void pass_write_roster(Core *c, Reply *on_reply);
bool pass_roster_written(Core *c, const Result *r);
void pass_done(Pass *pass);

void groups_take(Core *c, const Result *r);
void tag_check(Core *c); /* on the pass's instances */
void protect_give_up(Core *c);
