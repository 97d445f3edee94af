#pragma once

#include "core/saved.h"

/* Reads the daemon's state and, unlike the daemon, never touches the file. Without one, `ret` is zeroed. */
int saved_peek(Saved *ret);
