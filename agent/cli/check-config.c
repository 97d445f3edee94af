#include <errno.h>

#include "base/config.h"
#include "base/log.h"
#include "cli/verbs.h"

int verb_check_config(int argc, char **argv) {
        _cleanup_(config_done) Config config = { 0 };

        if (argc > 1) {
                log_error("check-config takes no arguments. For files elsewhere, use: muster --root DIR check-config");
                return 2;
        }
        if (config_load(&config) < 0)
                return 2;

        config_print(&config, stdout);
        if (fflush(stdout) != 0) {
                log_error_errno(errno, "Cannot write the settings: %m");
                return EXIT_FAILURE;
        }
        return EXIT_SUCCESS;
}
