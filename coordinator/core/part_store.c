#include "coordinator/core/part_store.h"

#include "common/clock.h"

#define MOST_BYTES (128 * KF_MIB)
#define MOST_OWNER_BYTES (32 * KF_MIB)
/* A message that still moves is never dropped for another, or none might ever arrive. */
enum { STALLED_MS = 10000 };

struct tail_id {
    struct kf_hash owner, name;
    int64_t number; /* the size of a message in, and the serial of a message out */
};

struct tail {
    struct kf_ring link;
    struct tail_id id;
    size_t size, filled;
    int64_t moved_ms;
    char *data;
};

static void drop(struct kf_part_store *store, struct tail *tail)
{
    kf_map_remove(&store->by_id, &tail->id, sizeof tail->id);
    kf_ring_remove(&tail->link);
    store->bytes -= tail->size;
    free(tail->data);
    free(tail);
}

void kf_part_store_expire(struct kf_part_store *store, int64_t idle_ms)
{
    KF_RING_EACH (tail, &store->tails, struct tail, link) {
        if (kf_now_ms() - tail->moved_ms < idle_ms)
            return;
        drop(store, tail);
    }
}

void kf_part_store_done(struct kf_part_store *store)
{
    kf_part_store_expire(store, 0);
    kf_map_done(&store->by_id);
}

static bool has_room(const struct kf_part_store *store, struct kf_hash owner, size_t size)
{
    size_t owned = size;
    KF_RING_EACH (tail, &store->tails, struct tail, link)
        owned += kf_hash_equal(tail->id.owner, owner) ? tail->size : 0;
    return owned <= MOST_OWNER_BYTES && store->bytes + size <= MOST_BYTES;
}

static void touch(struct kf_part_store *store, struct tail *tail)
{
    tail->moved_ms = kf_now_ms();
    kf_ring_remove(&tail->link);
    kf_ring_push_back(&store->tails, &tail->link);
}

/* NULL if there is no room. */
static struct tail *add(struct kf_part_store *store, struct tail_id id, size_t size)
{
    if (!has_room(store, id.owner, size)) {
        kf_part_store_expire(store, STALLED_MS);
        if (!has_room(store, id.owner, size))
            return NULL;
    }
    struct tail *tail = kf_alloc(sizeof *tail);
    *tail = (struct tail){.id = id, .size = size, .data = kf_realloc(NULL, size)};
    kf_map_put(&store->by_id, &tail->id, sizeof id, tail);
    store->bytes += size;
    touch(store, tail);
    return tail;
}

struct kf_bytes kf_part_store_put(struct kf_part_store *store, struct kf_arena *arena,
                                  struct kf_bytes owner, struct kf_frame_part *part)
{
    struct tail_id id = {kf_hash_of(owner.data, owner.size), part->name, part->size};
    struct tail *tail = kf_map_get(&store->by_id, &id, sizeof id);
    if (!tail && !part->offset && part->size >= (int64_t)KF_MAX_UNCUT / 2 &&
        part->size <= (int64_t)KF_MAX_MESSAGE)
        tail = add(store, id, (size_t)part->size);
    struct kf_bytes data = part->data, head = part->head;
    size_t offset = (size_t)part->offset;
    *part = (struct kf_frame_part){part->serial, .length = (int64_t)data.size};
    part->lost = !tail || offset > tail->filled || data.size > tail->size - offset;
    if (part->lost)
        return (struct kf_bytes){0};
    if (data.size)
        memcpy(tail->data + offset, data.data, data.size);
    tail->filled = KF_MAX(tail->filled, offset + data.size);
    part->offset = (int64_t)tail->filled;
    touch(store, tail);
    if (!head.size || tail->filled < tail->size)
        return (struct kf_bytes){0};
    struct kf_bytes frame = {NULL, head.size + tail->size};
    char *whole = kf_arena_alloc(arena, frame.size);
    memcpy(whole, head.data, head.size);
    memcpy(whole + head.size, tail->data, tail->size);
    frame.data = whole;
    drop(store, tail);
    return frame;
}

bool kf_part_store_offer(struct kf_part_store *store, struct kf_bytes owner, struct kf_bytes frame,
                         struct kf_frame_part *ret)
{
    *ret = kf_part_cut(frame);
    ret->serial = ++store->last_serial;
    struct tail_id id = {kf_hash_of(owner.data, owner.size), .number = ret->serial};
    struct tail *tail = add(store, id, (size_t)ret->size);
    if (tail)
        memcpy(tail->data, (const char *)frame.data + ret->head.size, tail->size);
    return tail;
}

void kf_part_store_get(struct kf_part_store *store, struct kf_arena *arena, struct kf_bytes owner,
                       struct kf_frame_part *part)
{
    struct tail_id id = {kf_hash_of(owner.data, owner.size), .number = part->serial};
    struct tail *tail = kf_map_get(&store->by_id, &id, sizeof id);
    size_t offset = (size_t)part->offset, length = KF_MIN((size_t)part->length, KF_MAX_PART);
    *part = (struct kf_frame_part){part->serial, .offset = part->offset};
    part->lost = !tail || offset > tail->size;
    if (part->lost)
        return;
    length = KF_MIN(length, tail->size - offset);
    part->data = (struct kf_bytes){kf_arena_copy(arena, tail->data + offset, length), length};
    if (offset + length == tail->size)
        drop(store, tail);
    else
        touch(store, tail);
}
