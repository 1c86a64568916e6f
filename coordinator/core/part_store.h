/* The large messages that are on their way in or out; see proto/messages/parts.h. */
#pragma once

#include "common/map.h"
#include "common/ring.h"
#include "proto/messages/parts.h"

/* One direction's. It starts as {0}. An owner is a key for messages in, so that another connection
 * can go on with them, and a connection for messages out. */
struct kf_part_store {
    struct kf_map by_id;
    struct kf_ring tails; /* the least recently used first */
    size_t bytes;
    int64_t last_serial;
};

/* Turns a part_put into its answer. Gives the whole frame after its last part, or else nothing. */
struct kf_bytes kf_part_store_put(struct kf_part_store *store, struct kf_arena *arena,
                                  struct kf_bytes owner, struct kf_frame_part *part);
/* Keeps a frame's tail, and gives the body of its `parts` message. False if there is no room. */
bool kf_part_store_offer(struct kf_part_store *store, struct kf_bytes owner, struct kf_bytes frame,
                         struct kf_frame_part *ret);
/* Turns a part_get into its answer. */
void kf_part_store_get(struct kf_part_store *store, struct kf_arena *arena, struct kf_bytes owner,
                       struct kf_frame_part *part);
/* Drops those that have not moved for this long. */
void kf_part_store_expire(struct kf_part_store *store, int64_t idle_ms);
void kf_part_store_done(struct kf_part_store *store);
