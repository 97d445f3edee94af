/* What befalls a node that has been well: illnesses, of one node or of all, machines that hang, and kernel updates. */

#include <errno.h>

#include "parts.h"

/* For so long EC2's status checks must fail, before the group replaces the instance. */
#define CHECKS_FAIL_FOR (3 * MINUTE)

void sickness_catch(Machine *m, Illness illness) {
        static const char *const cures[] = { "", "a restart", "a reboot", "nothing" };

        note(m, "* %s, which %s cures", illness.kills_kubelet ? "its kubelet dies" : "falls sick", cures[illness.cure]);
        m->sickness.illness = illness;
}

static void sickness_treat(Machine *m, Cure cure) {
        Sickness *s = &m->sickness;

        if (s->illness.cure != CURE_NEEDLESS && s->illness.cure <= cure) {
                note(m, "* is cured");
                s->illness = (Illness){ 0 };
        }
}

void sickness_delete_node(Machine *m) {
        if (!m->k8s.node)
                return;
        note(m, "* its Node is deleted");
        node_delete(m->k8s.store, m->k8s.node);
        m->k8s.is_registered = m->sickness.has_lost_node = m->sickness.has_ever_lost_node = true;
}

void sickness_veto(Machine *m, bool vetoed) {
        if (!m->k8s.node || m->k8s.node->view.vetoed == vetoed)
                return;
        note(m, "* its Node %s the veto", vetoed ? "gets" : "loses");
        m->k8s.node->view.vetoed = vetoed;
        m->chart.vetoed_at = world.now;
}

bool kubelet_is_down(const Machine *m) {
        return m->sickness.illness.kills_kubelet || world.now < m->sickness.kubelet_up_at;
}

static void kubelet_restart(Machine *m, Cure cure) {
        sickness_treat(m, cure);
        m->sickness.kubelet_up_at = world.now + draw_span(2 * SEC, 10 * SEC);
        m->k8s.is_registered = m->sickness.has_lost_node = false;
}

bool sickness_afflicts(const Machine *m) {
        return m->sickness.illness.cure != CURE_NEEDLESS || (m->sickness.has_lost_node && !m->k8s.node) ||
               m->power == POWER_HUNG;
}

void sickness_cure_by_hand(Machine *m) {
        note(m, "* the operator sees to it");
        if (m->power == POWER_HUNG && m->sickness.kernel != KERNEL_GOOD)
                machine_terminate(m, false);
        else if (m->power == POWER_HUNG)
                machine_start(m);
        m->sickness.kernel = KERNEL_GOOD;
        kubelet_restart(m, CURE_NONE);
}

void epidemic_begin(Epidemic epidemic) {
        note(NULL, "* a fault begins to spread");
        world.epidemic = epidemic;
        FOREACH_LIVING(m)
                m->sickness.catches_at = world.now + draw_span(0, epidemic.spread);
}

void epidemic_lift(void) {
        if (world.epidemic.illness.cure == CURE_NEEDLESS)
                return;
        note(NULL, "* the common fault is gone");
        world.epidemic = (Epidemic){ 0 };
        FOREACH_LIVING(m)
                if (m->sickness.catches_at == USEC_NEVER)
                        sickness_treat(m, CURE_NONE);
}

static void epidemic_tick(Machine *m) {
        const Epidemic *e = &world.epidemic;
        Sickness *s = &m->sickness;

        if (e->lifts_at != 0 && world.now >= e->lifts_at)
                epidemic_lift();
        if (e->illness.cure == CURE_NEEDLESS || (e->fleet && e->fleet != m->fleet) ||
            m->lifecycle.value != LIFECYCLE_IN_SERVICE || m->chart.ready_at == 0)
                return;
        if (s->catches_at == 0 && e->is_inherited)
                s->catches_at = world.now + draw_span(30 * SEC, 3 * MINUTE);
        if (s->catches_at != 0 && world.now >= s->catches_at) {
                s->catches_at = USEC_NEVER;
                sickness_catch(m, e->illness);
        }
}

void update_install(Machine *m, Kernel kernel) {
        note(m, "* gets a %s kernel, and asks for a reboot", kernel == KERNEL_GOOD ? "good" : "bad");
        m->sickness.has_update = true;
        m->sickness.next_kernel = kernel;
        promise_note_wish(m);
}

void update_publish(const Fleet *fleet, Kernel kernel) {
        FOREACH_LIVING(m)
                if ((!fleet || m->fleet == fleet) && m->power == POWER_ON)
                        update_install(m, kernel);
}

void update_mend(void) {
        FOREACH_LIVING(m)
                m->sickness.next_kernel = KERNEL_GOOD;
}

void sickness_boot(Machine *m) {
        Sickness *s = &m->sickness;

        sickness_treat(m, CURE_REBOOT);
        if (s->has_update) {
                s->kernel = s->next_kernel;
                m->chart.updated_at = world.now;
        }
        s->has_update = s->has_lost_node = false;
        if (s->kernel == KERNEL_SICKENS)
                sickness_catch(m, (Illness){ .cure = CURE_NONE });
        else if (s->kernel != KERNEL_GOOD)
                machine_hang(m);
}

void sickness_tick(Machine *m) {
        const Sickness *s = &m->sickness;

        if (m->power == POWER_HUNG && s->kernel == KERNEL_PANICS && world.now >= m->boots_at + CHECKS_FAIL_FOR)
                m->unhealthy = true;
        if (m->power != POWER_ON)
                return;
        epidemic_tick(m);
        if (s->reboots_at == 0 || world.now < s->reboots_at)
                return;

        bool had_quorum = dqlite_is_member(m) && store_has_quorum(m->k8s.store, NULL);
        machine_reboot(m, true);
        if (had_quorum)
                promise_quorum_kept(m, s->reboot_issued_at, had_quorum, "rebooted");
}

void sickness_checkup(Call *call) {
        const Machine *m = call->machine;
        Checkup *checkup = call_alloc(call, 1, sizeof *checkup);

        checkup->reboot_required = m->sickness.has_update;
        if (kubelet_is_down(m) || (machine_runs(m, CLUSTER_EKS) && !m->bootstrapper.has_started_kubelet))
                TEXT_SET(checkup->kubelet, "Kubelet does not answer.");
        call->result.checkup = checkup;
}

void sickness_restart(Call *call) {
        Machine *m = call->machine;

        if (m->k8s.stopped) {
                call_fail(call, -ESRCH, "MicroK8s is stopped");
                return;
        }
        note(m, "* its kubelet is restarted");
        m->chart.n_restarts++;
        kubelet_restart(m, CURE_RESTART);
}

/* All goes on running for some seconds. */
void sickness_reboot(Call *call) {
        Machine *m = call->machine;

        if (m->sickness.reboots_at != 0)
                return;
        promise_note_order(m, call);
        if (dqlite_is_member(m))
                promise_change_begins(m, "reboot");
        m->sickness.reboot_issued_at = call->issued_at;
        m->sickness.reboots_at = world.now + draw_span(SEC, 10 * SEC);
        if (chance(200))
                call_fail(call, -EIO, "the shutdown has cut the command short");
}
