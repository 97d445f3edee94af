#pragma once

#include "aws/client.h"

/* `events` is an array of { timestamp, message }, oldest first. The stream is created if need be; the group is not. */
void logs_put(Aws *aws, const char *group, const char *stream, const cJSON *events, Done done);
