#include "common/hash.h"

#include <sodium.h>

struct kf_hash kf_hash_of(const void *data, size_t size)
{
    struct kf_hash hash;
    crypto_generichash(hash.bytes, sizeof hash.bytes, size ? data : "", size, NULL, 0);
    return hash;
}

struct kf_hash kf_hash_random(void)
{
    struct kf_hash hash;
    randombytes_buf(hash.bytes, sizeof hash.bytes);
    return hash;
}

struct kf_hex kf_hash_hex(struct kf_hash hash)
{
    struct kf_hex hex;
    sodium_bin2hex(hex.text, sizeof hex.text, hash.bytes, sizeof hash.bytes);
    return hex;
}

bool kf_hash_parse(const char *hex, struct kf_hash *ret)
{
    size_t length = 2 * sizeof ret->bytes;
    return strlen(hex) == length &&
           sodium_hex2bin(ret->bytes, sizeof ret->bytes, hex, length, NULL, NULL, NULL) == 0;
}
