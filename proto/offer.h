/* Stacks, and what an agent finds that it can run with them. */
#pragma once

#include "proto/record.h"

#define KF_MAX_SLOTS 256

/* One software set-up on a host. */
struct kf_stack {
    const char *name;
    const char *python;          /* NULL: whichever the agent finds */
    struct kf_strings variables; /* NAME=VALUE */
    struct kf_pairs tools;       /* paths by name, such as ncu or ck_build_dir */
    /* It is a client stack, from a command on the agent's own machine. Its variables replace the
     * agent's rather than add to them, and its *_VISIBLE_DEVICES pick the GPUs. */
    bool callers;
    /* What that command saw through `python`, if it enters a container: agent/stacks/wrapper.h. */
    struct kf_hash view;
    const char *image;        /* a tag or a SIF file, in which the paths above lie; or NULL */
    const char *runtime;      /* NULL: whichever suits the image */
    struct kf_strings mounts; /* HOST:INSIDE, and perhaps :ro */
};
extern const struct kf_table kf_stack_table;
struct kf_stacks {
    KF_LIST(struct kf_stack);
};

/* The kinds of reason for which a slot takes no job. */
enum kf_block_kind {
    KF_BLOCK_OTHER, /* its agent did not say */
    KF_BLOCK_FOREIGN_PROCESS,
    KF_BLOCK_OTHER_AGENT,
    KF_BLOCK_CPU_TIMING,
    KF_BLOCK_LINGERING_PROCESS,
    KF_BLOCK_SPOOL_FULL,
    KF_BLOCK_LOCK,
    KF_BLOCK_GPU_LOST,
    KF_BLOCK_GPU_NOT_READY,
    KF_BLOCK_DISK,
    KF_BLOCK_JOB_ALONE,
    KF_BLOCK_KINDS,
};
extern const char *const kf_block_kind_names[KF_BLOCK_KINDS + 1]; /* NULL-terminated */

struct kf_slot_info {
    const char *name;   /* a GPU's index, or cpu0, cpu1... */
    const char *gpu_id; /* NULL for a CPU slot */
    const char *device;
    const char *blocked; /* why it takes no job now, or NULL */
    bool shareable;      /* it is blocked by a foreign process, so --share may still use it */
    enum kf_block_kind block_kind; /* if it is blocked */
};

/* A stack can run a kind on these slots, in this environment. */
struct kf_offer {
    const char *stack;
    const char *kind;
    int64_t method;
    bool probing;         /* the environment is not known yet, or has just changed */
    const char *problem;  /* why it cannot after all, and the fix; then there is no environment.
                           * While it is probing: what that waits for, if anything. */
    struct kf_env env;    /* only the kind's parts */
    struct kf_ints slots; /* indices */
    /* A command on the same machine checks env with these; see lib/host/local.h. */
    struct kf_hash basis, fingerprint;
    struct kf_strings watch;
    const char *release;     /* of the kfleet that chose what to watch */
    struct kf_hash env_hash; /* not on the wire: see kf_host_state_prepare */
};

struct kf_host_state {
    struct {
        KF_LIST(struct kf_slot_info);
    } slots;
    struct {
        KF_LIST(struct kf_offer);
    } offers;
    const char *first_stack; /* which serves a selector that names no stack and no version */
    const char *problem;     /* of the whole host, such as a full disk, or NULL */
};
extern const struct kf_table kf_host_state_table;
/* Checks a state that came from elsewhere, and fills in each env_hash. */
int kf_host_state_prepare(struct kf_host_state *state, struct kf_error *err);
