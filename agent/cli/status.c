#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/verbs.h"
#include "daemon/daemon.h"
#include "daemon/socket.h"

enum {
        STATUS_SIZE_MAX = 64 * 1024,
};

/* A user who may not connect cannot tell, and gets null. */
static cJSON *daemon_is_running(void) {
        _cleanup_close_ int fd = control_socket_connect();

        return fd == -EACCES ? cJSON_CreateNull() : cJSON_CreateBool(fd >= 0 || fd == -EAGAIN);
}

static void print_row(const char *title, const char *text) {
        if (!isempty(text))
                printf("%12s: %s\n", title, text);
}

static void status_print(const cJSON *json) {
        char text[NAME_SIZE];
        usec_t t;

        if (cJSON_IsFalse(json_at(json, "running")))
                printf("The daemon is not running; start it with `systemctl start muster`. Its last word was:\n");

        TEXT_SET(text, json_string(json, "phase"));
        if (timestamp_parse(json_string(json, "since"), &t) >= 0)
                TEXT_APPEND(text, " for %s", FORMAT_SPAN((clock_realtime() - t) / USEC_PER_SEC * USEC_PER_SEC));
        print_row("Phase", text);
        print_row("Reason", json_string(json, "reason"));
        print_row("Instance", json_string(json, "instance_id"));
        print_row("Group", json_string(json, "group"));
        print_row("Cluster", json_string(json, "cluster"));
        print_row("Node", json_string(json, "node"));
        print_row("Role", json_string(json, "role"));
        print_row("Leader", json_true(json, "leader") ? "yes" : "no");
        print_row("Waiting for", json_string(json, "waiting_for"));
        if (timestamp_parse(json_string(json, "deadline"), &t) >= 0) {
                TEXT_FORMAT(text, "%s, in %s", FORMAT_TIMESTAMP(t), FORMAT_SPAN(t - clock_realtime()));
                print_row("Deadline", text);
        }
        print_row("Last error", json_string(json, "last_error"));
}

int verb_status(int argc, char **argv) {
        _cleanup_free_ char *path = root_path(STATUS_FILE), *text = NULL;
        int as_json = verb_flag(argc, argv, "--json");
        size_t size = 0;

        if (as_json < 0)
                return EXIT_USAGE;

        int r = file_read(path, STATUS_SIZE_MAX, &text, &size);
        _cleanup_json_ cJSON *json = json_parse(text, size);
        if (!json_string(json, "phase")) {
                if (r == -ENOENT)
                        log_error("The daemon is not running. Start it with: systemctl start muster");
                else
                        log_error_errno(r < 0 ? r : -EBADMSG, "Cannot read %s: %m", path);
                return EXIT_FAILURE;
        }

        cJSON *running = daemon_is_running();
        cJSON_AddItemToObject(json, "running", running);
        if (cJSON_IsFalse(running))
                cJSON_ReplaceItemInObjectCaseSensitive(json, "leader", cJSON_CreateFalse());

        if (as_json) {
                _cleanup_free_ char *line = json_format(json);

                printf("%s\n", line);
        } else
                status_print(json);
        return verb_finish(cJSON_IsFalse(running) ? EXIT_FAILURE : EXIT_SUCCESS);
}
