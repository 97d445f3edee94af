#include <stddef.h>

#include "cli/verbs.h"

int verb_refound(int argc, char **argv) {
        return verb_flag(argc, argv, NULL) < 0 ? EXIT_USAGE : verb_order("refound");
}
