/* A core that loops within one step never comes back to be judged, so the process's own CPU time is watched. */

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "world.h"

static char report[NAME_SIZE];
static volatile sig_atomic_t fed;

void watchdog_feed(void) {
        fed = true;
}

static void on_alarm(int signal) {
        if (fed) {
                fed = false;
                return;
        }
        _exit(write(STDOUT_FILENO, report, strlen(report)) < 0 ? 2 : 1);
}

void watchdog_name(const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        vsnprintf(report, sizeof report, format, ap);
        va_end(ap);
        TEXT_APPEND(report, ": spin: a core's step does not return\n");
}

void watchdog_start(void) {
        const struct timeval period = { .tv_sec = 3 };

        setvbuf(stdout, NULL, _IOLBF, 0);
        sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART }, NULL);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){ period, period }, NULL);
}
