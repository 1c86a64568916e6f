/* What a back end offers: one command at a time on a connection that is logged in. */
#pragma once

#include "lib/ssh/config.h"

#include <poll.h>
#include <sys/types.h>

struct kf_ssh_link {
    /* -EBUSY: the host refused the session. */
    int (*start)(struct kf_ssh_link *link, const char *command, int64_t deadline_ms,
                 struct kf_error *err);
    /* From descriptor 1 or 2 of the command. These two behave as kf_socket_read and _write. */
    ssize_t (*read)(struct kf_ssh_link *link, int stream, void *data, size_t size);
    ssize_t (*write)(struct kf_ssh_link *link, const void *data, size_t size);
    void (*end_input)(struct kf_ssh_link *link);
    /* Sleeps until one of the command's descriptors that is `wanted`, or `other`, may be ready.
     * Fails if the host is gone. */
    int (*wait)(struct kf_ssh_link *link, const bool wanted[3], struct pollfd other, int timeout_ms,
                struct kf_error *err);
    void (*finish)(struct kf_ssh_link *link);
    void (*close)(struct kf_ssh_link *link);
};

/* The arena and the configuration must outlive the link. -ENOTSUP: libssh2 cannot do what `err`
 * names. A refused host key never gives that. */
int kf_link_by_library(struct kf_arena *arena, const struct kf_ssh_config *config,
                       struct kf_ssh_link **ret, struct kf_error *err);
int kf_link_by_program(struct kf_arena *arena, const struct kf_ssh_config *config,
                       struct kf_ssh_link **ret, struct kf_error *err);
