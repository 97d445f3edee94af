#pragma once

#include "kube/client.h"

/* .text: the user that the server takes us for. -EOPNOTSUPP from a server older than 1.28, which does not say. */
void kube_self_user(Kube *kube, Done done);
