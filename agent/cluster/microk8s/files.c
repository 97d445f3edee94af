/* The files that MicroK8s keeps, read and edited. */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/label.h"
#include "base/strv.h"
#include "base/yaml.h"
#include "cluster/microk8s/microk8s.h"
#include "model/version.h"

#define TEMPLATE_FILE MICROK8S_DATA "/certs/csr.conf.template"
#define HA_FILE MICROK8S_DATA "/args/ha-conf"
#define TOKENS_FILE MICROK8S_DATA "/credentials/cluster-tokens.txt"
#define PROVIDER_FILE MICROK8S_DATA "/args/traefik/provider.yaml"
#define KUBELET_FILE MICROK8S_DATA "/args/kubelet"
#define LAUNCH_PATIENCE (3 * USEC_PER_MINUTE)

#define FLAG_LABELS "--node-labels"
#define FLAG_TAINTS "--register-with-taints"
#define FLAG_PROVIDER_ID "--provider-id"
#define OUR_LINE "# muster writes the next line from its settings.\n"

enum {
        /* Rewriting the file could lose a line that `microk8s add-node` appends at that instant, so it is rare. */
        EXPIRED_TOKENS_MAX = 32,
};

bool address_is_ipv4(const char *address) {
        return inet_pton(AF_INET, address, &(struct in_addr){ 0 }) == 1;
}

int microk8s_file_error(char error[REASON_SIZE], int r, const char *verb, const char *name) {
        text_format(error, REASON_SIZE, "Cannot %s %s: %s", verb, name,
                    r == -EBADMSG ? "its content is malformed" : strerror(-r));
        return r;
}

static void lines_free(char **lines) {
        STRV_FOREACH(line, lines)
                secret_free(*line);
        free(lines);
}
DEFINE_CLEANUP(char **, lines_free)
#define _cleanup_lines_ _cleanup_(lines_freep)

/* Each line keeps its newline, if it has one. A missing file has no lines. */
static int lines_read(const char *name, char ***ret, char error[REASON_SIZE]) {
        _cleanup_free_ char *path = root_path("%s", name);
        _cleanup_secret_ char *text = NULL;
        size_t size = 0, n = 0;

        int r = file_read(path, MICROK8S_FILE_MAX, &text, &size);
        if (r < 0 && r != -ENOENT)
                return microk8s_file_error(error, r, "read", name);

        /* A crash can leave NULs where a line was being appended. The lines after them still count. */
        for (size_t i = 0; i < size; i++)
                if (text[i] == '\0')
                        text[i] = ' ';

        for (const char *line = text, *end; !isempty(line); line = end) {
                end = strchrnul(line, '\n');
                end += *end == '\n';
                *APPEND(*ret, n) = xmemdup(line, (size_t) (end - line));
        }
        *APPEND(*ret, n) = NULL;
        return 0;
}

/* Leaves a file alone that has this content already. */
static int lines_write(const char *name, char *const *lines, char error[REASON_SIZE]) {
        _cleanup_free_ char *path = root_path("%s", name);
        _cleanup_secret_ char *text = strv_join(lines, ""), *old = NULL;

        if (file_read(path, MICROK8S_FILE_MAX, &old, NULL) >= 0 && streq(old, text))
                return 0;

        int r = file_write_atomic(path, text, 0660);
        return r < 0 ? microk8s_file_error(error, r, "write", name) : 0;
}

/* 1 or 0. A failure to look is neither. */
static int presence(const char *name, char error[REASON_SIZE]) {
        _cleanup_free_ char *path = root_path("%s", name);

        if (access(path, F_OK) == 0)
                return 1;
        return errno == ENOENT ? 0 : microk8s_file_error(error, -errno, "look for", name);
}

static int document_read(const char *name, cJSON **ret, char error[REASON_SIZE]) {
        _cleanup_free_ char *path = root_path("%s", name);

        int r = yaml_read(path, ret);
        return r < 0 ? microk8s_file_error(error, r, "read", name) : 0;
}

static bool address_is_listed(const cJSON *list, const char *key, const char *endpoint) {
        const cJSON *item;

        cJSON_ArrayForEach(item, list)
                if (streq(json_string(item, key), endpoint))
                        return true;
        return false;
}

static void members_from_file(const cJSON *list, Members *ret) {
        const cJSON *item;

        cJSON_ArrayForEach(item, list) {
                const char *role = json_string(item, "Role");
                Member *member = &ret->items[ret->n];

                if (ret->n == MEMBERS_MAX || !JSON_TEXT(member->address, item, "Address"))
                        continue;
                *strchrnul(member->address, ':') = '\0';
                member->role = streq(role, "0") ? MEMBER_VOTER : streq(role, "1") ? MEMBER_STANDBY : MEMBER_SPARE;
                ret->n++;
        }
}

static bool is_unbound(const cJSON *document) {
        return startswith(json_string(document, "Address"), MEMBER_UNBOUND_ADDRESS ":");
}

/* dqlite takes its address from init.yaml, deletes that, and only then writes info.yaml and cluster.yaml. While
 * neither of the first two is there, what tells a join from an install is the backend that it has set aside. */
static int backend_state_at_start(Installation *found, char error[REASON_SIZE]) {
        _cleanup_json_ cJSON *own = NULL;

        int r = document_read(MICROK8S_BACKEND "/init.yaml", &own, error);
        if (r == -ENOENT)
                r = document_read(MICROK8S_BACKEND "/info.yaml", &own, error);
        if (r == -ENOENT)
                r = presence(MICROK8S_BACKEND ".backup", error);
        if (r < 0)
                return r;
        if (own ? !is_unbound(own) : r > 0)
                return LOCAL_JOINING;

        TEXT_SET(found->unfinished, "the new MicroK8s to start its dqlite");
        return LOCAL_FRESH;
}

/* A LocalState, or an error. */
static int backend_state(Installation *found, char error[REASON_SIZE]) {
        _cleanup_json_ cJSON *info = NULL, *members = NULL;

        int r = presence(MICROK8S_BACKEND "/join", error);
        if (r != 0)
                return r < 0 ? r : LOCAL_JOINING;

        r = presence(MICROK8S_BACKEND "/init.yaml", error);
        if (r == 0)
                r = document_read(MICROK8S_BACKEND "/cluster.yaml", &members, error);
        if (r > 0 || r == -ENOENT)
                return backend_state_at_start(found, error);

        /* A list of members without info.yaml is no new install's. */
        if (r == 0)
                r = document_read(MICROK8S_BACKEND "/info.yaml", &info, error);
        if (r < 0)
                return r == -ENOENT ? LOCAL_JOINING : r;

        const char *own = json_string(info, "Address");
        if (isempty(own))
                return microk8s_file_error(error, -EBADMSG, "read", MICROK8S_BACKEND "/info.yaml");
        if (!cJSON_IsArray(members))
                return microk8s_file_error(error, -EBADMSG, "read", MICROK8S_BACKEND "/cluster.yaml");
        members_from_file(members, &found->on_file);
        if (is_unbound(info))
                return LOCAL_FRESH;
        return address_is_listed(members, "Address", own) ? LOCAL_CLUSTERED : LOCAL_JOINING;
}

/* Until it has made its lock, MicroK8s applies its own cni.yaml to whichever cluster the node is in. From 1.25 a hook
 * does that, which an operator may have removed. */
static bool calico_is_due(const char *version) {
        return root_has(MICROK8S_DATA "/args/cni-network/cni.yaml") && root_has(MICROK8S_LOCKS "/ha-cluster") &&
               !root_has(MICROK8S_LOCKS "/cni-loaded") &&
               (version_minor(version) < 1025 || root_has(MICROK8S_COMMON "/hooks/reconcile.d/90-calico-apply"));
}

/* Applying it can restart kubelite and rewrite the certificate's template. One that fails is retried for ever. */
static bool launch_configuration_is_due(void) {
        _cleanup_free_ char *path = root_path(MICROK8S_COMMON "/etc/launcher/install.yaml");
        struct stat st;

        return stat(path, &st) == 0 && llabs(clock_realtime() - st.st_mtime * USEC_PER_SEC) < LAUNCH_PATIENCE;
}

static void unfinished_find(Installation *found) {
        /* On a very small machine nothing starts, and yet it can join as a worker. */
        if (root_has(MICROK8S_LOCKS "/low-memory-guard.lock"))
                found->unfinished[0] = '\0';
        else if (found->state != LOCAL_FRESH || !isempty(found->unfinished))
                return;
        else if (calico_is_due(found->version))
                TEXT_SET(found->unfinished, "the new MicroK8s to set up Calico");
        else if (launch_configuration_is_due())
                TEXT_SET(found->unfinished, "the new MicroK8s to apply its launch configuration");
}

int microk8s_version_read(char ret[WORD_SIZE], char error[REASON_SIZE]) {
        _cleanup_json_ cJSON *snap = NULL;

        int r = document_read(MICROK8S_SNAP "/meta/snap.yaml", &snap, error);
        if (r == -ENOENT)
                text_set(error, REASON_SIZE,
                         "MicroK8s is not installed; run `snap install microk8s --classic` in the image or in user "
                         "data");
        if (r < 0)
                return r;
        if (isempty(json_string(snap, "version")) || !text_set(ret, WORD_SIZE, json_string(snap, "version")))
                return microk8s_file_error(error, -EBADMSG, "read", MICROK8S_SNAP "/meta/snap.yaml");
        return 0;
}

int microk8s_installation_read(Installation *ret, char error[REASON_SIZE]) {
        Installation found = { 0 };

        int r = microk8s_version_read(found.version, error);
        if (r < 0)
                return r;

        r = presence(MICROK8S_LOCKS "/stopped.lock", error);
        if (r < 0)
                return r;
        found.stopped = r > 0;

        /* First, since a worker's backend is a leftover that still claims a voter. */
        r = presence(MICROK8S_LOCKS "/clustered.lock", error);
        if (r >= 0)
                r = r > 0 ? LOCAL_WORKER : backend_state(&found, error);
        if (r < 0)
                return r;
        found.state = (LocalState) r;
        unfinished_find(&found);

        *ret = found;
        return 0;
}

bool name_is_address(const char *name) {
        return address_is_ipv4(name) || inet_pton(AF_INET6, name, &(struct in6_addr){ 0 }) == 1;
}

/* Our keys are words, so that they never collide with the numbers that MicroK8s and operators use. */
int microk8s_template_write(char *const *names, char error[REASON_SIZE]) {
        _cleanup_lines_ char **old = NULL, **lines = NULL;
        bool placed = false;
        size_t n = 0;

        int r = lines_read(TEMPLATE_FILE, &old, error);
        if (r < 0)
                return r;

        STRV_FOREACH(line, old) {
                if (!startswith(*line, "DNS.muster") && !startswith(*line, "IP.muster"))
                        *APPEND(lines, n) = xstrdup(*line);
                if (placed || (*line)[0] != '[' || !strstr(*line, "alt_names") || !strchr(*line, '\n'))
                        continue;
                STRV_FOREACH(name, names)
                        *APPEND(lines, n) = xasprintf("%s.muster%td = %s\n", name_is_address(*name) ? "IP" : "DNS",
                                                      name - names, *name);
                placed = true;
        }
        *APPEND(lines, n) = NULL;
        if (!placed) {
                text_set(error, REASON_SIZE,
                         "Cannot add api_names: " TEMPLATE_FILE " is missing or has no [ alt_names ] section");
                return -EBADMSG;
        }
        return lines_write(TEMPLATE_FILE, lines, error);
}

/* Never 0 or 1, which are what dqlite and MicroK8s use when nobody has chosen. */
unsigned long microk8s_failure_domain(const char *zone_id) {
        _cleanup_free_ char *digest = sha256_hex(zone_id, strlen(zone_id));

        digest[7] = '\0';
        return strtoul(digest, NULL, 16) + 2;
}

/* dqlite reads the backend's file when it starts, and each start of kubelite overwrites that from ha-conf. */
int microk8s_failure_domain_write(const char *zone_id, char error[REASON_SIZE]) {
        _cleanup_free_ char *number = xasprintf("%lu\n", microk8s_failure_domain(zone_id));
        _cleanup_lines_ char **old = NULL, **lines = NULL;
        size_t n = 0;

        int r = lines_read(HA_FILE, &old, error);
        if (r < 0)
                return r;

        *APPEND(lines, n) = xasprintf("failure-domain=%s", number);
        STRV_FOREACH(line, old)
                if (!startswith(*line, "failure-domain"))
                        *APPEND(lines, n) = xstrdup(*line);
        *APPEND(lines, n) = NULL;

        r = lines_write(HA_FILE, lines, error);
        return r < 0 ? r : lines_write(MICROK8S_BACKEND "/failure-domain", (char *[]){ number, NULL }, error);
}

static bool token_has_expired(const char *line, usec_t now) {
        const char *bar = strchr(line, '|');
        char *end = NULL;

        return bar && strtoll(bar + 1, &end, 10) < now / USEC_PER_SEC && end > bar + 1 &&
               (*end == '\n' || *end == '\0');
}

static int tokens_append(const char *text, char error[REASON_SIZE]) {
        _cleanup_free_ char *path = root_path(TOKENS_FILE);
        _cleanup_close_ int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0600);

        int r = fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
        return r < 0 ? microk8s_file_error(error, r, "write", TOKENS_FILE) : 0;
}

int microk8s_token_add(const char *token, usec_t now, usec_t lifetime, char error[REASON_SIZE]) {
        _cleanup_lines_ char **old = NULL, **kept = NULL;
        bool line_open = false;
        size_t n_kept = 0, n_expired = 0;

        int r = lines_read(TOKENS_FILE, &old, error);
        if (r < 0)
                return r;

        STRV_FOREACH(line, old) {
                line_open = !strchr(*line, '\n');
                if (token_has_expired(*line, now))
                        n_expired++;
                else
                        *APPEND(kept, n_kept) = xstrdup(*line);
        }
        *APPEND(kept, n_kept) = NULL;
        if (n_expired >= EXPIRED_TOKENS_MAX)
                r = lines_write(TOKENS_FILE, kept, error);

        _cleanup_secret_ char *text =
                xasprintf("%s%s|%" PRIi64 "\n", line_open ? "\n" : "", token, (now + lifetime) / USEC_PER_SEC);
        return r < 0 ? r : tokens_append(text, error);
}

/* The files are read by a shell, so "--flag=value" and "--flag 'value'" are the same. */
static char *argument_find(char *const *lines, const char *flag) {
        const char *last = NULL;

        STRV_FOREACH(line, lines) {
                const char *rest = startswith(memmem(*line, strcspn(*line, "#"), flag, strlen(flag)), flag);

                if (rest && strspn(rest, "= \t") > 0)
                        last = rest + strspn(rest, "= \t\"'");
        }
        return last ? xmemdup(last, strcspn(last, " \t\r\n\"'#")) : NULL;
}

int microk8s_argument_read(const char *service, const char *flag, char **ret, char error[REASON_SIZE]) {
        _cleanup_free_ char *name = xasprintf(MICROK8S_DATA "/args/%s", service);
        _cleanup_lines_ char **lines = NULL;

        int r = lines_read(name, &lines, error);
        if (r < 0)
                return r;

        *ret = argument_find(lines, flag);
        return 0;
}

static void registration_add(char ***lines, const char *flag, const Label *items, size_t n) {
        _cleanup_free_ char *value = labels_format(items, n);

        if (n > 0)
                strv_consume(lines, xasprintf(OUR_LINE "%s=%s\n", flag, value));
}

/* Any other label would keep kubelet from starting. Its lists of labels add up. */
static int registration_add_labels(char ***lines, const char *text) {
        _cleanup_free_ Label *labels = NULL;
        size_t n = 0, n_kept = 0;

        int r = labels_parse(text, &labels, &n, NULL);
        FOREACH(label, labels, n)
                if (label_suits_kubelet(label->key))
                        labels[n_kept++] = *label;
        registration_add(lines, FLAG_LABELS, labels, n_kept);
        return r;
}

/* Only its last list of taints counts, so ours repeats the operator's. */
static int registration_add_taints(char ***lines, const char *text) {
        _cleanup_free_ char *given = argument_find(*lines, FLAG_TAINTS);
        _cleanup_free_ Taint *taints = NULL, *others = NULL;
        size_t n = 0, n_others = 0;

        if (isempty(text))
                return 0;
        if (taints_parse(text, &taints, &n, NULL) < 0 || taints_parse(given, &others, &n_others, NULL) < 0)
                return -EINVAL;

        FOREACH(other, others, n_others)
                if (!labels_find(taints, n, other))
                        *APPEND(taints, n) = *other;
        registration_add(lines, FLAG_TAINTS, taints, n);
        return 0;
}

int microk8s_registration_write(const char *provider_id, const char *labels, const char *taints,
                                char error[REASON_SIZE]) {
        _cleanup_lines_ char **old = NULL, **lines = NULL;
        bool announced = false;

        int r = lines_read(KUBELET_FILE, &old, error);
        if (r < 0)
                return r;

        STRV_FOREACH(line, old) {
                bool ours = announced && (startswith(*line, FLAG_LABELS "=") || startswith(*line, FLAG_TAINTS "=") ||
                                          startswith(*line, FLAG_PROVIDER_ID "="));
                _cleanup_secret_ char *whole = xasprintf("%s%s", *line, strchr(*line, '\n') ? "" : "\n");

                announced = streq(whole, OUR_LINE);
                if (!ours && !announced)
                        strv_push(&lines, whole);
        }
        if (provider_id)
                strv_consume(&lines, xasprintf(OUR_LINE FLAG_PROVIDER_ID "=%s\n", provider_id));
        if (registration_add_labels(&lines, labels) < 0 || registration_add_taints(&lines, taints) < 0)
                return microk8s_file_error(error, -EBADMSG, "add to", KUBELET_FILE);
        return lines_write(KUBELET_FILE, lines, error);
}

/* With the refresh turned off, the list is the operator's: a load balancer, say. Returns 1 if so. */
static int proxy_is_pinned(char error[REASON_SIZE]) {
        _cleanup_free_ char *interval = NULL;

        int r = microk8s_argument_read("apiserver-proxy", "--refresh-interval", &interval, error);
        return r < 0 ? r : interval && interval[0] == '0' && interval[strspn(interval, "0.hms")] == '\0';
}

static bool proxy_knows(const Address *servers, size_t n) {
        _cleanup_free_ char *path = root_path(PROVIDER_FILE);
        _cleanup_json_ cJSON *provider = NULL;

        if (yaml_read(path, &provider) < 0)
                return false;

        const cJSON *known = json_at(provider, "tcp", "services", "kube-apiserver", "loadBalancer", "servers");
        FOREACH(server, servers, n) {
                _cleanup_free_ char *endpoint = xasprintf("%s:%d", server->text, PORT_API);

                if (!cJSON_IsArray(known) || !address_is_listed(known, "address", endpoint))
                        return false;
        }
        return true;
}

/* A rename is safe: the proxy takes any event on the old file as a change, then reloads and watches the new one. */
int microk8s_proxy_write(const Address *servers, size_t n, char error[REASON_SIZE]) {
        _cleanup_strv_ char **lines = NULL;

        strv_push(&lines, "tcp:\n"
                          "  routers:\n"
                          "    Router-1:\n"
                          "      rule: HostSNI(`*`)\n"
                          "      service: kube-apiserver\n"
                          "      tls:\n"
                          "        passthrough: true\n"
                          "  services:\n"
                          "    kube-apiserver:\n"
                          "      loadBalancer:\n"
                          "        servers:\n");
        FOREACH(server, servers, n) {
                if (!address_is_ipv4(server->text)) {
                        text_format(error, REASON_SIZE, "Cannot repair the API proxy: \"%s\" is not an IPv4 address",
                                    server->text);
                        return -EINVAL;
                }
                strv_consume(&lines, xasprintf("        - address: %s:%d\n", server->text, PORT_API));
        }

        int r = proxy_is_pinned(error);
        if (r != 0 || n == 0 || proxy_knows(servers, n))
                return MIN(r, 0);

        r = lines_write(PROVIDER_FILE, lines, error);
        return r < 0 ? r : 1;
}
