#include "coordinator/core/backlog.h"

#define MOST_BYTES (32 * KF_MIB)

struct waiting {
    struct kf_ring ring;
    struct kf_arrival arrival;
    size_t bytes;
    char data[]; /* its frame, key and origin */
};

bool kf_backlog_is_full(const struct kf_backlog *backlog)
{
    return backlog->bytes > MOST_BYTES;
}

void kf_backlog_add(struct kf_backlog *backlog, const struct kf_arrival *arrival)
{
    size_t key = strlen(arrival->public_key) + 1, origin = strlen(arrival->origin) + 1;
    size_t bytes = sizeof(struct waiting) + arrival->frame.size + key + origin;
    struct waiting *waiting = kf_alloc(bytes);
    char *after_frame = waiting->data + arrival->frame.size;
    waiting->arrival = *arrival;
    waiting->arrival.frame.data = memcpy(waiting->data, arrival->frame.data, arrival->frame.size);
    waiting->arrival.public_key = memcpy(after_frame, arrival->public_key, key);
    waiting->arrival.origin = memcpy(after_frame + key, arrival->origin, origin);
    waiting->bytes = bytes;
    backlog->bytes += bytes;
    kf_ring_push_back(&backlog->arrivals, &waiting->ring);
}

const struct kf_arrival *kf_backlog_first(const struct kf_backlog *backlog)
{
    const struct waiting *first = KF_RING_FIRST(&backlog->arrivals, struct waiting, ring);
    return first ? &first->arrival : NULL;
}

void kf_backlog_drop_first(struct kf_backlog *backlog)
{
    struct waiting *first = KF_RING_FIRST(&backlog->arrivals, struct waiting, ring);
    backlog->bytes -= first->bytes;
    kf_ring_remove(&first->ring);
    free(first);
}
