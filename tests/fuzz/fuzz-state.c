/* The files that muster wrote itself, and may find damaged or written by another version: the state or its
 * copy beside MicroK8s's data, which the core then starts from, a job's file, the status, the copy of EKS's
 * description, and the note of what kubelet was given.
 *
 * Dictionary: store/state-file.c store/backup-news.c model/cause.c base/job-file.c cli/status.c aws/eks.c */

#include <errno.h>

#include "base/job-file.h"
#include "cli/verbs.h"
#include "cluster/eks/eks.h"
#include "daemon/daemon.h"
#include "fuzz.h"
#include "kube/node.h"
#include "scene.h"
#include "store/state-file.h"

enum {
        STEPS = 120,
        ACTIONS_MAX = 1000, /* in one step */
};

/* The daemon can read what it writes, and finds it the same. */
static void check_rewrite(const Saved *saved) {
        const Moment now = { SCENE_BOOT_ID, FUZZ_BOOTTIME, FUZZ_REALTIME };
        _cleanup_json_ cJSON *written = state_encode(saved, &now), *read = json_reread(state_encode(saved, &now));
        Saved again;

        CHECK(state_decode(read, &now, &again) == 0);
        _cleanup_json_ cJSON *rewritten = state_encode(&again, &now);
        _cleanup_free_ char *first = json_format(written), *second = json_format(rewritten);
        CHECK(streq(first, second));
}

static void actions_answer(Core *core, usec_t now) {
        unsigned n = 0;

        for (Action *action; (action = core_take_action(core)); free(action)) {
                Result result = scene_answer(action, now);

                CHECK(++n < ACTIONS_MAX);
                if (action->type != ACTION_LOG)
                        core_step(
                                core,
                                &(Event){ .type = EVENT_RESULT, .now = now, .action = action->id, .result = &result });
        }
}

static void core_run(const Saved *saved, const char *choices) {
        Verb verb;
        Settings settings = scene_set(choices, &verb);
        Core *core = core_new(&settings, saved, SCENE_BOOT_ID, 1);
        char reply[REASON_SIZE];
        usec_t now = FUZZ_BOOTTIME;

        for (unsigned step = 0; step < STEPS && now < USEC_NEVER; step++, now = core_next_wakeup(core)) {
                core_step(core, &(Event){ .type = EVENT_TIME, .now = now });
                if (step == STEPS / 2)
                        (void) core_obey(core, now, verb, reply);
                actions_answer(core, now);
                CHECK(core_status(core).waiting_for && core_next_wakeup(core) > now);
        }
        check_rewrite(core_saved(core));
        core_free(core);
}

static void state(void) {
        Saved saved;

        file_take(STATE_FILE);
        file_take(PLACE_FILE);
        if (state_file_load(SCENE_BOOT_ID, &saved) < 0 || isempty(saved.self.instance))
                return;

        input_accepted();
        CHECK(saved.microk8s.n_peers <= ELEMENTSOF(saved.microk8s.peers));
        check_rewrite(&saved);
        core_run(&saved, text_take());
}

static void job(void) {
        _cleanup_(job_file_close) JobFile file = { 0 };

        file_take(RUNTIME_DIR "/jobs/job");
        if (job_file_open("job", false, &file) < 0)
                return;

        _cleanup_json_ cJSON *state = job_file_read(&file);
        Outcome outcome = job_state_outcome(state);

        CHECK(outcome.error <= 0 && !isempty(FORMAT_OUTCOME(&outcome)));
        if (outcome.error != -EOWNERDEAD || (job_state_is_command(state) && !job_state_is_overdue(state)))
                input_accepted();
}

static void status(void) {
        file_take(STATUS_FILE);
        verb_status(1, (char *[]){ (char[]){ "status" }, NULL });
        if (!outside_logged_error())
                input_accepted();
}

static void eks_copy(void) {
        Cluster cluster = {
                .config = &(Config){ .settings.type = CLUSTER_EKS },
                .identity = &(Identity){ .instance = FUZZ_INSTANCE },
                .saved = &(Saved){ .self.cluster = "prod" },
                .aws = outside_aws(),
        };

        file_take(STATE_DIR "/eks.json");
        cluster_init(&cluster);
        eks_locate(&cluster, expect(NULL));
        cluster_done(&cluster);
}

static void eks_note(void) {
        _cleanup_free_ NodeSpec *spec = new0(NodeSpec);
        _cleanup_free_ Eks *eks = new0(Eks);
        Cluster cluster = { .identity = &(Identity){ .instance = FUZZ_INSTANCE }, .eks = eks };
        NodeLeftovers leftovers;

        file_take(STATE_DIR "/registration.json");
        eks_registration_recall(&cluster, spec);
        if (!spec->kubelet_labels)
                return;

        const char *text = text_take();
        _cleanup_json_ cJSON *node = json_parse(text, strlen(text));
        _cleanup_json_ cJSON *patch = kube_node_patch_spec(node, spec, EDITOR_KUBELET, &leftovers);
        CHECK_TEXT(eks->kubelet_labels);
        CHECK_TEXT(eks->kubelet_taints);
        CHECK(patch); /* a damaged note must not pass for wrong settings */
        input_accepted();
}

static const Operation operations[] = {
        { "state", state },       { "job", job },           { "status", status },
        { "eks-copy", eks_copy }, { "eks-note", eks_note }, { 0 },
};
TARGET(operations)
