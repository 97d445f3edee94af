#include "aws/server-clock.h"

enum {
        DRIFT_DIVISOR = 2000, /* two clocks part by 500 ppm at most */
};

void server_clock_observe(ServerClock *clock, usec_t date, usec_t sent, usec_t received, usec_t system_offset) {
        usec_t low = date - received, high = date + USEC_PER_SEC - sent;
        usec_t drift = (received - clock->updated) / DRIFT_DIVISOR;

        /* Bounds that contradict the earlier ones mean that a clock has jumped: start again. */
        if (clock->updated > 0 && clock->low - drift <= high && clock->high + drift >= low) {
                low = MAX(low, clock->low - drift);
                high = MIN(high, clock->high + drift);
        }
        *clock = (ServerClock){ .low = low, .high = high, .updated = received };

        /* A long poll leaves a wide range, but its Date was written near the end. */
        high = MIN(high, low + 3 * USEC_PER_SEC / 2);
        clock->offset = system_offset >= low && system_offset <= high ? system_offset : low + (high - low) / 2;
}
