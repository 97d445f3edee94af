/* An operator who leaves a sick node to muster for as long as muster owes it something, and then sees to it. */

#include "parts.h"

#define PATIENCE (6 * MINUTE)

static void faults_mend(void) {
        epidemic_lift();
        update_mend();
}

/* The write came from a daemon of which nothing is left on the disk, after the next one had looked. */
static bool has_unknown_permit(const Machine *m) {
        return permits_find(&world.permits, m->id) && m->chart.lost_state_at != 0 && !daemon_saved(m)->repair.listed &&
               !sickness_afflicts(m);
}

/* N_ROWS if there is none. */
static Row reason_to_retry(const Machine *m) {
        const Status status = daemon_status(m);

        if (startswith(status.waiting_for, "`muster retry`")) {
                const Machine *halter = machine_find(world.permits.halted_by);

                if (halter && halter->state.value == INSTANCE_TERMINATED && halter->chart.permitted_at != 0)
                        return WAIT_HALT;
                if (halter && halter->chart.asleep_at != 0 && halter->chart.permitted_at != 0)
                        return WAIT_HALT_ASLEEP;
                return sickness_afflicts(m) && promise_bar_to_mending(m) == WAIT_LOOP ? WAIT_LOOP : PERSON_RETRIES;
        }
        if (has_unknown_permit(m))
                return PERSON_FREES_PERMIT;
        if (status.repair.reboot_pending &&
            daemon_saved(m)->repair.reboot_not_before > world.now + m->clock_offset + PATIENCE)
                return UNDO_PAUSE;
        return N_ROWS;
}

static void operator_mind_reboot(Machine *m) {
        if (m->k8s.node && m->k8s.node->view.vetoed && operator_may(UNDO_VETO, m))
                sickness_veto(m, false);
        if (daemon_says(m, "a control plane of three nodes") && m->k8s.store->n_seats < 3 &&
            operator_may(WAIT_ONLY_VOTER, m)) {
                faults_mend();
                machine_reboot(m, true);
        }
}

/* It is terminated after its inspection, so its kubelet is not made to register again. */
static bool is_beyond_help(const Machine *m) {
        return m->power == POWER_ON && m->sickness.has_lost_node && daemon_status(m).phase == PHASE_FAILED;
}

static void operator_mind_sickness(Machine *m) {
        if (world.now <= m->chart.ready_at + m->fleet->settings.replace_after + PATIENCE || m->unhealthy ||
            m->state.value != INSTANCE_RUNNING || is_beyond_help(m) || (m->going_since != 0 && !m->inside))
                return;

        Row bar = promise_bar_to_mending(m);
        if (bar == N_ROWS || !operator_may(bar, m))
                return;
        faults_mend();
        sickness_cure_by_hand(m);
}

void operator_mind_repairs(void) {
        FOREACH_LIVING(m) {
                Row reason = reason_to_retry(m);

                if (sickness_afflicts(m))
                        operator_mind_sickness(m);
                if (reason != N_ROWS) {
                        if (chance(200) && operator_may(reason, m)) {
                                faults_mend();
                                daemon_obey(m, VERB_RETRY);
                        }
                } else if (daemon_status(m).repair.reboot_pending && !sickness_afflicts(m) && chance(50))
                        operator_mind_reboot(m);
        }
}
