/* Bounds what TCP connections can cost, where ZeroMQ does not. It accepts them until no descriptor
 * is left, and it keeps every frame of a message until the last has come.
 *
 * A connection is *proven* once a message has come on it, which takes a key.
 *
 * 1. Connections leave some descriptors to the rest of the coordinator. Past that, the oldest that
 *    is not proven is closed.
 * 2. Proven connections leave some room to new ones, so that those can be told of the limit.
 * 3. A connection is closed if ZeroMQ has read far more from it than it has delivered. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>

/* ZeroMQ queues this many each way for each connection. */
enum { KF_QUEUED_MESSAGES = 32 };

struct kf_connections;

/* Call it before the router is bound. NULL, with errno, if it fails. */
struct kf_connections *kf_connections_open(void *router);
/* Call it before the router is closed. Takes NULL. */
void kf_connections_close(struct kf_connections *connections);
/* When either is readable, call kf_connections_check. */
void kf_connections_fds(const struct kf_connections *connections, int ret[2]);
void kf_connections_check(struct kf_connections *connections);
/* Counts a frame that came on the descriptor. -E2BIG if there is no room for its connection. */
int kf_connections_count(struct kf_connections *connections, int fd, size_t size,
                         struct kf_error *err);
