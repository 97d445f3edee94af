/* dqlite's list of members, and the peers that this node remembers from it. */

#include "core/microk8s/private.h"

static bool members_are_unbound(const Members *members) {
        return members->n == 1 && streq(members->items[0].address, MEMBER_UNBOUND_ADDRESS);
}

/* Gives a first node its real address. True if it was listed without, so that no join has happened yet. A node that
 * has had peers is no first node: `microk8s leave` has made it a cluster of its own, which is not ours. */
bool members_copy(const Core *c, Members *to, const Members *from) {
        bool unbound = members_are_unbound(from) && c->saved->microk8s.n_peers == 0;

        *to = *from;
        if (unbound)
                TEXT_SET(to->items[0].address, c->identity.address);
        return unbound;
}

void peers_add(Core *c, const char *address) {
        Microk8sSaved *s = c->microk8s->saved;

        FOREACH(peer, s->peers, s->n_peers)
                if (streq(peer->text, address))
                        return;
        if (s->n_peers < ELEMENTSOF(s->peers))
                TEXT_SET(s->peers[s->n_peers++].text, address);
}

void peers_add_roster(Core *c, const Roster *roster) {
        FOREACH(entry, roster->entries, roster->n_entries)
                if (entry_roster_is_ours(c, roster) && !streq(entry->instance, c->identity.instance))
                        peers_add(c, entry->address);
}

void peers_set(Core *c, const char *address) {
        c->microk8s->saved->n_peers = 0;
        if (address)
                peers_add(c, address);
}

void peers_remember(Core *c, const Members *members) {
        Microk8sSaved *s = c->microk8s->saved;

        if (members_are_unbound(members))
                return;
        s->n_peers = 0;
        FOREACH(member, members->items, members->n)
                if (!streq(member->address, c->identity.address) && s->n_peers < ELEMENTSOF(s->peers))
                        TEXT_SET(s->peers[s->n_peers++].text, member->address);
}
