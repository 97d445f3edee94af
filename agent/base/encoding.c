#include "base/encoding.h"

#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

char *base64_encode(const void *data, size_t size) {
        if (size > INT_MAX / 2)
                abort();

        char *text = new_array(char, (size + 2) / 3 * 4 + 1);
        EVP_EncodeBlock((unsigned char *) text, data, (int) size);
        return text;
}

int base64_decode(const char *text, char **ret, size_t *ret_size) {
        if (!text)
                return -EINVAL;

        /* libcrypto skips white space, takes '=' anywhere, and counts the padding as data. */
        size_t digits = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
        size_t padding = strspn(text + digits, "="), length = digits + padding;
        if (text[length] != '\0' || length % 4 != 0 || padding > 2 || length > INT_MAX)
                return -EINVAL;

        size_t size = length / 4 * 3 - padding;
        _cleanup_free_ char *data = new_array(char, size + padding + 1);
        if (EVP_DecodeBlock((unsigned char *) data, (const unsigned char *) text, (int) length) < 0)
                return -EINVAL;
        /* The spare bits of the last digit must be zero, so that a value has one spelling. */
        if (data[size] != '\0')
                return -EINVAL;

        *ret = TAKE_PTR(data);
        if (ret_size)
                *ret_size = size;
        return 0;
}

char *hex_encode(const void *data, size_t size) {
        static const char digits[] = "0123456789abcdef";
        const unsigned char *bytes = data;
        char *text = new_array(char, 2 * size + 1);

        for (size_t i = 0; i < size; i++) {
                text[2 * i] = digits[bytes[i] >> 4];
                text[2 * i + 1] = digits[bytes[i] & 15];
        }
        return text;
}

char *sha256_hex(const void *data, size_t size) {
        unsigned char digest[SHA256_DIGEST_LENGTH];

        if (!SHA256(data, size, digest))
                abort(); /* out of memory */
        return hex_encode(digest, sizeof digest);
}

void secret_free(char *secret) {
        if (secret)
                explicit_bzero(secret, strlen(secret));
        free(secret);
}
