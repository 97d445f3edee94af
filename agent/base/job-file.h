#pragma once

/* A job is one root-only file, which holds one JSON object at a time:
 *
 *   {"argv", "environment", "timeout", "deadline"}    written by the daemon; the deadline is for the start
 *   {"timeout", "deadline"}                           while the command runs, so that its arguments are gone
 *   {"error", "status", "output", ...}                the outcome
 *
 * Only the holder of its lock writes or unlinks it. The supervisor holds the lock from before it reads the command
 * until it exits, so a command runs once however many supervisors were started, and the kernel tells of a supervisor's
 * death. The file is unlinked as soon as it has the outcome: waiters read that through descriptors that they already
 * hold, and with no waiter nothing stays.
 *
 * After an upgrade the daemon and the supervisor differ in version. Add fields, but never change one. */

#include <sys/types.h>

#include "base/json.h"
#include "base/process.h"

/* How late a supervisor may be, at its start and after the command's timeout. */
#define JOB_GRACE (30 * USEC_PER_SEC)

typedef struct JobFile {
        char *path;
        int fd;
} JobFile;

int job_file_open(const char *name, bool create, JobFile *ret);
void job_file_close(JobFile *file);

/* -EAGAIN if another process holds the lock; -ESTALE if the file was unlinked since it was opened. */
int job_file_lock(const JobFile *file);
void job_file_unlock(const JobFile *file);

/* The other process that holds the lock; 0 if none does, and -1 if it cannot be named. */
pid_t job_file_holder(const JobFile *file);

/* NULL while it is being rewritten. */
cJSON *job_file_read(const JobFile *file);

/* These need the lock. */
int job_file_put_command(const JobFile *file, const Command *command);
int job_file_put_running(const JobFile *file, usec_t timeout);
int job_file_put_outcome(const JobFile *file, const Outcome *outcome);

bool job_state_is_command(const cJSON *state);
bool job_state_is_overdue(const cJSON *state);

/* It points into `state`. Its error is -EOWNERDEAD if that is no outcome. */
Outcome job_state_outcome(const cJSON *state);
