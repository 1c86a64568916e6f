/* The pages. They only read, and must also serve while server->sched is NULL. */
#pragma once

#include "common/buf.h"
#include "coordinator/server.h"

#define KF_PLAIN_TEXT "text/plain; charset=utf-8"
#define KF_HTML "text/html; charset=utf-8"

struct kf_http_route {
    const char *path;
    const char *content_type;
    /* Gives the HTTP status. NULL for the report, which another process makes. */
    int (*write)(struct kf_server *server, struct kf_arena *arena, struct kf_buf *body);
    bool shows_work; /* what users ran; `metrics_only` withholds it */
};

/* Any path has one: that of an unknown path answers 404. */
const struct kf_http_route *kf_http_route_find(const struct kf_server *server, const char *path);

int kf_write_metrics(struct kf_server *server, struct kf_arena *arena, struct kf_buf *body);
int kf_write_fleet(struct kf_server *server, struct kf_arena *arena, struct kf_buf *body);
