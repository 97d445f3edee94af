/* What the operator does for the cluster's data, and whether muster had a reason to wait for it. */

#include <errno.h>

#include "parts.h"

enum {
        FRESH_INTERVALS = 4,
};

/* muster dates the loss by the lease: by its last look at the quorum or, after the first release, by its expiry. */
#define LOSS_IS_DATED_WITHIN (30 * SEC)

static void upgrade_all(void) {
        FOREACH_LIVING(m)
                if (m->is_released && operator_may(UNDO_RELEASE, m)) {
                        note(m, "* the operator upgrades muster");
                        m->is_released = false;
                        daemon_kill(m, SEC);
                }
}

static void mend_later_archives(Machine *m) {
        const Bucket *buckets[] = { &world.bucket, &world.source };

        FOREACH(bucket, buckets, ELEMENTSOF(buckets))
                for (Object *object = (*bucket)->objects; object; object = object->next)
                        if (object->defect == -EPROTONOSUPPORT)
                                object->defect = 0;
        daemon_obey(m, VERB_RETRY);
}

static void use_new_prefix(void) {
        note(NULL, "* the operator gives backup.to a new prefix");
        for (Object *object = world.bucket.objects; object; object = object->next)
                object->is_given_up = object->is_deleted = true;
        world.bucket.head = (Head){ 0 };
}

static bool workers_run(void) {
        FOREACH_LIVING(m)
                if (m->enrolled.value == ENROLLED_WORKER && m->state.value != INSTANCE_TERMINATED)
                        return true;
        return false;
}

static const Object *newest_undamaged(const Bucket *bucket) {
        FOREACH(archive, bucket->head.archives, bucket->head.n_archives) {
                const Object *object = bucket_find(bucket, archive->id);

                if (object && !object->is_deleted && object->defect != -EBADMSG)
                        return object;
        }
        return NULL;
}

static bool has_archives(const Bucket *bucket) {
        for (const Object *object = bucket->objects; object; object = object->next)
                if (!object->is_deleted)
                        return true;
        return false;
}

/* When that cluster, or one that went on from it, last had its quorum. */
static usec_t lost_at(const Store *origin) {
        usec_t at = 0;

        FOREACH(store, world.stores, world.n_stores)
                if ((*store)->origin == origin)
                        at = MAX(at, (*store)->data.at);
        return at;
}

static Row reason_to_accept(const Machine *m, const Object *backup) {
        usec_t stale_at = backup->archive.taken + FRESH_INTERVALS * m->fleet->settings.backup_interval;
        usec_t loss = lost_at(backup->store->origin);

        if (!workers_run() || (backup->archive.final && !backup->store->heir && backup == bucket_newest()))
                return PERSON_ACCEPTS_BACKUP;
        if (loss + LOSS_IS_DATED_WITHIN > stale_at)
                return WAIT_OLD_BACKUP;
        return world.lease.quorum_at == 0 && world.now > stale_at ? WAIT_UNDATED_LOSS : PERSON_ACCEPTS_BACKUP;
}

static Row reason_to_refound(const Machine *m, const Bucket *bucket) {
        if (!m->fleet->settings.has_backups)
                return workers_run() ? WAIT_NO_BUCKET : PERSON_REFOUNDS;
        if (m->is_released)
                return UNDO_RELEASE;
        if (bucket->head.n_archives > 0)
                return newest_undamaged(bucket) ? PERSON_REFOUNDS : WAIT_ALL_DAMAGED;
        if (isempty(bucket->head.etag) && has_archives(bucket))
                return WAIT_NO_INDEX;
        return workers_run() ? WAIT_NO_BACKUP : PERSON_REFOUNDS;
}

static void operator_mind_founder(Machine *m) {
        const Head *own = &world.bucket.head;
        bool clones = m->fleet->settings.has_restore_source && own->n_archives == 0 &&
                      (own->n_epochs == 0 || own->epochs[0].kind == EPOCH_CLONED) &&
                      !(isempty(own->etag) && has_archives(&world.bucket));
        const Bucket *bucket = clones ? &world.source : &world.bucket;
        const Object *backup = newest_undamaged(bucket);

        if (backup && !isempty(daemon_status(m).recover_plan)) {
                if (operator_may(clones && workers_run() ? WAIT_CLONE : reason_to_accept(m, backup), m))
                        daemon_obey(m, VERB_RECOVER);
        } else if (backup && backup->defect == -EPROTONOSUPPORT && !m->is_released) {
                if (operator_may(WAIT_LATER_BACKUP, m))
                        mend_later_archives(m);
        } else if (reason_to_refound(m, bucket) == UNDO_RELEASE)
                upgrade_all();
        else if (!isempty(daemon_status(m).recover_plan)) { /* it finds the damage only once it may fetch the backup */
                if (operator_may(WAIT_ALL_DAMAGED, m))
                        daemon_obey(m, VERB_RECOVER);
        } else if (operator_may(reason_to_refound(m, bucket), m))
                daemon_obey(m, VERB_REFOUND);
}

void operator_mind_founders(void) {
        FOREACH_LIVING(m)
                if (m->daemon.core && m->daemon.mode == COORDINATION_TABLE && !daemon_is_frozen(m) &&
                    !isempty(daemon_status(m).refound_plan) && !daemon_saved(m)->microk8s.refound)
                        operator_mind_founder(m);
}

/* It has forgotten that only its start was left to do. */
static bool is_forgetful_survivor(const Machine *m) {
        return m->has_lost_state && m->k8s.stopped_to_recover && m->k8s.store->n_seats == 1 && !m->k8s.store->heir;
}

static bool head_is_of_another_generation(const Machine *m) {
        const char *generation = daemon_saved(m)->microk8s.generation;

        return m->inside && !isempty(daemon_status(m).backup.error) && !isempty(world.bucket.head.etag) &&
               !streq(world.bucket.head.generation, generation);
}

static bool awaits_other_image(const Machine *survivor) {
        const Object *backup = newest_undamaged(&world.bucket);

        return backup && backup->defect == -EPROTONOSUPPORT && backup->data.revision > survivor->k8s.log.revision &&
               daemon_saved(survivor)->backup.stage == DATA_RECOVERING && !isempty(daemon_status(survivor).last_error);
}

static void operator_mind_member(Machine *m) {
        const Status status = daemon_status(m);
        bool asks = m->fleet->settings.on_lost_quorum == ON_LOST_QUORUM_ASK;
        bool is_gathering = status.recovering && world.standstill.kind == STANDSTILL_GATHERING;
        bool may_recover = !isempty(status.recover_plan) && isempty(status.refound_plan) && !status.recovering;

        if (((m->is_released && (status.quorum_unseen || may_recover)) || is_gathering) && chance(200))
                upgrade_all();
        else if (head_is_of_another_generation(m)) {
                if (operator_may(m->k8s.store->origin->is_of_release ? UNDO_RELEASED_FOUNDER : PERSON_NEW_PREFIX, m))
                        use_new_prefix();
        } else if (awaits_other_image(m)) {
                if (operator_may(WAIT_LATER_BACKUP, m))
                        mend_later_archives(m);
        } else if (m->k8s.crash_looping && daemon_says(m, "a dump of this node's data")) {
                if (operator_may(PERSON_ENDS_UNDUMPED, m))
                        machine_terminate(m, false);
        } else if (m->has_lost_state && status.phase == PHASE_READY && m->k8s.node &&
                   isempty(m->k8s.node->view.instance)) {
                if (operator_may(PERSON_ENDS_UNLABELLED, m))
                        fleet_terminate(m);
        } else if (is_forgetful_survivor(m)) {
                if (operator_may(PERSON_STARTS_SURVIVOR, m))
                        microk8s_enable(m, 5 * SEC);
        } else if (may_recover && !m->is_released && operator_may(asks ? WAIT_ASK : PERSON_RECOVERS, m))
                daemon_obey(m, VERB_RECOVER);
}

void operator_mind_data(void) {
        operator_mind_founders();
        FOREACH_LIVING(m)
                if (machine_is_control_plane(m) && m->daemon.core)
                        operator_mind_member(m);
}
