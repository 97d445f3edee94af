#include "aws/imds-session.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "aws/imds.h"
#include "aws/valid.h"
#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"

#define ENDPOINT_VARIABLE "AWS_EC2_METADATA_SERVICE_ENDPOINT"
#define REQUEST_TIMEOUT (2 * USEC_PER_SEC)
#define TOKEN_TTL_HEADER "X-aws-ec2-metadata-token-ttl-seconds: 21600"
#define TOKEN_USE (5 * USEC_PER_HOUR) /* of those six */

enum {
        REPLY_MAX = 64 * 1024,
};

struct ImdsSession {
        Http *http;
        const char *obstacle; /* why no request may be sent, or NULL */
        const char *endpoints[2];
        size_t n_endpoints;
        size_t current;
        size_t n_unreachable; /* in this fetch of a token */

        char *token_header;
        usec_t token_until;
        unsigned token_serial;
        Waiters waiters;
};

typedef struct Fetch {
        ImdsSession *session;
        char *path;
        ImdsDeliver deliver;
        Done done;
        unsigned token_serial;
        bool repeated;
} Fetch;

bool waiters_add(Waiters *waiters, Done done) {
        *APPEND(waiters->items, waiters->n) = done;
        return waiters->n == 1;
}

void waiters_release(Waiters *waiters, const Result *result) {
        Waiters released = *waiters;

        *waiters = (Waiters){ 0 };
        FOREACH(done, released.items, released.n)
                done_with(*done, result);
        free(released.items);
}

int imds_check_platform(void) {
        static const struct {
                const char *file, *mark;
                bool anywhere;
        } signs[] = {
                { "/sys/class/dmi/id/sys_vendor", "Amazon EC2", false },
                { "/sys/class/dmi/id/bios_vendor", "Amazon EC2", false },
                { "/sys/class/dmi/id/bios_version", ".amazon", true }, /* Xen */
                { "/sys/hypervisor/uuid", "ec2", false },
        };

        if (!isempty(getenv(ENDPOINT_VARIABLE)))
                return 0;

        FOREACH(sign, signs, ELEMENTSOF(signs)) {
                _cleanup_free_ char *path = root_path("%s", sign->file);
                char line[NAME_SIZE] = "";

                const char *found = file_read_line(path, line, sizeof line) < 0 ? NULL : strcasestr(line, sign->mark);
                if (found && (sign->anywhere || found == line))
                        return 0;
        }
        return -ENODEV;
}

int imds_choose_endpoints(const char *ret[2]) {
        const char *url = getenv(ENDPOINT_VARIABLE), *mode = getenv(ENDPOINT_VARIABLE "_MODE");
        bool either = !mode || mode[0] == '\0';
        int n = 0;

        if (!isempty(url)) {
                ret[0] = url;
                return 1;
        }
        if (either || strcasecmp(mode, "IPv4") == 0)
                ret[n++] = "http://169.254.169.254";
        if (either || strcasecmp(mode, "IPv6") == 0)
                ret[n++] = "http://[fd00:ec2::254]";
        return n > 0 ? n : -EINVAL;
}

ImdsSession *imds_session_new(Http *http) {
        ImdsSession *session = new0(ImdsSession);

        session->http = http;
        int n = imds_choose_endpoints(session->endpoints);
        if (!http)
                session->obstacle = "it is not in use";
        else if (n < 0)
                session->obstacle = ENDPOINT_VARIABLE "_MODE must be IPv4 or IPv6";
        else if (imds_check_platform() < 0)
                session->obstacle = "this machine is not an EC2 instance";
        else
                session->n_endpoints = (size_t) n;
        return session;
}

void imds_session_free(ImdsSession *session) {
        secret_free(session->token_header);
        free(session);
}

static void session_send(ImdsSession *session, const char *method, const char *path, const char *header,
                         HttpCallback callback, void *userdata) {
        const char *base = session->endpoints[session->current];
        size_t n = strlen(base);

        _cleanup_free_ char *url = xasprintf("%.*s%s%s", (int) (n - (base[n - 1] == '/')), base,
                                             path[0] == '/' ? "" : "/latest/meta-data/", path);
        HttpRequest request = {
                .method = method,
                .url = url,
                .headers = (const char *const[]){ header, NULL },
                .timeout = REQUEST_TIMEOUT,
                .reply_max = REPLY_MAX,
                .no_proxy = true,
        };
        http_send(session->http, &request, callback, userdata);
}

/* Returns 0 for a 200 with text in it; otherwise `cause` says why not. */
static int reply_check(const HttpReply *reply, char cause[REASON_SIZE]) {
        if (reply->error < 0) {
                text_set(cause, REASON_SIZE, reply->message);
                return reply->error;
        }
        if (reply->status == 403) {
                text_set(cause, REASON_SIZE, "HTTP 403; set HttpEndpoint=enabled in the instance's metadata options");
                return -EPERM;
        }
        if (reply->status != 200) {
                text_format(cause, REASON_SIZE, "HTTP %u", reply->status);
                return -EREMOTEIO;
        }
        text_set(cause, REASON_SIZE, "the reply makes no sense");
        return strlen(reply->body) == reply->size ? 0 : -EBADMSG;
}

static void session_request_token(ImdsSession *session);

static void on_token_reply(void *userdata, const HttpReply *reply) {
        ImdsSession *session = userdata;
        char cause[REASON_SIZE];

        int r = reply_check(reply, cause);
        if (reply->error < 0 && r != -ECANCELED) {
                /* An instance in an IPv6-only subnet reaches only the second address. */
                session->current = (session->current + 1) % session->n_endpoints;
                if (++session->n_unreachable < session->n_endpoints) {
                        session_request_token(session);
                        return;
                }
                TEXT_APPEND(cause, "%s; check that the instance's metadata options and firewall let IMDS through",
                            session->n_endpoints > 1 ? ", and its other address failed too" : "");
        }
        if (r == 0 && !header_value_is_valid(reply->body))
                r = -EBADMSG;
        if (r == 0) {
                secret_free(session->token_header);
                session->token_header = xasprintf("X-aws-ec2-metadata-token: %s", reply->body);
                session->token_until = clock_boottime() + TOKEN_USE;
                session->token_serial++;
        }
        session->n_unreachable = 0;
        waiters_release(&session->waiters, &(Result){ .error = r, .message = cause });
}

static void session_request_token(ImdsSession *session) {
        session_send(session, "PUT", "/latest/api/token", TOKEN_TTL_HEADER, on_token_reply, session);
}

static void fetch_free(Fetch *fetch) {
        free(fetch->path);
        free(fetch);
}

static void fetch_start(Fetch *fetch);

static void on_fetch_reply(void *userdata, const HttpReply *reply) {
        Fetch *fetch = userdata;
        char cause[REASON_SIZE];

        if (reply->status == 401 && fetch->token_serial == fetch->session->token_serial)
                fetch->session->token_until = 0;
        if (reply->status == 401 && !fetch->repeated) {
                fetch->repeated = true;
                fetch_start(fetch);
                return;
        }

        ImdsReply answer = { reply->status == 404 ? NULL : reply->body, reply->date ? reply->date : clock_realtime() };
        int r = reply_check(reply, cause);
        if (r == 0 || reply->status == 404)
                r = fetch->deliver(&answer, fetch->done);
        if (r < 0)
                done_fail(fetch->done, r, "Cannot read %s from IMDS: %s", fetch->path, cause);
        fetch_free(fetch);
}

static void fetch_with_token(void *userdata, const Result *token) {
        Fetch *fetch = userdata;

        if (token->error < 0) {
                done_fail(fetch->done, token->error, "Cannot get a token from IMDS: %s", token->message);
                fetch_free(fetch);
                return;
        }
        fetch->token_serial = fetch->session->token_serial;
        session_send(fetch->session, "GET", fetch->path, fetch->session->token_header, on_fetch_reply, fetch);
}

static void fetch_start(Fetch *fetch) {
        ImdsSession *session = fetch->session;
        Done next = { fetch_with_token, fetch };

        if (session->obstacle)
                done_fail(next, -ENODEV, "%s", session->obstacle);
        else if (clock_boottime() < session->token_until)
                done_ok(next);
        else if (waiters_add(&session->waiters, next))
                session_request_token(session);
}

void imds_session_get(ImdsSession *session, const char *path, ImdsDeliver deliver, Done done) {
        Fetch *fetch = new0(Fetch);

        *fetch = (Fetch){ .session = session, .path = xstrdup(path), .deliver = deliver, .done = done };
        fetch_start(fetch);
}
