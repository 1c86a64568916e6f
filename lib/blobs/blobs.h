/* A folder of files named by the hash of their content, kept within a quota: the least recently
 * used go first. Any thread may call these, and none waits for another's disk. */
#pragma once

#include "proto/files.h"

struct kf_blobs;

/* Removes what was half written. With `durable`, a blob is synced before it counts as there. */
int kf_blobs_open(const char *folder, int64_t quota, bool durable, struct kf_blobs **ret,
                  struct kf_error *err);
/* Takes NULL. */
void kf_blobs_close(struct kf_blobs *blobs);
void kf_blobs_set_quota(struct kf_blobs *blobs, int64_t quota);

/* Whether it is there. It then counts as just used. */
bool kf_blobs_use(struct kf_blobs *blobs, struct kf_hash blob);
/* Gives a descriptor, which outlasts an eviction, or -ENOENT. */
int kf_blobs_read(struct kf_blobs *blobs, struct kf_hash blob, int64_t *ret_size,
                  struct kf_error *err);
/* Checks an open blob against its name, and drops it unless it matches. With `lately`, a check of
 * the last minute will do, if the file has not been touched since. */
bool kf_blobs_check(struct kf_blobs *blobs, struct kf_hash blob, int fd, bool lately);
/* Least recently used first. */
struct kf_hashes kf_blobs_list(struct kf_blobs *blobs, struct kf_arena *arena);
/* For one that proved damaged. */
void kf_blobs_drop(struct kf_blobs *blobs, struct kf_hash blob);
/* A blob is not evicted while it has pins, whenever it comes. `change` is 1 or -1. */
void kf_blobs_pin(struct kf_blobs *blobs, const struct kf_hashes *list, int change);

/* A blob on its way in. One thread at a time may use it. */
struct kf_new_blob {
    struct kf_blobs *blobs;
    struct kf_hash blob;
    int64_t size, written;
    int fd;
    struct kf_hex name;
    struct kf_hasher *hasher;
};
/* -E2BIG from either: there is no room within the quota. */
int kf_new_blob_open(struct kf_new_blob *new, struct kf_blobs *blobs, struct kf_hash blob,
                     int64_t size, struct kf_error *err);
/* With the last byte it checks the hash, and puts the blob in its place. */
int kf_new_blob_add(struct kf_new_blob *new, struct kf_bytes data, struct kf_error *err);
/* Removes it unless it was completed. */
void kf_new_blob_close(struct kf_new_blob *new);
