#include "base/strv.h"

#include <string.h>

void strv_push(char ***strv, const char *s) {
        strv_consume(strv, xstrdup(s));
}

void strv_consume(char ***strv, char *s) {
        size_t n = strv_length(*strv);

        *strv = xrealloc(*strv, (n + 2) * sizeof(char *));
        (*strv)[n] = s;
        (*strv)[n + 1] = NULL;
}

void strv_free(char **strv) {
        STRV_FOREACH(s, strv)
                free(*s);
        free(strv);
}

size_t strv_length(char *const *strv) {
        size_t n = 0;

        while (strv && strv[n])
                n++;
        return n;
}

bool strv_contains(char *const *strv, const char *s) {
        STRV_FOREACH(item, strv)
                if (streq(*item, s))
                        return true;
        return false;
}

char *strv_join(char *const *strv, const char *separator) {
        size_t size = 1;

        STRV_FOREACH(s, strv)
                size += strlen(*s) + strlen(separator);

        char *text = new_array(char, size), *end = text;
        STRV_FOREACH(s, strv)
                end = stpcpy(stpcpy(end, s == strv ? "" : separator), *s);
        return text;
}

char **strv_split(const char *text) {
        char **strv = NULL;
        size_t n_items = 0;

        /* Not strv_consume(), which counts the list anew each time. */
        while (text && *(text += strspn(text, ", \t"))) {
                size_t n = strcspn(text, ",");

                while (text[n - 1] == ' ' || text[n - 1] == '\t')
                        n--;
                *APPEND(strv, n_items) = xmemdup(text, n);
                text += n;
        }
        if (strv)
                *APPEND(strv, n_items) = NULL;
        return strv;
}
