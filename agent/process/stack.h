/* A stack that the agent has taken on. */
#pragma once

#include "agent/process/fork_server.h"
#include "common/ring.h"
#include "lib/host/image_contents.h"

/* What is known of a Python that is a script; stacks/wrapper.c keeps it up to date. */
struct kf_wrapper {
    struct kf_hash view; /* zero if it gave none */
    bool known;          /* it has been run once */
    bool awaited;        /* no probe uses the Python, and no check is answered, until it has run */
    bool unlike_callers; /* it has never given the view that the stack's command got */

    struct kf_task *task;
    struct kf_executor *executor;
    int64_t started_ms, due_ms, pause_ms;
};

/* What is known of a stack's image; stacks/images.c keeps it up to date. */
struct kf_resolver {
    bool awaited; /* no probe starts, and no check is answered, until it has looked */
    bool pulling;
    char *problem;       /* why the image cannot be used */
    struct kf_hash file; /* the fingerprint of a SIF file when it was hashed */

    struct kf_task *task;
    int64_t due_ms, pull_ms, back_off_ms;
};

struct kf_live_stack {
    struct kf_ring ring;
    struct kf_arena arena;
    struct kf_agent_host *host;
    struct kf_live_stack *base; /* of an overlay, which has no offers of its own; otherwise NULL */
    struct kf_stack given;
    struct kf_hash content;      /* of `given` */
    const char *python;          /* NULL if there is none */
    struct kf_strings variables; /* all that its jobs get, but for the GPU masks */
    /* PATH=... for compilers. A caller gets those that its shell would, not its Python's. */
    const char *compiler_path;
    struct kf_launcher launcher; /* every process of the stack starts through it */
    struct kf_fork_server server;
    struct kf_wrapper wrapper;
    struct kf_resolver resolver;
    const struct kf_image_contents *contents; /* of its image; NULL on the host */
    struct kf_ring offers;
    unsigned runners; /* a bit for each whose offers are kept up */
    bool from_client; /* it came with a check, not from the inventory */
    size_t users;     /* attempts and checks that point to it */
    int64_t used_ms;
};

/* Looks for a Python if the stack names none and is not a caller's. */
struct kf_live_stack *kf_live_stack_new(struct kf_agent_host *host, const struct kf_stack *given);
/* From now on its processes start in this image. */
int kf_live_stack_enter(struct kf_live_stack *stack, const struct kf_image *image,
                        const struct kf_image_contents *contents, struct kf_error *err);
/* Its offers must have been withdrawn, and its wrapper and resolver stopped. */
void kf_live_stack_free(struct kf_live_stack *stack);
