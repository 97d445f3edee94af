#include "store/state-file.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

enum {
        STATE_FORMAT = 1,
        STATE_SIZE_MAX = 64 * 1024,
};

#define CALENDAR_MS_MAX (INT64_C(1) << 44) /* five centuries, and far from any overflow */

/* What is written stays within what is read, or one odd reply would make the whole file count as damaged. */
#define TIME_MAX INT64_C(9000000000000000) /* about the last of JSON's exact numbers */
#define SPAN_MAX (48 * USEC_PER_HOUR)

typedef enum FieldKind {
        FIELD_BOOL,
        FIELD_TEXT,
        FIELD_COUNT,
        FIELD_NUMBER,
        FIELD_SPAN,
        FIELD_TIME,
        FIELD_ENUM,
} FieldKind;

typedef struct Field {
        const char *key; /* part of the format: a member may be renamed, its key may not */
        FieldKind kind;
        size_t offset, size;
        const char *const *names;
} Field;

static const char *const standings[] = { "outside", "join-ran", "inside", "stopping", "left", NULL };
static const char *const stages[] = { "none", "pre-drain", "pods", "volumes", "targets", "post-drain", "done", NULL };
static const char *const data_stages[] = { "in-use",  "restoring",  "restored",  "closing", "pledged",
                                           "stopped", "recovering", "recovered", NULL };
static const char *const permit_kinds[] = { "none", "reboot", "replace", NULL };
static const char *const registrations[] = { "out", "unsure", "in", NULL };

_Static_assert(sizeof(Standing) == sizeof(int) && sizeof(DrainStage) == sizeof(int) &&
                       sizeof(Registration) == sizeof(int) && sizeof(DataStage) == sizeof(int) &&
                       sizeof(PermitKind) == sizeof(int),
               "FIELD_ENUM copies an int");

#define AT(member) .offset = offsetof(Saved, member), .size = sizeof(((Saved *) NULL)->member)

static const Field fields[] = {
        { "instance", FIELD_TEXT, AT(self.instance) },
        { "was_damaged", FIELD_BOOL, AT(join.lost_state) },
        { "was_cloned", FIELD_BOOL, AT(join.was_cloned) },
        { "discovered", FIELD_BOOL, AT(self.discovered) },
        { "group", FIELD_TEXT, AT(self.group) },
        { "cluster", FIELD_TEXT, AT(self.cluster) },
        { "node", FIELD_TEXT, AT(join.node) },
        { "launch_hook_timeout", FIELD_SPAN, AT(self.hooks.launch) },
        { "terminate_hook_timeout", FIELD_SPAN, AT(self.hooks.terminate) },
        { "launch_since", FIELD_TIME, AT(self.launch_since) },
        { "terminate_since", FIELD_TIME, AT(self.terminate_since) },
        { "standing", FIELD_ENUM, AT(join.standing), .names = standings },
        { "join_deadline", FIELD_TIME, AT(join.deadline) },
        { "disk_id", FIELD_TEXT, AT(microk8s.disk_id) },
        { "generation", FIELD_TEXT, AT(microk8s.generation) },
        { "own_generation", FIELD_TEXT, AT(microk8s.own_generation) },
        { "refound", FIELD_BOOL, AT(microk8s.refound) },
        { "pre_join_done", FIELD_BOOL, AT(join.pre_join_done) },
        { "tagged", FIELD_BOOL, AT(microk8s.tagged) },
        { "domain_set", FIELD_BOOL, AT(microk8s.domain_set) },
        { "settled", FIELD_BOOL, AT(microk8s.settled) },
        { "was_ready", FIELD_BOOL, AT(join.was_ready) },
        { "post_join_done", FIELD_BOOL, AT(join.post_join_done) },
        { "awaits_taints", FIELD_BOOL, AT(join.awaits_taints) },
        { "bootstrap_boot", FIELD_TEXT, AT(eks.bootstrap_boot) },
        { "ready_boot", FIELD_TEXT, AT(join.ready_boot) },
        { "targets", FIELD_ENUM, AT(self.targets), .names = registrations },
        { "foreign_table", FIELD_TEXT, AT(self.foreign_table) },
        { "revivals", FIELD_COUNT, AT(microk8s.revivals) },
        { "revived_at", FIELD_TIME, AT(microk8s.revived_at) },
        { "adopted", FIELD_BOOL, AT(joule.adopted) },
        { "first_node", FIELD_BOOL, AT(joule.first_node) },
        { "self_protected", FIELD_BOOL, AT(joule.self_protected) },
        { "failure", FIELD_TEXT, AT(self.failure) },
        { "failure_told", FIELD_BOOL, AT(self.failure_told) },
        { "replace", FIELD_BOOL, AT(self.replace) },
        { "replaced", FIELD_BOOL, AT(self.replaced) },
        { "signalled", FIELD_BOOL, AT(self.signalled) },
        { "signal_deadline", FIELD_TIME, AT(self.signal_deadline) },
        { "spot_since", FIELD_TIME, AT(self.spot.since) },
        { "spot_until", FIELD_TIME, AT(self.spot.until) },
        { "maintenance_since", FIELD_TIME, AT(self.maintenance.since) },
        { "maintenance_until", FIELD_TIME, AT(self.maintenance.until) },
        { "teardown_since", FIELD_TIME, AT(depart.teardown.since) },
        { "teardown_until", FIELD_TIME, AT(depart.teardown.until) },
        { "others_stay", FIELD_BOOL, AT(depart.others_stay) },
        { "notice_boot", FIELD_TEXT, AT(self.notice_boot) },
        { "maintenance_done", FIELD_TEXT, AT(self.maintenance_done) },
        { "rebalance_seen", FIELD_BOOL, AT(self.rebalance_seen) },
        { "rebalance_until", FIELD_TIME, AT(self.rebalance_until) },
        { "relieved", FIELD_BOOL, AT(depart.has_successor) },
        { "cordoned", FIELD_BOOL, AT(depart.cordoned) },
        { "drain", FIELD_ENUM, AT(depart.drain), .names = stages },
        { "drain_since", FIELD_TIME, AT(depart.drain_since) },
        { "volumes_since", FIELD_TIME, AT(depart.volumes_since) },
        { "wait_since", FIELD_TIME, AT(depart.wait_since) },
        { "waited_until", FIELD_TIME, AT(depart.waited_until) },
        { "awaits", FIELD_BOOL, AT(depart.awaits) },
        { "pressed", FIELD_BOOL, AT(depart.pressed) },
        { "going", FIELD_BOOL, AT(depart.going) },
        { "marked", FIELD_BOOL, AT(microk8s.marked) },
        { "withdrawn", FIELD_BOOL, AT(depart.finished) },
        { "deleted_since", FIELD_TIME, AT(depart.deleted_since) },
        { "control_plane_ends", FIELD_BOOL, AT(depart.control_plane_ends) },
        { "data_stage", FIELD_ENUM, AT(backup.stage), .names = data_stages },
        { "closing_since", FIELD_TIME, AT(backup.closing_since) },
        { "epoch_claim", FIELD_TEXT, AT(backup.claim) },
        { "archive", FIELD_TEXT, AT(backup.archive) },
        { "data_from", FIELD_NUMBER, AT(backup.data_from) },
        { "revision_floor", FIELD_NUMBER, AT(backup.floor) },
        { "pledged_revision", FIELD_NUMBER, AT(backup.pledged) },
        { "restored", FIELD_BOOL, AT(backup.restored) },
        { "cloned", FIELD_BOOL, AT(backup.cloned) },
        { "shutdown_since", FIELD_TIME, AT(self.shutdown.since) },
        { "shutdown_until", FIELD_TIME, AT(self.shutdown.until) },
        { "shutdown_boot", FIELD_TEXT, AT(self.shutdown_boot) },
        { "absent", FIELD_BOOL, AT(microk8s.absent) },
        { "not_ready_since", FIELD_TIME, AT(repair.not_ready_since) },
        { "restarted_at", FIELD_TIME, AT(repair.restarted_at) },
        { "vetoed", FIELD_BOOL, AT(repair.vetoed) },
        { "started_at", FIELD_TIME, AT(repair.started_at) },
        { "started_boot", FIELD_TEXT, AT(repair.started_boot) },
        { "listed", FIELD_BOOL, AT(repair.listed) },
        { "permit", FIELD_ENUM, AT(repair.permit), .names = permit_kinds },
        { "ordered_at", FIELD_TIME, AT(repair.ordered_at) },
        { "reboot_asked_boot", FIELD_TEXT, AT(repair.asked_boot) },
        { "ordered_boot", FIELD_TEXT, AT(repair.ordered_boot) },
        { "rebooted_at", FIELD_TIME, AT(repair.rebooted_at) },
        { "reboot_not_before", FIELD_TIME, AT(repair.reboot_not_before) },
        { "replace_not_before", FIELD_TIME, AT(repair.replace_not_before) },
};

static cJSON *field_encode(const Field *field, const void *value) {
        switch (field->kind) {
        case FIELD_BOOL:
                return cJSON_CreateBool(*(const bool *) value);
        case FIELD_TEXT:
                return cJSON_CreateString(value);
        case FIELD_ENUM:
                return cJSON_CreateString(field->names[*(const int *) value]);
        case FIELD_COUNT:
                return cJSON_CreateNumber(*(const unsigned *) value);
        case FIELD_NUMBER:
                return cJSON_CreateNumber((double) CLAMP(*(const int64_t *) value, 0, TIME_MAX));
        case FIELD_SPAN:
                return cJSON_CreateNumber((double) MIN(*(const usec_t *) value, SPAN_MAX));
        case FIELD_TIME:
                break;
        }
        return cJSON_CreateNumber((double) CLAMP(*(const usec_t *) value, -TIME_MAX, TIME_MAX));
}

cJSON *state_encode(const Saved *saved, const Moment *now) {
        cJSON *json = cJSON_CreateObject();

        cJSON_AddNumberToObject(json, "format", STATE_FORMAT);
        cJSON_AddStringToObject(json, "boot_id", now->boot_id);
        cJSON_AddNumberToObject(json, "booted_at_ms", (double) (int64_t) ((now->realtime - now->boottime) / 1000));
        FOREACH(field, fields, ELEMENTSOF(fields))
                cJSON_AddItemToObject(json, field->key, field_encode(field, (const char *) saved + field->offset));

        cJSON *causes = cJSON_AddArrayToObject(json, "causes"), *peers = cJSON_AddArrayToObject(json, "peers");
        for (Cause cause = 0; cause < N_CAUSES; cause++)
                if (saved->depart.causes[cause])
                        cJSON_AddItemToArray(causes, cJSON_CreateString(cause_to_string(cause)));
        FOREACH(peer, saved->microk8s.peers, saved->microk8s.n_peers)
                cJSON_AddItemToArray(peers, cJSON_CreateString(peer->text));
        return json;
}

static bool field_decode(const Field *field, const cJSON *json, usec_t shift, void *value) {
        usec_t number = json_integer(json, INT64_MIN);

        switch (field->kind) {
        case FIELD_BOOL:
                *(bool *) value = cJSON_IsTrue(json);
                return cJSON_IsBool(json);
        case FIELD_TEXT:
                return json_text(value, field->size, json);
        case FIELD_ENUM:
                STRV_FOREACH(name, field->names)
                        if (streq(*name, cJSON_GetStringValue(json))) {
                                *(int *) value = (int) (name - field->names);
                                return true;
                        }
                return false;
        case FIELD_COUNT:
                *(unsigned *) value = (unsigned) number;
                return number >= 0 && number <= UINT_MAX;
        case FIELD_NUMBER:
                *(int64_t *) value = number;
                return number >= 0 && number <= TIME_MAX;
        case FIELD_SPAN:
                *(usec_t *) value = number;
                /* AWS counts in seconds, and a hook's timeout sets the pace of its heartbeats. */
                return number == 0 || (number >= USEC_PER_SEC && number <= SPAN_MAX);
        case FIELD_TIME:
                break;
        }
        if (number == INT64_MIN)
                return false;
        /* A time before this boot is negative, and 0 stays unset. */
        *(usec_t *) value = number == 0 ? 0 : number + shift == 0 ? 1 : number + shift;
        return true;
}

int state_decode(const cJSON *json, const Moment *now, Saved *ret) {
        int64_t format = json_integer(json_at(json, "format"), 0);
        int64_t booted_at_ms = json_integer(json_at(json, "booted_at_ms"), INT64_MIN);
        const cJSON *item;
        Saved saved = { 0 };

        if (format > STATE_FORMAT)
                return -EPROTONOSUPPORT;
        if (format < 1 || booted_at_ms < -CALENDAR_MS_MAX || booted_at_ms > CALENDAR_MS_MAX ||
            isempty(json_string(json, "instance")))
                return -EBADMSG;

        usec_t shift = 0;
        if (!streq(json_string(json, "boot_id"), now->boot_id))
                shift = booted_at_ms * 1000 - (now->realtime - now->boottime);

        /* A missing key is a field that an earlier version did not have; an unknown one is a later version's. */
        FOREACH(field, fields, ELEMENTSOF(fields)) {
                item = json_at(json, field->key);
                if (item && !field_decode(field, item, shift, (char *) &saved + field->offset))
                        return -EBADMSG;
        }

        const cJSON *causes = json_at(json, "causes"), *peers = json_at(json, "peers");
        cJSON_ArrayForEach(item, causes)
                for (Cause cause = 0; cause < N_CAUSES; cause++)
                        saved.depart.causes[cause] |= streq(cJSON_GetStringValue(item), cause_to_string(cause));
        cJSON_ArrayForEach(item, peers)
                if (saved.microk8s.n_peers == ELEMENTSOF(saved.microk8s.peers) ||
                    !json_text(saved.microk8s.peers[saved.microk8s.n_peers++].text, sizeof(Address), item))
                        return -EBADMSG;

        *ret = saved;
        return 0;
}

/* It has no times, and so changes only a few times in a node's life. None is better than one that is out of date. */
static void place_save(const Saved *saved) {
        _cleanup_free_ char *path = root_path(PLACE_FILE), *old = NULL;
        Saved place;

        if (saved_place(saved, &place)) {
                _cleanup_json_ cJSON *json = state_encode(&place, &(Moment){ .boot_id = "" });
                _cleanup_free_ char *text = json_format(json);

                if ((file_read(path, STATE_SIZE_MAX, &old, NULL) >= 0 && streq(old, text)) ||
                    file_write_atomic(path, text, 0600) >= 0)
                        return;
        }
        (void) unlink(path);
}

static void place_load(Saved *ret) {
        _cleanup_free_ char *path = root_path(PLACE_FILE), *text = NULL;
        size_t size = 0;
        Saved found;

        if (file_read(path, STATE_SIZE_MAX, &text, &size) < 0)
                return;

        _cleanup_json_ cJSON *json = json_parse(text, size);
        if (state_decode(json, &(Moment){ .boot_id = "" }, &found) < 0)
                log_warning("Ignoring %s, which this muster cannot read.", path);
        else
                *ret = found;
}

void state_file_save(SpareFile *file, const Saved *saved, const char *boot_id) {
        _cleanup_json_ cJSON *json = state_encode(saved, &(Moment){ boot_id, clock_boottime(), clock_realtime() });
        _cleanup_free_ char *text = json_format(json);

        place_save(saved);
        spare_file_write(file, STATE_FILE, text, 0600);
}

int state_file_load(const char *boot_id, Saved *ret) {
        _cleanup_free_ char *path = root_path(STATE_FILE), *aside = root_path(STATE_FILE ".damaged"), *text = NULL;
        size_t size = 0;

        *ret = (Saved){ 0 };
        int r = file_read(path, STATE_SIZE_MAX, &text, &size);
        if (r == -ENOENT) {
                place_load(ret);
                return 0;
        }
        if (r < 0 && r != -EFBIG)
                return log_error_errno(r, "Cannot read %s: %m", path);

        _cleanup_json_ cJSON *json = json_parse(text, size);
        r = state_decode(json, &(Moment){ boot_id, clock_boottime(), clock_realtime() }, ret);
        if (r == -EPROTONOSUPPORT)
                return log_error_errno(r,
                                       "%s was written by a later muster, and this one (%s) cannot read it. "
                                       "Install the later version again.",
                                       path, MUSTER_VERSION);
        if (r < 0) {
                log_error("%s is damaged. Keeping it as %s, and starting afresh.", path, aside);
                ret->join.lost_state = true;
                place_load(ret);
                /* It also stays in place until the first save, or a restart before that would forget the damage. */
                (void) unlink(aside);
                if (link(path, aside) < 0)
                        log_warning_errno(errno, "Cannot keep the damaged state file: %m");
        }
        return 0;
}
