#include "base/job-file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/strv.h"

enum {
        ERRNO_MAX = 4095,
        JOB_NAME_MAX = 100,
        JOB_FILE_MAX = 1024 * 1024, /* both outputs fit, with every byte escaped */
};

static bool job_name_is_valid(const char *name) {
        size_t n = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");

        return name[n] == '\0' && n <= JOB_NAME_MAX && isalnum((unsigned char) name[0]);
}

int job_file_open(const char *name, bool create, JobFile *ret) {
        if (!job_name_is_valid(name))
                return -EINVAL;

        _cleanup_free_ char *directory = root_path(RUNTIME_DIR "/jobs"), *path = xasprintf("%s/%s", directory, name);
        int r = create ? directory_make(directory, 0700) : 0;
        if (r < 0)
                return r;

        int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), 0600);
        if (fd < 0)
                return -errno;
        *ret = (JobFile){ .path = TAKE_PTR(path), .fd = fd };
        return 0;
}

void job_file_close(JobFile *file) {
        if (file->path)
                close(file->fd);
        free(TAKE_PTR(file->path));
}

/* A POSIX lock, unlike flock(), names its holder, can be tested without taking it, and does not pass to children. */
int job_file_lock(const JobFile *file) {
        struct stat st;

        if (fcntl(file->fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
                return errno == EACCES ? -EAGAIN : -errno;
        if (fstat(file->fd, &st) == 0 && st.st_nlink > 0)
                return 0;
        job_file_unlock(file);
        return -ESTALE;
}

void job_file_unlock(const JobFile *file) {
        (void) fcntl(file->fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK });
}

pid_t job_file_holder(const JobFile *file) {
        struct flock lock = { .l_type = F_WRLCK };

        if (fcntl(file->fd, F_GETLK, &lock) < 0)
                return -1;
        if (lock.l_type == F_UNLCK)
                return 0;
        return lock.l_pid > 0 ? lock.l_pid : -1;
}

cJSON *job_file_read(const JobFile *file) {
        struct stat st;

        if (fstat(file->fd, &st) < 0 || st.st_size > JOB_FILE_MAX)
                return NULL;

        _cleanup_secret_ char *text = new_array(char, (size_t) st.st_size + 1);
        ssize_t n = pread(file->fd, text, (size_t) st.st_size, 0);
        return n > 0 ? json_parse(text, (size_t) n) : NULL;
}

static int job_file_put(const JobFile *file, const cJSON *state) {
        _cleanup_secret_ char *text = json_format(state);

        if (strlen(text) > JOB_FILE_MAX)
                return -E2BIG;
        /* Not to nothing: on a full disk, another writer could take the block that this would free. */
        if (ftruncate(file->fd, 1) < 0 || lseek(file->fd, 0, SEEK_SET) < 0)
                return -errno;
        return fd_write_all(file->fd, text, strlen(text));
}

static cJSON *state_new(usec_t timeout, usec_t time_left) {
        cJSON *state = cJSON_CreateObject();

        timeout = CLAMP(timeout, 0, 1000 * USEC_PER_HOUR); /* keeps USEC_NEVER within JSON's exact numbers */
        cJSON_AddNumberToObject(state, "timeout", (double) timeout);
        cJSON_AddNumberToObject(state, "deadline", (double) (clock_boottime() + time_left + JOB_GRACE));
        return state;
}

static void strings_add(cJSON *state, const char *key, const char *const *strings) {
        cJSON *array = cJSON_AddArrayToObject(state, key);

        STRV_FOREACH(s, strings)
                cJSON_AddItemToArray(array, cJSON_CreateStringReference(*s));
}

int job_file_put_command(const JobFile *file, const Command *command) {
        /* A transient unit inherits nothing from us, and the command may need the proxy variables. */
        _cleanup_strv_ char **environment = process_environment(command->environment);
        _cleanup_json_ cJSON *state = state_new(command->timeout, 0);

        strings_add(state, "argv", command->argv);
        strings_add(state, "environment", STRV_CONST(environment));
        return job_file_put(file, state);
}

int job_file_put_running(const JobFile *file, usec_t timeout) {
        _cleanup_json_ cJSON *state = state_new(timeout, timeout);

        return job_file_put(file, state);
}

int job_file_put_outcome(const JobFile *file, const Outcome *outcome) {
        _cleanup_json_ cJSON *state = state_new(outcome->timeout, 0);

        cJSON_AddNumberToObject(state, "error", outcome->error);
        cJSON_AddNumberToObject(state, "status", outcome->status);
        cJSON_AddStringToObject(state, "output", outcome->output);
        cJSON_AddStringToObject(state, "errors", outcome->errors);
        cJSON_AddBoolToObject(state, "truncated", outcome->truncated);

        int r = job_file_put(file, state);
        if (r == -ENOSPC) { /* how it ended matters more than what it said */
                cJSON_DeleteItemFromObjectCaseSensitive(state, "output");
                cJSON_DeleteItemFromObjectCaseSensitive(state, "errors");
                cJSON_ReplaceItemInObjectCaseSensitive(state, "truncated", cJSON_CreateTrue());
                r = job_file_put(file, state);
        }
        (void) unlink(file->path);
        return r;
}

bool job_state_is_command(const cJSON *state) {
        return cJSON_GetArraySize(json_at(state, "argv")) > 0;
}

bool job_state_is_overdue(const cJSON *state) {
        return clock_boottime() > json_integer(json_at(state, "deadline"), USEC_NEVER);
}

/* A cast would turn some nonsense into 0, which is success. */
static int int_within(const cJSON *json, int low, int high, int fallback) {
        int64_t value = json_integer(json, fallback);

        return value >= low && value <= high ? (int) value : fallback;
}

Outcome job_state_outcome(const cJSON *state) {
        const char *output = json_string(state, "output"), *errors = json_string(state, "errors");

        return (Outcome){
                .error = int_within(json_at(state, "error"), -ERRNO_MAX, 0, -EOWNERDEAD),
                .status = int_within(json_at(state, "status"), 0, UINT8_MAX, -1),
                .output = output ? output : "",
                .errors = errors ? errors : "",
                .truncated = json_true(state, "truncated"),
                .timeout = json_integer(json_at(state, "timeout"), 0),
        };
}
