#include "aws/logs.h"

#include <errno.h>

typedef struct Put {
        Aws *aws;
        cJSON *body;
        Done done;
        bool created;
} Put;

static void put_send(Put *put);

static void put_call(const Put *put, const char *action, const cJSON *body, Done done) {
        const AwsRequest request = { AWS_LOGS, action, .resource = json_string(put->body, "logGroupName") };

        aws_call_json(put->aws, request, body, done);
}

static void put_finish(Put *put, const Result *r) {
        done_with(put->done, r);
        cJSON_Delete(put->body);
        free(put);
}

/* "Already exists" is as good as success, and the next put shows any real trouble but these. */
static void on_created(void *userdata, const Result *r) {
        if (r->error == -EACCES || r->error == -ENOENT || r->error == -ECANCELED)
                put_finish(userdata, r);
        else
                put_send(userdata);
}

static void on_put(void *userdata, const Result *r) {
        Put *put = userdata;

        if (r->error != -ENOENT || put->created) {
                put_finish(put, r);
                return;
        }

        _cleanup_json_ cJSON *names = cJSON_CreateObject();
        cJSON_AddStringToObject(names, "logGroupName", json_string(put->body, "logGroupName"));
        cJSON_AddStringToObject(names, "logStreamName", json_string(put->body, "logStreamName"));
        put->created = true;
        put_call(put, "CreateLogStream", names, (Done){ on_created, put });
}

static void put_send(Put *put) {
        put_call(put, "PutLogEvents", put->body, (Done){ on_put, put });
}

void logs_put(Aws *aws, const char *group, const char *stream, const cJSON *events, Done done) {
        Put *put = xmemdup(&(Put){ .aws = aws, .body = cJSON_CreateObject(), .done = done }, sizeof(Put));

        cJSON_AddStringToObject(put->body, "logGroupName", group);
        cJSON_AddStringToObject(put->body, "logStreamName", stream);
        cJSON_AddItemToObject(put->body, "logEvents", cJSON_Duplicate(events, true));
        put_send(put);
}
