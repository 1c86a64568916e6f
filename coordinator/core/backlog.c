#include "coordinator/core/backlog.h"

#define MOST_BYTES (64 * KF_MIB)

struct waiting {
    struct kf_ring ring;
    size_t bytes, frame_size;
    unsigned char peer_size;
    char data[]; /* its frame, peer, key and origin */
};

bool kf_backlog_is_full(const struct kf_backlog *backlog)
{
    return backlog->bytes > MOST_BYTES;
}

void kf_backlog_add(struct kf_backlog *backlog, const struct kf_arrival *arrival)
{
    size_t key = strlen(arrival->public_key) + 1, origin = strlen(arrival->origin) + 1;
    size_t bytes = sizeof(struct waiting) + arrival->frame.size + arrival->peer.size + key + origin;
    struct waiting *waiting = kf_alloc(bytes);
    *waiting = (struct waiting){{0}, bytes, arrival->frame.size, arrival->peer.size};
    char *at = mempcpy(waiting->data, arrival->frame.data, arrival->frame.size);
    at = mempcpy(at, arrival->peer.id, arrival->peer.size);
    memcpy(mempcpy(at, arrival->public_key, key), arrival->origin, origin);
    backlog->bytes += bytes;
    kf_ring_push_back(&backlog->arrivals, &waiting->ring);
}

bool kf_backlog_first(const struct kf_backlog *backlog, struct kf_arrival *ret)
{
    const struct waiting *first = KF_RING_FIRST(&backlog->arrivals, struct waiting, ring);
    if (!first)
        return false;
    const char *peer = first->data + first->frame_size, *key = peer + first->peer_size;
    *ret = (struct kf_arrival){.peer.size = first->peer_size,
                               .public_key = key,
                               .origin = key + strlen(key) + 1,
                               .frame = {first->data, first->frame_size}};
    memcpy(ret->peer.id, peer, first->peer_size);
    return true;
}

void kf_backlog_drop_first(struct kf_backlog *backlog)
{
    struct waiting *first = KF_RING_FIRST(&backlog->arrivals, struct waiting, ring);
    backlog->bytes -= first->bytes;
    kf_ring_remove(&first->ring);
    free(first);
}
