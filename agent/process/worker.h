/* The agent's end of a Python worker: worker/kfleet_worker/process/worker.py. */
#pragma once

#include "agent/process/children.h"
#include "agent/process/fork_server.h"

/* A worker's first line. */
struct kf_worker_hello {
    struct kf_env environment;
    struct kf_strings watch;
    const char *error; /* it cannot work, and has exited */
};

struct kf_worker {
    struct kf_arena arena;
    struct kf_agent_host *host;
    int64_t generation; /* its fork server's */
    int64_t used_ms;
    const struct kf_worker_hello *hello; /* NULL until it comes */
    struct kf_hash checked_env;          /* the environment that its hello was found to match */
    bool used;                           /* so it may hold a context on its GPU */
    bool wants_group_members;
    struct kf_supervisor *supervisor;
    struct kf_capture capture;
    struct kf_fd_watch channel;
    struct kf_buf inbox, outbox;
    size_t line_size; /* of the first line in the inbox, once that is whole */
};

int kf_worker_start(struct kf_fork_server *server, const struct kf_gpu *gpu, struct kf_worker **ret,
                    struct kf_error *err);
/* Kills it, on the account of `owner`. Takes a pointer to NULL, and leaves one. */
void kf_worker_dismiss(struct kf_worker **worker, const void *owner);

/* `line` has no newline. */
void kf_worker_send(struct kf_worker *worker, struct kf_bytes line);
/* Carries on sending, and gives the next line (in the arena) once it is whole. */
bool kf_worker_receive(struct kf_worker *worker, struct kf_arena *arena, struct kf_bytes *ret);
/* Whether it has died. All that it said and printed has then been read. */
bool kf_worker_ended(struct kf_worker *worker);
