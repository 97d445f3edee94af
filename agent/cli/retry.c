#include <stddef.h>

#include "cli/verbs.h"

int verb_retry(int argc, char **argv) {
        return verb_flag(argc, argv, NULL) < 0 ? EXIT_USAGE : verb_order("retry");
}
