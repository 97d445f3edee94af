#include "../scratch.h"
#include "base/clock.h"
#include "base/strv.h"

static void test_null_is_empty(void **state) {
        assert_true(streq(NULL, ""));
        assert_false(streq(NULL, "a"));
        assert_true(isempty(NULL));
        assert_null(startswith(NULL, "a"));
        assert_string_equal(startswith("abc", "ab"), "c");
        assert_string_taken(xstrdup(NULL), "");
}

static void test_bounded_text(void **state) {
        char text[6];

        assert_true(TEXT_SET(text, "12345"));
        assert_true(TEXT_SET(text, text));
        assert_false(TEXT_APPEND(text, "6"));
        assert_string_equal(text, "12345");
        assert_true(TEXT_FORMAT(text, "%d", 12));
        assert_false(TEXT_APPEND(text, "%s", "3456"));
        assert_string_equal(text, "12345");

        assert_false(TEXT_SET(text, "123\xe2\x82\xac"));
        assert_string_equal(text, "123");

        assert_false(TEXT_SET(text, "\x80\x80\x80\x80\x80\x80"));
        assert_string_equal(text, "\x80\x80");
}

static void test_append_and_foreach(void **state) {
        _cleanup_free_ int *numbers = NULL;
        size_t n = 0;
        int sum = 0;

        FOREACH(number, numbers, n)
                fail();
        for (int i = 1; i <= 100; i++)
                *APPEND(numbers, n) += i;

        const struct { const int *items; } list = { numbers };
        FOREACH(number, list.items, n)
                sum += *number;
        assert_int_equal(sum, 5050);
}

static void test_spans(void **state) {
        assert_string_equal(FORMAT_SPAN(0), "0s");
        assert_string_equal(FORMAT_SPAN(-USEC_PER_HOUR), "0s");
        assert_string_equal(FORMAT_SPAN(250 * USEC_PER_MSEC), "250ms");
        assert_string_equal(FORMAT_SPAN(90 * USEC_PER_SEC), "1m30s");
        assert_string_equal(FORMAT_SPAN(3601 * USEC_PER_SEC), "1h1s");
        assert_string_equal(FORMAT_SPAN(48 * USEC_PER_HOUR), "48h");
}

static void test_timestamps(void **state) {
        const usec_t expected = 1000000000 * USEC_PER_SEC;
        usec_t t;

        assert_string_equal(FORMAT_TIMESTAMP(expected), "2001-09-09T01:46:40Z");
        STRV_FOREACH(text, STRV_MAKE("2001-09-09T01:46:40Z", "2001-09-09T01:46:40.000Z", "2001-09-09T03:46:40+02:00")) {
                assert_int_equal(timestamp_parse(*text, &t), 0);
                assert_int_equal(t, expected);
        }
        STRV_FOREACH(text, STRV_MAKE("", "2001-09-09", "2001-09-09T01:46:40", "2001-09-09T01:46:40Zx"))
                assert_int_equal(timestamp_parse(*text, &t), -EINVAL);
}

static void test_random_hex(void **state) {
        char a[33], b[33];

        random_hex(a, sizeof a);
        random_hex(b, sizeof b);
        assert_int_equal(strspn(a, "0123456789abcdef"), 32);
        assert_string_not_equal(a + 16, b + 16);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_null_is_empty),      cmocka_unit_test(test_bounded_text),
                cmocka_unit_test(test_append_and_foreach), cmocka_unit_test(test_spans),
                cmocka_unit_test(test_timestamps),         cmocka_unit_test(test_random_hex),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
