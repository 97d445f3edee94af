#pragma once

/* cmocka, with a scratch directory as --root and a way to read what was logged. */

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/file.h"

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

#define assert_contains(text, part)                                                                                    \
        do {                                                                                                           \
                if (!strstr(text, part))                                                                               \
                        fail_msg("\"%s\" is not in \"%s\"", part, text);                                               \
        } while (0)

/* Takes over `text`. */
static inline _unused_ void assert_string_taken(char *text, const char *expected) {
        assert_string_equal(text, expected);
        free(text);
}

static inline _unused_ char *text_repeat(char c, size_t n) {
        return memset(new_array(char, n + 1), c, n);
}

static inline _unused_ int scratch_setup(void **state) {
        _cleanup_free_ char *path = xasprintf("%s/muster-test-XXXXXX", P_tmpdir);

        return mkdtemp(path) ? root_set(path) : -1;
}

static inline _unused_ int scratch_remove(const char *path, const struct stat *st, int type, struct FTW *walk) {
        return remove(path);
}

static inline _unused_ int scratch_teardown(void **state) {
        return nftw(root_get(), scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
}

/* The text lives to the end of the calling block. */
#define SCRATCH(path) scratch_path((char[512]){ 0 }, 512, path)
static inline _unused_ const char *scratch_path(char *buffer, size_t size, const char *path) {
        text_format(buffer, size, "%s%s", root_get(), path);
        return buffer;
}

static inline _unused_ void scratch_write(const char *path, const char *text, mode_t mode) {
        _cleanup_free_ char *directory = root_path("%s", path);

        *strrchr(directory, '/') = '\0';
        assert_int_equal(directory_make(directory, 0755), 0);
        assert_int_equal(file_write_atomic(SCRATCH(path), text, mode), 0);
}

/* Returns the real stderr, for capture_end(). */
static inline _unused_ int capture_begin(void) {
        _cleanup_close_ int file = memfd_create("stderr", 0);
        int real = dup(STDERR_FILENO);

        assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
        return real;
}

/* The text lives until the next call. */
static inline _unused_ const char *capture_end(int real) {
        static char text[16384];

        ssize_t n = pread(STDERR_FILENO, text, sizeof text - 1, 0);
        text[MAX(n, 0)] = '\0';
        dup2(real, STDERR_FILENO);
        close(real);
        return text;
}
