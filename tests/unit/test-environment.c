#include "base/environment.h"
#include "scratch.h"

static void load(const char *text) {
        scratch_write(CONFIG_DIR "/environment", text, 0600);
        environment_load();
}

static void test_syntax_is_that_of_systemd(void **state) {
        static const struct {
                const char *text, *value;
        } cases[] = {
                { "V=plain", "plain" },
                { "  V = two  words \t\r\nW=x\r\n", "two  words" },
                { "V=\nW=x", "" },
                { "V=first\nV=last\n", "last" },
                { "V=http://u:p#1;$2@proxy/?a=b # no comment", "http://u:p#1;$2@proxy/?a=b # no comment" },
                { "V=it's \"so\"", "it's \"so\"" },
                { "V=a\\\nb\\\\c\\d\\ ", "ab\\cd " },
                { "V= ' a\\\n\"b\" ' ", " a\\\n\"b\" " },
                { "V=\"a\\\"b\\$c\\d\\\ne\nf\"", "a\"b$c\\de\nf" },
                { "V='a' \"b\"c", "abc" },
                { "V=\"never closed\nW=x", "never closed\nW=x" },
                { "no assignment\n=x\nV=after", "after" },
                { "#V=a\n ; V=b\n# W='\n", NULL },
                { "export V=a", NULL },
                { "W='\nV=inside'", NULL },
        };

        FOREACH(each, cases, ELEMENTSOF(cases)) {
                unsetenv("V");
                load(each->text);
                if (!getenv("V") != !each->value || !streq(getenv("V"), each->value))
                        fail_msg("<%s> gave <%s>", each->text, getenv("V"));
        }
}

static void test_a_variable_that_is_set_wins_even_if_empty(void **state) {
        setenv("A", "ours", true);
        setenv("B", "", true);
        load("A=file\nB=file\n");
        assert_string_equal(getenv("A"), "ours");
        assert_string_equal(getenv("B"), "");
}

static void test_half_a_file_is_not_taken(void **state) {
        unsetenv("V");
        scratch_write(CONFIG_DIR "/environment", "V=http://pro", 0600);
        assert_int_equal(truncate(SCRATCH(CONFIG_DIR "/environment"), 20), 0);

        int real = capture_begin();
        environment_load();
        const char *log = capture_end(real);
        assert_contains(log, "not text at all");
        assert_null(getenv("V"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                scratch_test(test_syntax_is_that_of_systemd),
                scratch_test(test_a_variable_that_is_set_wins_even_if_empty),
                scratch_test(test_half_a_file_is_not_taken),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
