/* `drain --dry-run`: asks the API server, with dryRun, about every eviction that a drain would make. */

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "core/eviction.h"
#include "daemon/daemon.h"
#include "daemon/socket.h"
#include "kube/pod.h"

typedef struct Rehearsal {
        Daemon *daemon;
        Done done;
        char report[CONTROL_REPLY_MAX / 2]; /* room for JSON's escapes */
        size_t n_staying, n_unlisted;
} Rehearsal;

static void report_add(Rehearsal *r, const char *fate, const Pod *pod, const char *note) {
        _cleanup_free_ char *line =
                xasprintf("%-8s %s/%s%s%s", fate, pod->namespace, pod->name, isempty(note) ? "" : ": ", note);
        _cleanup_free_ char *printable = text_printable(line);

        if (strlen(r->report) + strlen(printable) + REASON_SIZE < sizeof r->report)
                TEXT_APPEND(r->report, "%s\n", printable);
        else
                r->n_unlisted++;
}

static bool would_block(const Eviction *eviction) {
        return eviction->outcome == EVICTION_BLOCKED || eviction->outcome == EVICTION_FAILED;
}

static void on_tried(void *userdata, const Result *result) {
        _cleanup_free_ Rehearsal *r = userdata;
        size_t n_blocked = 0;

        if (result->error < 0) {
                done_with(r->done, result);
                return;
        }
        FOREACH(eviction, result->evictions, result->n_evictions)
                if (would_block(eviction)) {
                        report_add(r, "blocked", &eviction->pod, eviction->reason);
                        n_blocked++;
                }
        FOREACH(eviction, result->evictions, result->n_evictions)
                if (!would_block(eviction))
                        report_add(r, "evict", &eviction->pod,
                                   eviction->pod.unmanaged  ? "no controller will replace it"
                                   : eviction->pod.critical ? "critical, so last"
                                                            : "");

        if (r->n_unlisted > 0)
                TEXT_APPEND(r->report, "(%zu more are not listed)\n", r->n_unlisted);
        TEXT_APPEND(r->report, "%zu to evict, %zu of them blocked now; %zu left alone. Nothing was changed.",
                    result->n_evictions, n_blocked, r->n_staying);
        done_with(r->done, &(Result){ .text = r->report });
}

static void on_pods(void *userdata, const Result *result) {
        _cleanup_free_ Eviction *evictions = NULL;
        Rehearsal *r = userdata;
        size_t n = 0;

        if (result->error < 0) {
                on_tried(r, result);
                return;
        }
        FOREACH(pod, result->pods, result->n_pods)
                if (pod_exemption(pod)) {
                        report_add(r, "leave", pod, pod_exemption(pod));
                        r->n_staying++;
                } else
                        *APPEND(evictions, n) = (Eviction){ .pod = *pod, .grace = pod->grace };
        kube_pods_evict(r->daemon->cluster.kube, evictions, n, true, (Done){ on_tried, r });
}

void rehearse_drain(Daemon *d, Done done) {
        const Saved *saved = core_saved(d->core);

        if (!d->cluster.kube)
                done_with(done, &(Result){ .text = "With cluster.type = none there are no pods: a drain runs the "
                                                   "pre-drain and post-drain programs. Nothing was changed." });
        else if (!saved || saved->standing != STANDING_INSIDE)
                done_fail(done, -ENOENT, "this node is not in a cluster; see `muster status`");
        else {
                Rehearsal *r = new0(Rehearsal);

                r->daemon = d;
                r->done = done;
                kube_pods_list(d->cluster.kube, saved->node, (Done){ on_pods, r });
        }
}
