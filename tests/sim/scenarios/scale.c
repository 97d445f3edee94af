/* What an idle fleet costs. One action counts as one call, whatever pages it may need. */

#include <inttypes.h>

#include "scenario.h"

enum {
        IDLE_MINUTES = 5,
        CALLS_PER_MINUTE_MAX = 50,
};

static uint64_t idle_calls_per_minute(void) {
        pass(2 * MINUTE);
        FOREACH_LIVING(m)
                m->n_aws_calls = 0;
        world.n_aws_calls = 0;
        pass(IDLE_MINUTES * MINUTE);

        FOREACH_LIVING(m)
                if (m->fleet == work)
                        assert_int_equal(m->n_aws_calls, 0);
        print_message("%4u workers, %u control-plane nodes: %" PRIu64 " AWS calls a minute when idle.\n", work->desired,
                      cp->desired, world.n_aws_calls / IDLE_MINUTES);
        return world.n_aws_calls / IDLE_MINUTES;
}

SCENARIO_WITH_SEEDS(a_thousand_idle_workers_cost_no_more_than_ten, 1) {
        world.recording = false;
        cluster_up(3, 10);
        uint64_t few = idle_calls_per_minute();

        usec_t since = world.now;
        world.n_aws_calls = 0;
        cluster_up(3, 1000);
        print_message("990 workers joined in %s, with %" PRIu64 " AWS calls.\n", FORMAT_SPAN(world.now - since),
                      world.n_aws_calls);
        assert_in_range(world.n_aws_calls, 1, 90 * 990);
        assert_int_equal(world.n_machines, 1003);

        uint64_t many = idle_calls_per_minute();
        assert_in_range(many, 1, MIN(few + 1, CALLS_PER_MINUTE_MAX));
}
