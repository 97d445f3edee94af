#include "base/basic.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *allocated(void *p) {
        if (!p)
                abort();
        return p;
}

void *xcalloc(size_t n, size_t size) {
        return allocated(calloc(MAX(n, 1), MAX(size, 1)));
}

void *xrealloc(void *p, size_t size) {
        return allocated(realloc(p, MAX(size, 1)));
}

void *xmemdup(const void *p, size_t size) {
        void *copy = xcalloc(1, size + 1);

        return size > 0 ? memcpy(copy, p, size) : copy;
}

char *xstrdup(const char *s) {
        return allocated(strdup(s ? s : ""));
}

char *xasprintf(const char *format, ...) {
        va_list ap;
        char *s;

        va_start(ap, format);
        int r = vasprintf(&s, format, ap);
        va_end(ap);
        return allocated(r < 0 ? NULL : s);
}

void *array_grow(void *array, size_t n, size_t size) {
        /* Doubling at each power of two needs no separate capacity. */
        if ((n & (n - 1)) == 0)
                array = allocated(reallocarray(array, MAX(2 * n, 1), size));
        memset((char *) array + n * size, 0, size);
        return array;
}

bool streq(const char *a, const char *b) {
        return strcmp(a ? a : "", b ? b : "") == 0;
}

bool isempty(const char *s) {
        return !s || s[0] == '\0';
}

const char *startswith(const char *s, const char *prefix) {
        size_t n = strlen(prefix);

        return s && strncmp(s, prefix, n) == 0 ? s + n : NULL;
}

/* Drops the last character of a text that was cut, if it is a multi-byte one and so may be incomplete. */
static void utf8_trim(char *s) {
        size_t n = strlen(s);

        for (int i = 0; i < 3 && n > 0 && ((unsigned char) s[n - 1] & 0xc0) == 0x80; i++) /* no character has more */
                n--;
        if (n > 0 && (unsigned char) s[n - 1] >= 0xc0)
                n--;
        s[n] = '\0';
}

_printf_(3, 0) static bool text_vformat(char *buffer, size_t size, const char *format, va_list ap) {
        int n = vsnprintf(buffer, size, format, ap);

        if (n >= 0 && (size_t) n < size)
                return true;
        utf8_trim(buffer);
        return false;
}

bool text_set(char *buffer, size_t size, const char *s) {
        return buffer == s || text_format(buffer, size, "%s", s ? s : "");
}

bool text_format(char *buffer, size_t size, const char *format, ...) {
        va_list ap;

        va_start(ap, format);
        bool whole = text_vformat(buffer, size, format, ap);
        va_end(ap);
        return whole;
}

bool text_append(char *buffer, size_t size, const char *format, ...) {
        size_t used = strlen(buffer);
        va_list ap;

        va_start(ap, format);
        bool whole = text_vformat(buffer + used, size - used, format, ap);
        va_end(ap);
        return whole;
}

const char *span_format(char *buffer, size_t size, usec_t span) {
        usec_t seconds = MAX(span, 0) / USEC_PER_SEC;

        buffer[0] = '\0';
        if (span > 0 && seconds == 0)
                text_append(buffer, size, "%" PRIi64 "ms", span / USEC_PER_MSEC);
        if (seconds >= 3600)
                text_append(buffer, size, "%" PRIi64 "h", seconds / 3600);
        if (seconds % 3600 >= 60)
                text_append(buffer, size, "%" PRIi64 "m", seconds % 3600 / 60);
        if (seconds % 60 > 0 || isempty(buffer))
                text_append(buffer, size, "%" PRIi64 "s", seconds % 60);
        return buffer;
}
