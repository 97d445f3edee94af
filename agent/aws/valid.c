#include "aws/valid.h"

#include <arpa/inet.h>
#include <string.h>

#include "core/sizes.h"

static bool consists_of(const char *text, const char *characters, size_t min, size_t max) {
        size_t n = text ? strspn(text, characters) : 0;

        return text && text[n] == '\0' && n >= min && n <= max;
}

bool instance_id_is_valid(const char *text) {
        return consists_of(startswith(text, "i-"), "0123456789abcdef", 8, INSTANCE_ID_SIZE - sizeof "i-");
}

bool address_is_valid(const char *text) {
        struct in6_addr address;

        return text && strlen(text) < ADDRESS_SIZE &&
               (inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1);
}

bool word_is_valid(const char *text) {
        return consists_of(text, "abcdefghijklmnopqrstuvwxyz0123456789.-", 1, WORD_SIZE - 1);
}

bool header_value_is_valid(const char *text) {
        if (isempty(text))
                return false;
        for (; *text; text++)
                if (*text <= ' ' || *text > '~')
                        return false;
        return true;
}
