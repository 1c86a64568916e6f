/* A host as SSH shows it: what it has, and the functions of host.sh. */
#pragma once

#include "cli/deploy/deploy.h"
#include "cli/deploy/service.h"

/* Starts as {rollout}. */
struct kf_remote_host {
    struct kf_rollout *rollout;
    struct kf_ssh *ssh;
    enum kf_service_mode mode;
    struct kf_strings facts; /* NAME=VALUE, from the survey */
    const char *service;     /* the text of the one that is installed, or NULL */
    struct kf_hex token;     /* for the host's lock; empty in a dry run */
    bool locked;             /* it held the lock at its last call */
    bool took_over;          /* a new key was enrolled in place of another fleet's */
};

/* Does nothing if it is connected. */
int kf_remote_host_connect(struct kf_remote_host *remote, struct kf_error *err);
void kf_remote_host_disconnect(struct kf_remote_host *remote);

#define KF_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Calls the function that the first word names, connecting if need be, and gives what it printed
 * without the last newline. `input` and `ret` may be NULL. -EBUSY: another deploy has the lock. */
int kf_remote_host_call(struct kf_remote_host *remote, const char *const *words, const char *input,
                        const char **ret, struct kf_error *err);

/* Comes first, and takes the lock. */
int kf_remote_host_survey(struct kf_remote_host *remote, struct kf_error *err);
/* NULL if it is absent or empty. */
const char *kf_remote_host_fact(const struct kf_remote_host *remote, const char *name);
/* Refuses a host that cannot run the executable or has the wrong GPUs, and notes faulty stacks. */
int kf_remote_host_check(struct kf_remote_host *remote, struct kf_error *err);
void kf_remote_host_note(struct kf_remote_host *remote, const char *text);
