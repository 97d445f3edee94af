#pragma once

/* The rules about who is in the control plane and who is dead, as plain functions. */

#include "model/datastore.h"
#include "model/roster.h"

const Member *members_find(const Members *members, const char *address);

/* The first member, other than the one at `address`, that did not answer its probe. */
const Member *members_find_silent(const Members *members, const char *address);

/* Whether the others can do without the member at `address`: they all answer, and the roles have settled. If not,
 * `why` completes "Waiting for ...". */
bool members_can_spare(const Members *members, const char *address, char why[static REASON_SIZE]);

/* The same, for a member that will not hand over its vote first. */
bool members_can_lose(const Members *members, const char *address, char why[static REASON_SIZE]);

/* Whether most voters would still answer once the member at `address` has handed over its vote and stopped, even if
 * a voter at `rival` stops too. */
bool members_keep_quorum(const Members *members, const char *address, const char *rival);

/* Of ACTION_MEMBERS: the shell works, and found no leader. */
bool error_is_leaderless(int error);

/* Whether most voters answered their probe. A leader that has lost them goes on listing them for some seconds. */
bool members_have_majority(const Members *members);

/* Whether there are three voters or more, and all answered. */
bool members_have_all_voters(const Members *members);

/* Where the roster gives no turn, the clock that all members share gives each a slot, in the order of dqlite's list.
 * Returns how long this one has to wait, which is 0 during the first third of its slot. */
usec_t members_slot_wait(const Members *members, const char *address, usec_t slot, usec_t aws_now);

/* EC2 says so, or no longer knows an instance that was recorded long ago. `instances` is a successful answer to a
 * question that named it. */
bool instance_is_terminated(const Instance *instances, size_t n, const char *id, usec_t age);
