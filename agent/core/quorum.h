#pragma once

/* The rules about dqlite's members and about versions, as plain functions. */

#include "core/kubernetes.h"
#include "core/roster.h"

const Member *members_find(const Members *members, const char *address);

/* The first member, other than the one at `address`, that did not answer its probe. */
const Member *members_find_silent(const Members *members, const char *address);

/* Whether the others can do without the member at `address`: they all answer, and the roles have settled. If not,
 * `why` completes "Waiting for ...". */
bool members_can_spare(const Members *members, const char *address, char why[static REASON_SIZE]);

/* The entry, other than this instance's, that is joining or leaving. */
const Entry *roster_in_transit(const Roster *roster, const char *except_instance);

/* EC2 says so, or no longer knows an instance that was recorded long ago. `instances` is a successful answer to a
 * question that named it. */
bool instance_is_terminated(const Instance *instances, size_t n, const char *id, usec_t age);
const Instance *instance_find(const Instance *instances, size_t n, const char *id);

/* "v1.34.3" gives 1034; anything else -1. */
int version_minor(const char *version);

/* NULL if a node of this version may join a cluster whose oldest control-plane node has `oldest`; else the rule. */
const char *version_objection(Role role, const char *joiner, const char *oldest);
