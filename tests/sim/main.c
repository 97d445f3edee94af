/* Runs seeds: each builds a cluster of its own shape, puts it through a storm and waits for it to settle. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "parts.h"

/* Above the longest wait that ends by itself, which is a hook's cap. */
#define SETTLE_LIMIT (4 * HOUR)

typedef struct Tally {
        uint64_t outcomes[OUTCOME_QUORUM_LOST + 1];
        uint64_t steps, machines;
        usec_t time;
} Tally;

static void fleet_vary(Fleet *fleet) {
        static const usec_t timeouts[] = { 30 * SEC, MINUTE, MINUTE, 2 * MINUTE };
        Settings *settings = &fleet->settings;

        fleet->hooks.launch = chance(50) ? 0 : timeouts[draw_below(ELEMENTSOF(timeouts))];
        fleet->hooks.terminate = chance(50) ? 0 : timeouts[draw_below(ELEMENTSOF(timeouts))];
        if (fleet->hooks.launch > 0 && chance(120)) {
                fleet->warm_size = 1;
                fleet->hibernates = chance(500);
                fleet->reuses = chance(500);
        }
        if (chance(500))
                settings->join_timeout = 6 * MINUTE;
        if (chance(500))
                settings->drain_timeout = 2 * MINUTE;
        if (chance(250))
                settings->on_failure = ON_FAILURE_HOLD;
        settings->has_target_groups = chance(150);
        settings->on_rebalance = (RebalancePolicy) draw_below(3);
        settings->rebalance_expiry = 3 * MINUTE;
}

static void cluster_shape(void) {
        static const unsigned sizes[] = { 1, 1, 2, 2, 3, 3, 3, 3, 4, 5 };

        world.reuses_addresses = chance(500);
        world.polls_in_full = chance(30);
        world.weather.lag = chance(500) ? draw_span(0, 15 * SEC) : 0;
        world.weather.early_reads = 200;
        world.weather.skew = chance(500) ? HOUR : 0;
        fleet_vary(fleet_add("cp", ROLE_CONTROL_PLANE, sizes[draw_below(ELEMENTSOF(sizes))]));
        if (chance(500))
                fleet_vary(fleet_add("work", ROLE_WORKER, 1 + draw_below(2)));
}

static Outcome seed_run(uint64_t seed, bool echo, Tally *tally) {
        watchdog_name("seed %" PRIu64, seed);
        world_begin(seed);
        world.echoing = echo;
        cluster_shape();

        if (chance(650))
                for (usec_t end = world.now + 10 * MINUTE; world_is_sound() && world.now < end && cluster_flaw();)
                        world_run(10 * SEC);
        faults_storm(draw_span(30 * SEC, 5 * MINUTE));
        faults_end();

        Outcome outcome = cluster_settle(SETTLE_LIMIT);
        if (outcome == OUTCOME_UNSETTLED)
                printf("seed %" PRIu64 ": %s\n", seed, world.violation);
        tally->outcomes[outcome]++;
        tally->steps += world.n_steps;
        tally->machines += world.n_machines;
        tally->time += world.now - WORLD_EPOCH;
        world_end();
        return outcome;
}

static bool number_parse(const char *text, uint64_t *ret) {
        char *end;

        errno = 0;
        *ret = strtoull(text, &end, 10);
        return errno == 0 && *text >= '0' && *text <= '9' && *end == '\0';
}

int main(int argc, char **argv) {
        uint64_t first, count = 1, failed = 0;
        Tally tally = { 0 };

        if (argc < 2 || argc > 3 || !number_parse(argv[1], &first) || (argc == 3 && !number_parse(argv[2], &count))) {
                fprintf(stderr,
                        "Usage: %s SEED          runs one seed, and prints its timeline\n"
                        "       %s FIRST COUNT   runs many, and prints the timeline of the first that fails\n",
                        argv[0], argv[0]);
                return 2;
        }

        watchdog_start();
        for (uint64_t seed = first; seed - first < count; seed++)
                if (seed_run(seed, argc == 2, &tally) == OUTCOME_UNSETTLED && tally.outcomes[OUTCOME_UNSETTLED] == 1)
                        failed = seed;
        if (argc == 3 && tally.outcomes[OUTCOME_UNSETTLED] > 0) {
                printf("\nThe timeline of seed %" PRIu64 ":\n", failed);
                seed_run(failed, true, &(Tally){ 0 });
        }

        printf("%" PRIu64 " seeds: %" PRIu64 " converged, %" PRIu64
               " lost their quorum to the faults and said so, %" PRIu64 " failed (%" PRIu64 " instances, %" PRIu64
               " steps, %" PRIi64 " virtual hours).\n",
               count, tally.outcomes[OUTCOME_CONVERGED], tally.outcomes[OUTCOME_QUORUM_LOST],
               tally.outcomes[OUTCOME_UNSETTLED], tally.machines, tally.steps, tally.time / HOUR);
        return tally.outcomes[OUTCOME_UNSETTLED] > 0;
}
