#pragma once

/* kubeconfig files. */

#include "kube/client.h"

/* The current context's credentials: inline, in files, or a token. Relative paths start beside `path`. Gives a
 * KubeCredentials in .data, and wipes it afterwards. */
void kube_config_decode(const cJSON *config, const char *path, Done done);

/* The same, from a file. */
void kube_config_read(const char *path, Done done);
