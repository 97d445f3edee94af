#include "model/saved.h"

#include <string.h>

bool saved_place(const Saved *saved, Saved *ret) {
        const Microk8sSaved *s = &saved->microk8s;
        bool is_inside = saved->join.standing == STANDING_INSIDE || saved->join.standing == STANDING_STOPPING;

        /* The second case is the record itself, while the node has yet to take its place again. */
        bool has_place = is_inside || (saved->join.standing == STANDING_OUTSIDE && saved->join.lost_state);

        *ret = (Saved){ .join.lost_state = true };
        TEXT_SET(ret->self.instance, saved->self.instance);
        TEXT_SET(ret->microk8s.disk_id, s->disk_id);
        if (has_place) {
                TEXT_SET(ret->microk8s.generation, s->generation);
                ret->microk8s.settled = s->settled && !isempty(s->generation);
                ret->microk8s.n_peers = s->n_peers;
                memcpy(ret->microk8s.peers, s->peers, sizeof s->peers);
        }
        if (ret->microk8s.settled && saved->backup.stage >= DATA_STOPPED) {
                ret->backup = saved->backup;
                ret->backup.closing_since = 0;
        }
        /* Its data has been given up, and must not pass for a cluster's only copy. */
        if (saved->join.standing == STANDING_LEFT && saved->self.replace) {
                ret->join.standing = STANDING_LEFT;
                ret->self.replace = true;
                ret->microk8s.tagged = s->tagged;
                TEXT_SET(ret->self.failure, saved->self.failure);
        }
        return !isempty(ret->microk8s.disk_id) || !isempty(ret->microk8s.generation);
}
