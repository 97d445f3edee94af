#pragma once

#include "core/depart/depart.h"

#define DRAIN_POLL (500 * USEC_PER_MSEC)

typedef struct EvictionAttempt {
        uint64_t action;
        usec_t since;
        Eviction eviction;
} EvictionAttempt;

typedef struct Evictor {
        Eviction *queue;
        size_t n_queue;
        usec_t queued_at;
        EvictionAttempt *attempts; /* under way, perhaps for an earlier drain */
        size_t n_attempts;
        size_t n_timeouts; /* since it last had nothing to do */
} Evictor;

typedef struct Drain {
        Plan plan;
        Evictor evictor;
        bool is_cordoned, cordon_is_automatic;
        bool from_cache; /* the list of pods that was last asked for */
        usec_t cache_until;
        usec_t rests_by;    /* the hard end by which a long pause was planned; 0 without one */
        size_t n_first;     /* as in the latest Round */
        size_t n_attached;  /* volumes, at the latest look at whose they are */
        usec_t surveyed_at; /* that look */
} Drain;

struct DepartState {
        DepartSaved *saved;
        Drain drain;
        Roster roster; /* as the teardown last read it */
};

void drain_steer(Core *c, bool cordon, bool drain, bool final);
void teardown_steer(Core *c);

void drain_pods_steer(Core *c);
Step drain_pods, drain_volumes;
void drain_next_stage(Core *c);

/* When all stages must be over, and how much before that is kept for the last of them. */
usec_t drain_limit(const Core *c);
usec_t drain_epilogue(const Core *c);
/* The time for the pods that need not wait, and that for the rest. */
Window drain_first_window(const Core *c);
Window drain_last_window(const Core *c);
usec_t drain_last_timeout(const Core *c); /* when drain.timeout is over for the rest too, with or without a deadline */
usec_t drain_wait_limit(const Core *c);
usec_t stretch_begins(Window window);
bool drain_is_impossible(const Core *c); /* no pod can be evicted from here, or be stopped */
Urgency drain_urgency(const Core *c);

/* Takes over the evictions, in place of those that have not been sent yet. */
void evictor_offer(Core *c, Eviction *evictions, size_t n);
void evictor_steer(Core *c);
void evictor_done(Evictor *evictor);
