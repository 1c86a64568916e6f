/* 128-bit names: BLAKE2b digests and random tokens. */
#pragma once

#include "common/arena.h"

#include <string.h>

struct kf_hash {
    unsigned char bytes[16];
};

struct kf_hex {
    char text[33];
};

struct kf_hash kf_hash_of(const void *data, size_t size);
struct kf_hash kf_hash_random(void);
struct kf_hex kf_hash_hex(struct kf_hash hash);
bool kf_hash_parse(const char *hex, struct kf_hash *ret);

static inline bool kf_hash_equal(struct kf_hash a, struct kf_hash b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

static inline bool kf_hash_is_zero(struct kf_hash hash)
{
    return kf_hash_equal(hash, (struct kf_hash){{0}});
}
