/* Hashing and copying data that is too large to hold. */
#pragma once

#include "common/hash.h"

/* Gives what kf_hash_of would for all the pieces together. */
struct kf_hasher;
struct kf_hasher *kf_hasher_new(void);
void kf_hasher_add(struct kf_hasher *hasher, struct kf_bytes piece);
/* Frees it, and leaves NULL. */
struct kf_hash kf_hasher_end(struct kf_hasher **hasher);

/* Reads exactly `size` bytes at `offset`. -ENODATA if the file ends first. */
int kf_read_at(struct kf_arena *arena, int fd, int64_t offset, size_t size, struct kf_bytes *ret);
/* Hashes the first `size` bytes of `from`, and writes them to `to` unless that is -1. */
int kf_pump(int from, int to, int64_t size, struct kf_hash *ret);
