/* Agents' messages that have been read but not yet served. When a large fleet sends more than the
 * coordinator keeps up with, they wait here, so that a person's call need not wait behind them. */
#pragma once

#include "common/ring.h"
#include "coordinator/core/listener.h"

/* All zero is empty. */
struct kf_backlog {
    struct kf_ring arrivals;
    size_t bytes;
};

bool kf_backlog_is_full(const struct kf_backlog *backlog);
/* Keeps a copy of one that has a key, and was not refused. */
void kf_backlog_add(struct kf_backlog *backlog, const struct kf_arrival *arrival);
/* The oldest, if there is any. It lasts until it is dropped. */
bool kf_backlog_first(const struct kf_backlog *backlog, struct kf_arrival *ret);
void kf_backlog_drop_first(struct kf_backlog *backlog);
