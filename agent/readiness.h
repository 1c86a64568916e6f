/* Whether this host can take jobs: its disk takes files, and its GPUs can be opened.
 *
 * Only the agent's own tests decide that, so no job can block a host by what it prints. The
 * embedded agent is always ready, since its user would rather have an error than wait. */
#pragma once

#include "agent/process/children.h"

struct kf_readiness {
    struct kf_agent_host *host;
    char *disk_problem; /* NULL if the disk takes files */
    bool gpus_unready;
    bool gpus_in_doubt; /* no job may start on one until the test has ended */

    /* The rest is readiness.c's own. */
    int64_t disk_due_ms, gpus_due_ms;
    struct kf_supervisor *gpu_test;
};

void kf_readiness_open(struct kf_readiness *readiness, struct kf_agent_host *host);
void kf_readiness_close(struct kf_readiness *readiness);
/* Gives true when the disk or the GPUs have just begun to work again. */
bool kf_readiness_advance(struct kf_readiness *readiness);

/* After a job could not be set up: tests the disk at once, and gives whether it is at fault. */
bool kf_readiness_blame_disk(struct kf_readiness *readiness);
/* Has the GPUs tested. */
void kf_readiness_doubt_gpus(struct kf_readiness *readiness);
