#include "base/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

static usec_t clock_read(clockid_t clock) {
        struct timespec t;

        clock_gettime(clock, &t);
        return t.tv_sec * USEC_PER_SEC + t.tv_nsec / 1000;
}

usec_t clock_boottime(void) {
        return clock_read(CLOCK_BOOTTIME);
}

usec_t clock_realtime(void) {
        return clock_read(CLOCK_REALTIME);
}

const char *timestamp_format(char *buffer, size_t size, usec_t t) {
        time_t seconds = t / USEC_PER_SEC;
        struct tm tm;

        if (!gmtime_r(&seconds, &tm) || strftime(buffer, size, "%Y-%m-%dT%H:%M:%SZ", &tm) == 0)
                buffer[0] = '\0';
        return buffer;
}

int timestamp_parse(const char *text, usec_t *ret) {
        struct tm tm = { 0 }, zone = { 0 };

        const char *rest = strptime(text ? text : "", "%Y-%m-%dT%H:%M:%S", &tm);
        if (rest && *rest == '.')
                rest += 1 + strspn(rest + 1, "0123456789");
        if (rest)
                rest = strptime(rest, "%z", &zone);
        if (!rest || *rest != '\0')
                return -EINVAL;

        *ret = (timegm(&tm) - zone.tm_gmtoff) * USEC_PER_SEC;
        return 0;
}

uint64_t random_u64(void) {
        uint64_t value;

        while (getrandom(&value, sizeof value, 0) != sizeof value)
                if (errno != EINTR)
                        abort();
        return value;
}

void random_hex(char *buffer, size_t size) {
        uint64_t bits = 0;

        for (size_t i = 0; i + 1 < size; i++, bits >>= 4) {
                if (i % 16 == 0)
                        bits = random_u64();
                buffer[i] = "0123456789abcdef"[bits & 15];
        }
        buffer[size - 1] = '\0';
}
