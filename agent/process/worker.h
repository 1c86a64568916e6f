/* The agent's end of a Python worker: worker/kfleet_worker/worker.py. */
#pragma once

#include "agent/process/children.h"
#include "agent/process/fork_server.h"

/* A worker's first line. */
struct kf_worker_hello {
    struct kf_env environment;
    struct kf_strings watch;
    const char *error; /* it cannot work, and has exited */
    bool no_gpu_support;
};

/* The answer for a job whose turn is still to come. */
struct kf_early_answer {
    struct kf_hash token;
    struct kf_buf line;
};
enum { KF_EARLY_ANSWERS = 128 };

struct kf_worker {
    struct kf_arena arena;
    struct kf_agent_host *host;
    int64_t generation; /* its fork server's */
    int64_t used_ms;
    const struct kf_worker_hello *hello; /* NULL until it comes */
    struct kf_hash vouched;              /* the environment that its hello was found to match */
    bool used;                           /* so it may hold a context on its GPU */
    bool wants_followers;
    struct kf_supervisor *supervisor;
    struct kf_capture capture;
    struct kf_inlet channel;
    struct kf_buf inbox, outbox;
    size_t line_size; /* of the first line in the inbox, once that is whole */
    /* A ring: the oldest makes way, for its job was cancelled or went elsewhere. */
    struct kf_early_answer early[KF_EARLY_ANSWERS];
    size_t early_count; /* of all that have come */
};

int kf_worker_start(struct kf_fork_server *server, const struct kf_gpu *gpu, struct kf_worker **ret,
                    struct kf_error *err);
/* Kills it, on the account of `owner`. Takes a pointer to NULL, and leaves one. */
void kf_worker_dismiss(struct kf_worker **worker, const void *owner);

/* `line` has no newline. */
void kf_worker_send(struct kf_worker *worker, struct kf_bytes line);
/* Carries on sending, and gives the answer (in the arena) once it is whole. */
bool kf_worker_receive(struct kf_worker *worker, struct kf_arena *arena, struct kf_bytes *ret);
/* Gives, once, the answer that came early for this job. */
bool kf_worker_take_early(struct kf_worker *worker, struct kf_hash token, struct kf_arena *arena,
                          struct kf_bytes *ret);
void kf_worker_drop_early(struct kf_worker *worker);
/* Whether it has died. All that it said and printed has then been read. */
bool kf_worker_ended(struct kf_worker *worker);
