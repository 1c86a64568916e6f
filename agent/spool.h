/* Keeps some bytes for each token across restarts, in an append-only file of checksummed entries.
 * Nothing is synced: what a power cut loses, the coordinator runs again. What the disk will not
 * take stays in memory. */
#pragma once

#include "proto/codec/fields.h"

struct kf_spool;

/* Reads every sound entry, and logs the others. Never fails: see kf_spool_problem. */
struct kf_spool *kf_spool_open(const char *path, size_t quota);
void kf_spool_close(struct kf_spool *spool);

/* Replaces what the token had. data is not empty. */
void kf_spool_put(struct kf_spool *spool, struct kf_hash token, struct kf_bytes data);
void kf_spool_drop(struct kf_spool *spool, struct kf_hash token);
/* Empty if the token has nothing, or it cannot be read back as it was written. */
struct kf_bytes kf_spool_get(const struct kf_spool *spool, struct kf_arena *arena,
                             struct kf_hash token);
/* Oldest first. */
struct kf_hashes kf_spool_tokens(const struct kf_spool *spool, struct kf_arena *arena);

/* Whether it holds as much as it should. It still takes more. */
bool kf_spool_full(const struct kf_spool *spool);
/* Why it cannot write, or NULL. */
const char *kf_spool_problem(const struct kf_spool *spool);
/* Call now and then: after a problem, tries the disk again. */
void kf_spool_recover(struct kf_spool *spool);
