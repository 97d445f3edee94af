/* Nearly any change of a byte ruins a JSON or XML document, and the library's refusal then hides our code. So most
 * changes here keep the syntax: they take one word, or one line. */

#include "fuzz.h"

#define WORD_ENDS "\"<>{}[],= \n"

typedef struct Mutant {
        char *text;
        size_t size, size_max;
        unsigned seed;
} Mutant;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed);

static size_t draw(Mutant *m, size_t n) {
        return (size_t) rand_r(&m->seed) % n;
}

/* The run of other characters round a random place. */
static void span_draw(Mutant *m, const char *ends, size_t *start, size_t *end) {
        *start = *end = draw(m, m->size);
        while (*start > 0 && !strchr(ends, m->text[*start - 1]))
                --*start;
        while (*end < m->size && !strchr(ends, m->text[*end]))
                ++*end;
}

static void span_replace(Mutant *m, size_t start, size_t end, const char *with, size_t n) {
        if (m->size - (end - start) + n > m->size_max)
                return;
        memmove(m->text + start + n, m->text + end, m->size - end);
        memcpy(m->text + start, with, n);
        m->size += n - (end - start);
}

static void word_mutate(Mutant *m) {
        static const char *const edges[] = {
                "",
                "0",
                "-1",
                "1",
                "2147483647",
                "-2147483648",
                "4294967296",
                "9007199254740992",
                "-9007199254740992",
                "9223372036854775807",
                "99999999999999999999",
                "1e999",
                "0.5",
                "true",
                "false",
                "null",
        };
        static const size_t sizes[] = {
                INSTANCE_ID_SIZE, ADDRESS_SIZE, WORD_SIZE, NAME_SIZE, REASON_SIZE, RECEIPT_SIZE
        };
        char word[RECEIPT_SIZE + 1];
        size_t start, end, from, to;

        span_draw(m, WORD_ENDS, &start, &end);
        size_t n = MIN(end - start, sizeof word);
        memcpy(word, m->text + start, n);

        switch (draw(m, 6)) {
        case 0:
                TEXT_SET(word, edges[draw(m, ELEMENTSOF(edges))]);
                n = strlen(word);
                break;
        case 1: /* as long as just fits a field, or just does not */
                to = sizes[draw(m, ELEMENTSOF(sizes))] + 1 - draw(m, 3);
                for (; n < to; n++)
                        word[n] = (char) (n > 0 ? word[n - 1] : 'a');
                break;
        case 2:
                span_draw(m, WORD_ENDS, &from, &to);
                n = MIN(to - from, sizeof word);
                memcpy(word, m->text + from, n);
                break;
        case 3: /* anything at all, such as a word of the dictionary */
                n = 0;
                __attribute__((fallthrough));
        default:
                n = LLVMFuzzerMutate((uint8_t *) word, n, MIN(n + WORD_SIZE, sizeof word));
        }
        span_replace(m, start, end, word, n);
}

/* Drops a line, or repeats it: once, or beyond the limit of a list. */
static void line_mutate(Mutant *m) {
        const size_t counts[] = { 0, 0, 0, 2, 2, 2, 11, ROSTER_MAX + 1, MEMBERS_MAX + 1 };
        size_t start, end, count = counts[draw(m, ELEMENTSOF(counts))];

        span_draw(m, "\n", &start, &end);
        end += end < m->size;
        _cleanup_free_ char *line = xmemdup(m->text + start, end - start);

        span_replace(m, start, end, "", 0);
        while (count-- > 0)
                span_replace(m, start, start, line, end - start);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed) {
        /* The operation's name stays. */
        const uint8_t *newline = memchr(data, '\n', size);
        size_t kept = newline ? (size_t) (newline + 1 - data) : size;
        Mutant m = { (char *) data + kept, size - kept, size_max - kept, seed };

        if (m.size == 0 || size > size_max)
                return LLVMFuzzerMutate(data, size, size_max);

        size_t way = draw(&m, 8);
        if (way < 5)
                word_mutate(&m);
        else if (way == 5)
                line_mutate(&m);
        else
                m.size = LLVMFuzzerMutate(data + kept, m.size, m.size_max);
        return kept + m.size;
}
