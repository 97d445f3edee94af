#include "aws/imds.h"

#include <errno.h>
#include <string.h>

#include "aws/imds-decode.h"
#include "aws/imds-session.h"
#include "aws/valid.h"
#include "base/clock.h"

#define ROLES_PATH "iam/security-credentials/"
#define REFRESH_LEAD (15 * USEC_PER_MINUTE) /* the next set appears at least five minutes before expiry */
#define REFRESH_PAUSE (30 * USEC_PER_SEC)   /* between fetches that bring nothing newer, plus as much jitter */

struct Imds {
        ImdsSession *session;
        Credentials credentials;
        usec_t refresh_at;   /* from then on a caller starts a fetch, */
        usec_t usable_until; /* and from then on it also waits for it */
        bool fetching;
        Waiters waiters;
};

Imds *imds_new(Http *http) {
        Imds *imds = new0(Imds);

        imds->session = imds_session_new(http);
        return imds;
}

Imds *imds_new_offline(const Credentials *credentials) {
        Imds *imds = new0(Imds);

        imds->session = imds_session_new(NULL);
        imds->credentials = (Credentials){ xstrdup(credentials->key_id), xstrdup(credentials->secret),
                                           credentials->token ? xstrdup(credentials->token) : NULL };
        return imds;
}

void imds_free(Imds *imds) {
        if (!imds)
                return;
        imds_session_free(imds->session);
        credentials_clear(&imds->credentials);
        free(imds);
}

static int deliver_text(const ImdsReply *reply, Done done) {
        done_with(done, &(Result){ .data = reply->text });
        return 0;
}

void imds_get(Imds *imds, const char *path, Done done) {
        imds_session_get(imds->session, path, deliver_text, done);
}

static int deliver_target(const ImdsReply *reply, Done done) {
        Target target = TARGET_NONE;

        if (reply->text && imds_decode_target(reply->text, &target) < 0)
                return -EBADMSG;
        done_with(done, &(Result){ .target = target });
        return 0;
}

void imds_target(Imds *imds, Done done) {
        imds_session_get(imds->session, "autoscaling/target-lifecycle-state", deliver_target, done);
}

static int deliver_spot(const ImdsReply *reply, Done done) {
        SpotNotice notice = { 0 };

        if (reply->text && imds_decode_spot(reply->text, reply->now, &notice) < 0)
                return -EBADMSG;
        done_with(done, &(Result){ .spot = notice });
        return 0;
}

void imds_spot(Imds *imds, Done done) {
        imds_session_get(imds->session, "spot/instance-action", deliver_spot, done);
}

static int deliver_rebalance(const ImdsReply *reply, Done done) {
        if (reply->text && imds_decode_rebalance(reply->text) < 0)
                return -EBADMSG;
        done_with(done, &(Result){ .flag = reply->text != NULL });
        return 0;
}

void imds_rebalance(Imds *imds, Done done) {
        imds_session_get(imds->session, "events/recommendations/rebalance", deliver_rebalance, done);
}

static int deliver_maintenance(const ImdsReply *reply, Done done) {
        Maintenance maintenance = { 0 };

        if (reply->text && imds_decode_maintenance(reply->text, reply->now, &maintenance) < 0)
                return -EBADMSG;
        done_with(done, &(Result){ .maintenance = &maintenance });
        return 0;
}

void imds_maintenance(Imds *imds, Done done) {
        imds_session_get(imds->session, "events/maintenance/scheduled", deliver_maintenance, done);
}

typedef enum IdentityPart {
        PART_DOCUMENT,
        PART_ZONE_ID,
        PART_DOMAIN,
        PART_LIFE_CYCLE,
} IdentityPart;

static const char *const identity_paths[] = {
        [PART_DOCUMENT] = "/latest/dynamic/instance-identity/document",
        [PART_ZONE_ID] = "placement/availability-zone-id",
        [PART_DOMAIN] = "services/domain",
        [PART_LIFE_CYCLE] = "instance-life-cycle",
};

typedef struct IdentityFetch {
        Imds *imds;
        Identity identity;
        IdentityPart part;
        Done done;
} IdentityFetch;

static bool identity_add(Identity *identity, IdentityPart part, const char *text) {
        if (part == PART_DOCUMENT)
                return imds_decode_identity(text, identity) >= 0;
        if (!text)
                return true;

        if (part == PART_ZONE_ID)
                TEXT_SET(identity->zone_id, text);
        else if (part == PART_DOMAIN)
                TEXT_SET(identity->domain, text);
        else
                identity->spot = streq(text, "spot");
        return word_is_valid(text);
}

static void on_identity_part(void *userdata, const Result *result) {
        IdentityFetch *fetch = userdata;

        if (result->error < 0)
                done_with(fetch->done, result);
        else if (!identity_add(&fetch->identity, fetch->part, result->data))
                done_fail(fetch->done, -EBADMSG, "Cannot read %s from IMDS: %s", identity_paths[fetch->part],
                          result->data ? "the reply makes no sense" : "HTTP 404");
        else if (++fetch->part < ELEMENTSOF(identity_paths)) {
                imds_get(fetch->imds, identity_paths[fetch->part], (Done){ on_identity_part, fetch });
                return;
        } else
                done_with(fetch->done, &(Result){ .identity = &fetch->identity });
        free(fetch);
}

void imds_identity(Imds *imds, Done done) {
        IdentityFetch *fetch = new0(IdentityFetch);

        fetch->imds = imds;
        fetch->done = done;
        imds_get(imds, identity_paths[PART_DOCUMENT], (Done){ on_identity_part, fetch });
}

/* In an outage AWS goes on accepting credentials past their expiry, so the last ones are better than none. */
static void on_credentials_fetched(void *userdata, const Result *result) {
        usec_t soonest = clock_boottime() + REFRESH_PAUSE + (usec_t) (random_u64() % REFRESH_PAUSE);
        Imds *imds = userdata;

        imds->fetching = false;
        imds->refresh_at = MAX(imds->refresh_at, soonest);
        imds->usable_until = MAX(imds->usable_until, soonest);
        if (imds->credentials.key_id && result->error != -ECANCELED)
                waiters_release(&imds->waiters, &(Result){ .data = &imds->credentials });
        else
                waiters_release(&imds->waiters, result);
}

static int deliver_credentials(const ImdsReply *reply, Done done) {
        Imds *imds = done.userdata;
        Credentials fresh;
        usec_t expiry;

        int r = imds_decode_credentials(reply->text, &fresh, &expiry);
        if (r == -ENOKEY) {
                done_fail(done, r, "EC2 cannot assume the instance's role; let the role's trust policy admit EC2");
                return 0;
        }
        if (r < 0)
                return r;

        credentials_clear(&imds->credentials);
        imds->credentials = fresh;
        imds->usable_until = clock_boottime() + (expiry - reply->now);
        imds->refresh_at = imds->usable_until - REFRESH_LEAD;
        done_ok(done);
        return 0;
}

static int deliver_role(const ImdsReply *reply, Done done) {
        Imds *imds = done.userdata;

        if (isempty(reply->text)) {
                done_fail(done, -ENOKEY, "The instance has no IAM role; give its launch template an instance profile");
                return 0;
        }

        _cleanup_free_ char *role = xmemdup(reply->text, strcspn(reply->text, "\r\n"));
        if (!header_value_is_valid(role) || strlen(role) >= NAME_SIZE || strpbrk(role, "/?#%"))
                return -EBADMSG;

        _cleanup_free_ char *path = xasprintf(ROLES_PATH "%s", role);
        imds_session_get(imds->session, path, deliver_credentials, done);
        return 0;
}

void imds_credentials(Imds *imds, Done done) {
        usec_t now = clock_boottime();
        bool usable = imds->credentials.key_id && now < imds->usable_until;

        if (!usable)
                waiters_add(&imds->waiters, done);
        if (!imds->fetching && (!usable || now >= imds->refresh_at)) {
                imds->fetching = true;
                imds_session_get(imds->session, ROLES_PATH, deliver_role, (Done){ on_credentials_fetched, imds });
        }
        if (usable)
                done_with(done, &(Result){ .data = &imds->credentials });
}

void imds_credentials_refused(Imds *imds) {
        imds->usable_until = imds->refresh_at = 0;
}
