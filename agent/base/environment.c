/* The syntax is systemd's; see EnvironmentFile= in systemd.exec(5). libsystemd does not export its parser. */

#include "base/environment.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/ascii.h"
#include "base/config.h"
#include "base/file.h"
#include "base/log.h"

#define BLANKS " \t"
#define LINE_ENDS "\r\n"

/* Each of these moves the text at *in to *out, which is never ahead of it, without quotes and escapes. */

static void quoted_move(char **in, char **out) {
        char *s = *in, quote = *s++;

        for (; *s && *s != quote; s++) {
                bool escaped = quote == '"' && s[0] == '\\' && s[1] && strchr("\"\\`$\n", s[1]);

                s += escaped;
                if (!escaped || *s != '\n')
                        *(*out)++ = *s;
        }
        *in = s + (*s == quote);
}

/* To the end of the line, but for its last blanks. A quote is an ordinary character here. */
static void unquoted_move(char **in, char **out) {
        char *s = *in, *next = *out;

        for (; !strchr(LINE_ENDS, *s); s++) {
                bool escaped = s[0] == '\\' && s[1];

                s += escaped;
                if (!strchr(LINE_ENDS, *s))
                        *next++ = *s;
                if (escaped || !strchr(BLANKS, *s))
                        *out = next;
        }
        *in = s;
}

/* Leaves *text at the value's end. */
static char *value_take(char **text) {
        char *start = *text, *end = start;

        for (*text += strspn(*text, BLANKS); **text == '"' || **text == '\''; *text += strspn(*text, BLANKS))
                quoted_move(text, &end);
        unquoted_move(text, &end);
        return xmemdup(start, (size_t) (end - start));
}

typedef struct Variable {
        char *name, *value;
} Variable;

static void variables_set(char *text) {
        _cleanup_free_ Variable *variables = NULL;
        size_t n = 0;

        while (*(text += strspn(text, BLANKS LINE_ENDS))) {
                char *name = text;

                text += strcspn(text, strchr("#;", *text) ? LINE_ENDS : "=" LINE_ENDS);
                if (*text != '=')
                        continue;

                char *end = text++;
                while (end > name && strchr(BLANKS, end[-1]))
                        end--;
                *end = '\0';
                *APPEND(variables, n) = (Variable){ name, value_take(&text) };
        }

        /* Backwards, since the last assignment to a name counts. */
        while (n-- > 0) {
                const Variable *v = &variables[n];

                if (is_made_of(v->name, ALNUM "_", 1, SIZE_MAX) && !isdigit((unsigned char) v->name[0]))
                        (void) setenv(v->name, v->value, false);
                free(v->value);
        }
}

void environment_load(void) {
        _cleanup_free_ char *path = root_path(CONFIG_DIR "/environment"), *text = NULL;
        size_t size = 0;

        int r = file_read(path, CONFIG_FILE_MAX, &text, &size);
        if (r >= 0 && strlen(text) != size)
                log_warning("Going on without the proxy and endpoints in %s: it is UTF-16, or not text at all. Save it "
                            "as UTF-8.",
                            path);
        else if (r >= 0)
                variables_set(text);
        else if (r != -ENOENT)
                log_warning_errno(r, "Going on without the proxy and endpoints in %s: %m. %s", path,
                                  r == -EACCES ? "Try again with sudo." : "It must be a file of at most 64 KiB.");
}
