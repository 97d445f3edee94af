#include <errno.h>

#include "model/quorum.h"

/* EC2 may not know a new instance for a while, and forgets a terminated one after about an hour. */
#define UNKNOWN_MEANS_TERMINATED (15 * USEC_PER_MINUTE)

const Member *members_find(const Members *members, const char *address) {
        FOREACH(member, members->items, members->n)
                if (streq(member->address, address))
                        return member;
        return NULL;
}

const Member *members_find_silent(const Members *members, const char *address) {
        FOREACH(member, members->items, members->n)
                if (!member->answers && !streq(member->address, address))
                        return member;
        return NULL;
}

bool members_can_spare(const Members *members, const char *address, char why[static REASON_SIZE]) {
        const Member *silent = members_find_silent(members, address);
        size_t voters = 0, settled = members->n < 3 ? 1 : 3;

        if (silent) {
                text_format(why, REASON_SIZE, "dqlite member %s to answer; start its instance, or terminate it",
                            silent->address);
                return false;
        }
        FOREACH(member, members->items, members->n)
                voters += member->role == MEMBER_VOTER;
        text_format(why, REASON_SIZE, "dqlite's roles to settle (%zu of %zu members vote, and %zu should)", voters,
                    members->n, settled);
        return voters == settled;
}

bool members_can_lose(const Members *members, const char *address, char why[static REASON_SIZE]) {
        const Member *member = members_find(members, address);

        if (members->n < 3 && (!member || member->role == MEMBER_VOTER)) {
                text_set(why, REASON_SIZE,
                         "a control plane of three nodes, as a smaller one has a single dqlite voter, and no quorum "
                         "without it");
                return false;
        }
        return members_can_spare(members, address, why);
}

bool members_keep_quorum(const Members *members, const char *address, const char *rival) {
        bool votes = false, has_heir = false;
        size_t n_voters = 0, n_staying = 0;

        FOREACH(member, members->items, members->n) {
                bool is_voter = member->role == MEMBER_VOTER, is_own = streq(member->address, address);

                n_voters += is_voter;
                n_staying += is_voter && member->answers && !is_own && !streq(member->address, rival);
                votes |= is_voter && is_own;
                has_heir |= !is_voter && member->answers && !is_own;
        }
        return 2 * (n_staying + (votes && has_heir)) > n_voters;
}

bool error_is_leaderless(int error) {
        return error == -EHOSTDOWN || error == -EHOSTUNREACH;
}

bool members_have_majority(const Members *members) {
        int margin = 0;

        FOREACH(member, members->items, members->n)
                if (member->role == MEMBER_VOTER)
                        margin += member->answers ? 1 : -1;
        return margin > 0;
}

bool members_have_all_voters(const Members *members) {
        size_t n_voters = 0, n_answering = 0;

        FOREACH(member, members->items, members->n) {
                n_voters += member->role == MEMBER_VOTER;
                n_answering += member->role == MEMBER_VOTER && member->answers;
        }
        return n_voters >= 3 && n_answering == n_voters;
}

usec_t members_slot_wait(const Members *members, const char *address, usec_t slot, usec_t aws_now) {
        const Member *member = members_find(members, address);

        if (!member || members->n == 1)
                return 0;

        usec_t round = (usec_t) members->n * slot, begins = (member - members->items) * slot;
        usec_t elapsed = (aws_now % round + round - begins) % round;
        return elapsed < slot / 3 ? 0 : round - elapsed;
}

bool instance_is_terminated(const Instance *instances, size_t n, const char *id, usec_t age) {
        const Instance *instance = instance_find(instances, n, id);

        return instance ? instance->state == INSTANCE_TERMINATED : age > UNKNOWN_MEANS_TERMINATED;
}
