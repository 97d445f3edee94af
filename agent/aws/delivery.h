#pragma once

/* Follows a group's notifications through SNS to a queue, by reading the settings on the way. Sends nothing. */

#include "aws/client.h"

/* Succeeds if launches and terminations get there. -ENOLINK if they do not: the message then names the gap and the
 * cure. Any other error leaves the question open. */
void delivery_trace(Aws *aws, const char *group, const char *queue_url, Done done);
