#include "core/quorum.h"

#include <ctype.h>

/* EC2 may not know a new instance for a while, and forgets a terminated one after about an hour. */
#define UNKNOWN_MEANS_TERMINATED (15 * USEC_PER_MINUTE)

enum {
        FIRST_WITH_WORKERS = 1023,
        FIRST_WITH_CERTIFICATES = 1028, /* also the first to allow a kubelet three versions behind */
};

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

const Entry *roster_in_transit(const Roster *roster, const char *except_instance) {
        FOREACH(entry, roster->entries, roster->n_entries)
                if (entry->state != ENTRY_MEMBER && !streq(entry->instance, except_instance))
                        return entry;
        return NULL;
}

const Instance *instance_find(const Instance *instances, size_t n, const char *id) {
        FOREACH(instance, instances, n)
                if (streq(instance->id, id))
                        return instance;
        return NULL;
}

bool instance_is_terminated(const Instance *instances, size_t n, const char *id, usec_t age) {
        const Instance *instance = instance_find(instances, n, id);

        return instance ? instance->state == INSTANCE_TERMINATED : age > UNKNOWN_MEANS_TERMINATED;
}

int version_minor(const char *version) {
        const char *minor = startswith(version, "v1.");

        if (!minor)
                minor = startswith(version, "1.");
        if (!minor || !isdigit((unsigned char) *minor))
                return -1;

        long n = strtol(minor, NULL, 10);
        return n < 1000 ? 1000 + (int) n : -1;
}

const char *version_objection(Role role, const char *joiner, const char *oldest) {
        int theirs = version_minor(joiner), ours = version_minor(oldest);

        if (theirs < 0 || ours < 0)
                return "one of them is not a version that muster knows";
        if (role == ROLE_CONTROL_PLANE && theirs > ours + 1)
                return "a control-plane node may be at most one minor version ahead; upgrade a version at a time";
        if (role == ROLE_CONTROL_PLANE)
                return theirs < ours ? "a control-plane node may not be behind; use a newer image" : NULL;

        if (theirs > ours)
                return "a worker may not be ahead; upgrade the control plane first";
        if (theirs < FIRST_WITH_WORKERS)
                return "MicroK8s has workers only from 1.23";
        if (theirs < FIRST_WITH_CERTIFICATES && ours >= FIRST_WITH_CERTIFICATES)
                return "a node older than 1.28 cannot join a cluster of 1.28 or later; use a newer image";
        if (theirs < ours - (ours >= FIRST_WITH_CERTIFICATES ? 3 : 2))
                return "a worker that far behind is beyond Kubernetes' version skew; use a newer image";
        return NULL;
}
