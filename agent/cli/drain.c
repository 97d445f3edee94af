#include "cli/verbs.h"

int verb_drain(int argc, char **argv) {
        int dry_run = verb_flag(argc, argv, "--dry-run");

        return dry_run < 0 ? EXIT_USAGE : verb_order(dry_run ? "drain --dry-run" : "drain");
}
