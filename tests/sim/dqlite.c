/* dqlite's members, with the management of roles that go-dqlite adds: one voter below three members, otherwise three
 * voters and up to three standbys; an adjustment every 30 s; a handover on a clean stop. The dead are never removed.
 * A machine that is off or out of reach is silent, and one whose dqlite is down refuses. */

#include <errno.h>
#include <string.h>

#include "parts.h"

#define ADJUSTMENT_PERIOD (30 * SEC)
#define QUERY_TIMEOUT (5 * SEC)
#define DIAL_TIMEOUT (250 * MSEC)

enum {
        VOTERS = 3,
        STANDBYS = 3,
};

Store *store_new(Machine *first) {
        Store *store = new0(Store);

        store->seats[store->n_seats++] = (Seat){ first->host, first, MEMBER_VOTER };
        store->origin = store;
        store->data = first->k8s.log = first->k8s.applied = (Copy){ 1, world.now };
        *APPEND(world.stores, world.n_stores) = store;
        return store;
}

void store_free(Store *store) {
        nodes_free(store->nodes);
        free(store);
}

Seat *store_seat(Store *store, const Machine *m) {
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine == m)
                        return seat;
        return NULL;
}

Seat *store_seat_at(Store *store, unsigned host) {
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->host == host)
                        return seat;
        return NULL;
}

bool dqlite_is_up(const Machine *m) {
        return m && m->power == POWER_ON && machine_is_control_plane(m) && !m->k8s.stopped && !m->k8s.crash_looping &&
               world.now >= m->k8s.up_at;
}

bool dqlite_is_member(const Machine *m) {
        return m->k8s.store && store_seat(m->k8s.store, m);
}

static bool seat_is_online(const Seat *seat, const Machine *from) {
        return dqlite_is_up(seat->machine) && machines_connect(seat->machine, from);
}

unsigned store_voters(const Store *store) {
        unsigned n = 0;

        FOREACH(seat, store->seats, store->n_seats)
                n += seat->role == MEMBER_VOTER;
        return n;
}

static bool majority_answers(const Store *store, const Machine *from, const Machine *without) {
        unsigned n = 0;

        FOREACH(seat, store->seats, store->n_seats)
                n += seat->role == MEMBER_VOTER && seat->machine != without && seat_is_online(seat, from);
        return 2 * n > store_voters(store);
}

bool store_serves(const Store *store, const Machine *client) {
        return store && world.now >= store->elects_until && majority_answers(store, client, NULL);
}

bool store_has_quorum(const Store *store, const Machine *without) {
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine && majority_answers(store, seat->machine, without))
                        return true;
        return false;
}

static void store_note(const Store *store, const Machine *m, const char *change) {
        static const char *const roles[] = { "voter", "standby", "spare" };
        char text[REASON_SIZE] = "";

        if (!world.recording && !world.echoing)
                return;
        FOREACH(seat, store->seats, store->n_seats)
                TEXT_APPEND(text, " %s=%s%s", seat->machine ? seat->machine->id : "erased", roles[seat->role],
                            dqlite_is_up(seat->machine) ? "" : "(down)");
        note(m, "* dqlite %s:%s", change, text);
}

static unsigned seats_count(const Store *store, const Machine *from, MemberRole role) {
        unsigned n = 0;

        FOREACH(seat, store->seats, store->n_seats)
                n += seat->role == role && seat_is_online(seat, from);
        return n;
}

static Seat *seat_find(Store *store, const Machine *from, MemberRole role, bool online) {
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->role == role && seat->machine != from && seat_is_online(seat, from) == online)
                        return seat;
        return NULL;
}

static unsigned voters_in_zone(const Store *store, const Machine *from, unsigned zone) {
        unsigned n = 0;

        FOREACH(seat, store->seats, store->n_seats)
                n += seat->role == MEMBER_VOTER && seat_is_online(seat, from) && seat->machine->zone == zone;
        return n;
}

/* An online member of a lower role, from a zone without a voter if there is one. */
static Seat *seat_to_promote(Store *store, const Machine *from, MemberRole to) {
        Seat *best = NULL;

        for (MemberRole role = to + 1; role <= MEMBER_SPARE; role++)
                FOREACH(seat, store->seats, store->n_seats)
                        if (seat->role == role && seat_is_online(seat, from)) {
                                if (voters_in_zone(store, from, seat->machine->zone) == 0)
                                        return seat;
                                best = best ? best : seat;
                        }
        return best;
}

/* A voter other than the leader, in a zone that has another. */
static Seat *voter_to_spare(Store *store, const Machine *leader) {
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->role == MEMBER_VOTER && seat->machine != leader && seat_is_online(seat, leader) &&
                    voters_in_zone(store, leader, seat->machine->zone) > 1)
                        return seat;
        return NULL;
}

static bool seat_assign(Seat *seat, MemberRole role) {
        if (seat)
                seat->role = role;
        return seat;
}

static bool roles_adjust_one(Store *store, const Machine *leader) {
        unsigned voters = seats_count(store, leader, MEMBER_VOTER);
        unsigned standbys = seats_count(store, leader, MEMBER_STANDBY);
        Seat *candidate = seat_to_promote(store, leader, MEMBER_VOTER), *doubled = voter_to_spare(store, leader);

        if (store->n_seats < VOTERS)
                return seat_assign(seat_find(store, leader, MEMBER_VOTER, true), MEMBER_SPARE);
        if (voters < VOTERS || (doubled && candidate && voters_in_zone(store, leader, candidate->machine->zone) == 0))
                return seat_assign(candidate, MEMBER_VOTER);
        if (voters > VOTERS)
                return seat_assign(doubled ? doubled : seat_find(store, leader, MEMBER_VOTER, true), MEMBER_SPARE);
        if (seat_assign(seat_find(store, leader, MEMBER_VOTER, false), MEMBER_SPARE))
                return true;
        if (standbys < STANDBYS)
                return seat_assign(seat_find(store, leader, MEMBER_SPARE, true), MEMBER_STANDBY);
        return seat_assign(seat_find(store, leader, MEMBER_STANDBY, standbys > STANDBYS), MEMBER_SPARE);
}

static void roles_adjust(Store *store, const Machine *leader) {
        bool changed = false;

        store->adjusts_at = world.now + ADJUSTMENT_PERIOD;
        while (roles_adjust_one(store, leader))
                changed = true;
        if (changed)
                store_note(store, leader, "adjusts its roles");
}

/* A spare that starts takes a role that is short. The second voter brings a third with it. */
static void role_assume(Store *store, Seat *seat) {
        const Machine *m = seat->machine;
        unsigned voters = seats_count(store, m, MEMBER_VOTER);

        if (store->n_seats < VOTERS || seat->role != MEMBER_SPARE)
                return;
        if (voters < VOTERS) {
                seat->role = MEMBER_VOTER;
                seat->machine->took_vote_at = world.now;
        } else if (seats_count(store, m, MEMBER_STANDBY) < STANDBYS)
                seat->role = MEMBER_STANDBY;
        if (voters == 1)
                seat_assign(seat_to_promote(store, m, MEMBER_VOTER), MEMBER_VOTER);
}

void dqlite_hand_over(Machine *m) {
        Store *store = m->k8s.store;
        Seat *seat = store ? store_seat(store, m) : NULL;

        if (!seat || seat->role == MEMBER_SPARE || !dqlite_is_up(m) || !store_serves(store, m))
                return;
        if (chance(world.weather.failed_handovers)) {
                note(m, "* its handover fails");
                m->k8s.handover_failed_at = world.now;
        } else if (seat_assign(seat_to_promote(store, m, seat->role), seat->role)) {
                seat->role = MEMBER_SPARE;
                store_note(store, m, "is handed over");
        }
}

/* The others need some seconds to miss their leader, and their k8s-dqlite may never get over it. */
void dqlite_falls_silent(const Machine *m) {
        Store *store = m->k8s.store;

        if (!store || store->leader != m || !dqlite_is_up(m) || store->n_seats == 1)
                return;
        if (store_voters(store) > 1)
                store->elects_until = world.now + draw_span(5 * SEC, 11 * SEC);
        if (!chance(world.weather.freezes))
                return;

        Freeze freeze = chance(500) ? FREEZE_ALL : FREEZE_WATCHES;
        FOREACH(seat, store->seats, store->n_seats)
                if (seat->machine != m && dqlite_is_up(seat->machine)) {
                        note(seat->machine, "* its k8s-dqlite freezes");
                        seat->machine->k8s.freeze = freeze;
                }
}

void stores_tick(void) {
        FOREACH_LIVING(m) {
                if (!m->inside)
                        continue;
                if (!store_has_quorum(m->k8s.store, NULL))
                        m->k8s.store->troubled_at = world.now;
                else if (m->k8s.store->heir)
                        violate("promise 1: the cluster of %s has a quorum, and another has taken its place", m->id);
                else {
                        tally_if(LOSS_UNDONE, m->k8s.store->lost_at_a_stop);
                        data_tick(m->k8s.store);
                }
        }
}

static void dqlite_knock(Machine *m) {
        Store *store = m->k8s.store;

        if (m->k8s.stopped || world.now < m->k8s.knocks_at || store_seat_at(store, m->host) || !store_serves(store, m))
                return;
        store->seats[store->n_seats++] = (Seat){ m->host, m, MEMBER_SPARE };
        m->k8s.state = LOCAL_CLUSTERED;
        store_note(store, m, "admits it");
}

static void members_list(const Store *store, Members *ret) {
        ret->n = 0;
        FOREACH(seat, store->seats, store->n_seats) {
                Member *member = &ret->items[ret->n++];

                *member = (Member){ .address = MEMBER_UNBOUND_ADDRESS, .role = seat->role };
                if (store->bound)
                        address_of(seat->host, member->address);
        }
}

void dqlite_tick(Machine *m) {
        Store *store = m->k8s.store;

        if (m->k8s.state == LOCAL_JOINING)
                dqlite_knock(m);

        Seat *seat = store_seat(store, m);
        if (!seat || !dqlite_is_up(m) || !store_serves(store, m))
                return;
        if (m->k8s.starting || world.now >= m->k8s.file_refreshes_at) {
                members_list(store, &m->k8s.on_file);
                m->k8s.file_refreshes_at = world.now + ADJUSTMENT_PERIOD;
        }
        if (m->k8s.starting) {
                m->k8s.starting = false;
                role_assume(store, seat);
                if (store->n_seats > 1)
                        store_note(store, m, "has started");
        }
        if (seat->role != MEMBER_VOTER)
                return;

        const Seat *leader = store->leader ? store_seat(store, store->leader) : NULL;
        if (!leader || leader->role != MEMBER_VOTER || !seat_is_online(leader, m)) {
                store->leader = m;
                store->adjusts_at = world.now + draw_span(0, ADJUSTMENT_PERIOD);
        }
        if (store->leader == m && world.now >= store->adjusts_at)
                roles_adjust(store, m);
}

static bool host_is_silent(unsigned host, const Machine *client) {
        const Machine *server = world.hosts[host];

        return !server || server->power != POWER_ON || !machines_connect(server, client);
}

/* Whoever has the address answers, for whatever cluster it is in. Only a voter names the leader. */
static Store *store_behind(unsigned host, const Machine *client) {
        const Machine *server = world.hosts[host];

        if (host_is_silent(host, client) || !dqlite_is_up(server) || (!server->k8s.store->bound && server != client))
                return NULL;

        const Seat *seat = store_seat(server->k8s.store, server);
        return seat && seat->role == MEMBER_VOTER && store_serves(server->k8s.store, client) ? server->k8s.store : NULL;
}

/* The addresses that the core names, or else those of the machine's own list, which may be out of date. */
static size_t hosts_asked(const Call *call, unsigned hosts[static MEMBERS_MAX]) {
        const Machine *m = call->machine;
        size_t n = 0;

        FOREACH(address, call->action->addresses, call->action->n)
                hosts[n++] = host_of(address->text);
        if (n > 0)
                return n;
        FOREACH(member, m->k8s.on_file.items, m->k8s.on_file.n)
                hosts[n++] = streq(member->address, MEMBER_UNBOUND_ADDRESS) ? m->host : host_of(member->address);
        return n;
}

static Store *store_asked(Call *call) {
        const Machine *m = call->machine;
        unsigned hosts[MEMBERS_MAX];
        size_t n = hosts_asked(call, hosts);
        bool has_silent = false;
        Store *store = NULL;

        if (n == 0 || world.now < m->k8s.shell_broken_until) {
                call_fail(call, -EIO, "the dqlite shell fails");
                return NULL;
        }
        FOREACH(host, hosts, n) {
                has_silent |= host_is_silent(*host, m);
                store = store ? store : store_behind(*host, m);
        }
        call->takes = has_silent ? DIAL_TIMEOUT : 0;
        if (!store) {
                call_fail(call, has_silent ? -EHOSTUNREACH : -EHOSTDOWN, "no dqlite leader was found");
                call->takes += draw_span(2 * SEC, QUERY_TIMEOUT);
        }
        return store;
}

static bool host_answers(unsigned host, const Store *store, const Machine *client) {
        const Machine *server = world.hosts[host];

        return dqlite_is_up(server) && server->k8s.store == store && machines_connect(server, client);
}

void dqlite_members(Call *call) {
        const Store *store = store_asked(call);

        if (store ? call->action->flag || !call->machine->inside : !call->machine->inside)
                promise_note_look(call->machine, store); /* a joiner that backs out can do no more than ask */
        if (!store)
                return;

        Members *members = call_alloc(call, 1, sizeof *members);
        members_list(store, members);
        call->result.members = members;
        for (size_t i = 0; i < members->n; i++) {
                bool answers = host_answers(store->seats[i].host, store, call->machine);

                members->items[i].unreachable = !answers;
                members->items[i].answers = answers && call->action->flag;
        }
}

void store_unseat(Store *store, Seat *seat) {
        store->n_seats--;
        memmove(seat, seat + 1, (size_t) (store->seats + store->n_seats - seat) * sizeof *seat);
}

void dqlite_remove(Call *call) {
        Store *store = store_asked(call);
        Seat *seat = store ? store_seat_at(store, host_of(call->action->text)) : NULL;

        if (!seat)
                return;
        promise_may_remove(seat->machine, call);
        store_unseat(store, seat);
        store_note(store, call->machine, "loses a member");
        if (!store_has_quorum(store, NULL))
                violate("promise 2: %s removed a member, and the quorum was lost", call->machine->id);
}
