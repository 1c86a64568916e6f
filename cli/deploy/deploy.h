/* Brings hosts' agents to one executable, or removes them, several hosts at a time. */
#pragma once

#include "coordinator/config/inventory.h"
#include "lib/client/client.h"
#include "lib/ssh/remote.h"
#include "proto/messages/admin.h"

#include <pthread.h>
#include <stdatomic.h>

struct kf_deployment {
    struct kf_executable executable;
    struct kf_ssh_options ssh; /* those that all hosts share */
    const char *address;       /* of the coordinator, for agents */
    struct kf_key_list keys;   /* as they were at the start */
    bool dry_run, remove, take_over;
    int64_t report_ms; /* for a new agent to report */

    struct kf_client *client;
    pthread_mutex_t client_lock;
};

struct kf_deploy_row {
    const char *host, *target, *outcome, *service, *gpus;
    struct kf_strings notes;
    const char *error;
};
extern const struct kf_table kf_deploy_row_table;

/* One host's part. Only its thread touches it until that has ended it, but for `step`. */
struct kf_rollout {
    struct kf_deployment *all;
    const struct kf_target *target;
    struct kf_arena arena;
    struct kf_deploy_row row;
    const char *enrolled;     /* the public key that had its name before this deploy, or NULL */
    const char *_Atomic step; /* NULL before and after */
};

/* Fills in each row. After Ctrl-C it begins nothing, ends what it has begun, and gives false. */
bool kf_deploy_all(struct kf_rollout *rollouts, size_t count, size_t at_a_time);
bool kf_deploy_interrupted(void);

/* Sets row.outcome, on failure too if there is more to say than that. */
int kf_deploy_host(struct kf_rollout *rollout, struct kf_error *err);
