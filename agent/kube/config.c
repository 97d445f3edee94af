#include "kube/config.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/yaml.h"

enum {
        CREDENTIAL_FILE_MAX = 256 * 1024,
};

typedef struct Reader {
        const char *path;
        KubeCredentials credentials;
        char problem[REASON_SIZE];
} Reader;

static void reader_done(Reader *reader) {
        free(reader->credentials.server);
        free(reader->credentials.ca_pem);
        free(reader->credentials.client_cert_pem);
        secret_free(reader->credentials.client_key_pem);
        secret_free(reader->credentials.token);
}

static int refuse(Reader *reader, const char *problem) {
        TEXT_SET(reader->problem, problem);
        return -EBADMSG;
}

static const cJSON *entry_find(const cJSON *config, const char *list, const char *name, const char *key) {
        const cJSON *entries = json_at(config, list), *entry;

        cJSON_ArrayForEach(entry, entries)
                if (name && streq(json_string(entry, "name"), name))
                        return json_at(entry, key);
        return NULL;
}

static int file_load(Reader *reader, const char *name, char **ret) {
        if (isempty(name))
                return 0;

        _cleanup_free_ char *copy = xstrdup(reader->path);
        _cleanup_free_ char *path = name[0] == '/' ? root_path("%s", name) : xasprintf("%s/%s", dirname(copy), name);

        int r = file_read(path, CREDENTIAL_FILE_MAX, ret, NULL);
        if (r < 0)
                TEXT_FORMAT(reader->problem, "cannot read %s: %s", path, strerror(-r));
        return r;
}

/* KEY-data holds it in base64, or KEY names a file. */
static int pem_load(Reader *reader, const cJSON *entry, const char *key, char **ret) {
        _cleanup_free_ char *data_key = xasprintf("%s-data", key);
        const char *data = json_string(entry, data_key);

        if (isempty(data))
                return file_load(reader, json_string(entry, key), ret);

        int r = base64_decode(data, ret, NULL);
        if (r < 0)
                TEXT_FORMAT(reader->problem, "%s is not base64", data_key);
        return r;
}

static int token_load(Reader *reader, const cJSON *user, char **ret) {
        int r = file_load(reader, json_string(user, "tokenFile"), ret);
        if (r < 0)
                return r;
        if (!*ret && !isempty(json_string(user, "token")))
                *ret = xstrdup(json_string(user, "token"));
        if (!*ret)
                return 0;

        /* It goes into a header. */
        char *end = *ret;
        while (*end > ' ' && *end <= '~')
                end++;
        if (end == *ret || end[strspn(end, " \r\n")] != '\0')
                return refuse(reader, "its token is not one word of plain text");
        *end = '\0';
        return 0;
}

static int credentials_load(Reader *reader, const cJSON *config) {
        const cJSON *context = entry_find(config, "contexts", json_string(config, "current-context"), "context");
        const cJSON *cluster = entry_find(config, "clusters", json_string(context, "cluster"), "cluster");
        const cJSON *user = entry_find(config, "users", json_string(context, "user"), "user");
        KubeCredentials *c = &reader->credentials;

        if (!cluster || !user)
                return refuse(reader, "its current context names no cluster or no user");
        if (isempty(startswith(json_string(cluster, "server"), "https://")))
                return refuse(reader, "its server is not an https:// address");
        c->server = xstrdup(json_string(cluster, "server"));
        if (c->server[strlen(c->server) - 1] == '/')
                c->server[strlen(c->server) - 1] = '\0';

        int r = pem_load(reader, cluster, "certificate-authority", &c->ca_pem);
        if (r >= 0)
                r = pem_load(reader, user, "client-certificate", &c->client_cert_pem);
        if (r >= 0)
                r = pem_load(reader, user, "client-key", &c->client_key_pem);
        if (r >= 0)
                r = token_load(reader, user, &c->token);
        if (r < 0)
                return r;

        if (!c->client_cert_pem != !c->client_key_pem || (!c->client_cert_pem && !c->token))
                return refuse(reader, "its user needs a token, or a client certificate with its key");
        return 0;
}

void kube_config_decode(const cJSON *config, const char *path, Done done) {
        _cleanup_(reader_done) Reader reader = { .path = path };

        int r = credentials_load(&reader, config);
        if (r < 0)
                done_fail(done, r, "%s is unusable: %s", path, reader.problem);
        else
                done_with(done, &(Result){ .data = &reader.credentials });
}

void kube_config_read(const char *path, Done done) {
        _cleanup_json_ cJSON *config = NULL;

        int r = yaml_read(path, &config);
        if (r < 0)
                done_fail(done, r, "%s is unusable: %s", path, r == -EBADMSG ? "it is not valid YAML" : strerror(-r));
        else
                kube_config_decode(config, path, done);
}
