/* The steps of a task that move files. They do not count against its time-out. */
#pragma once

#include "agent/files/transfers.h"

struct kf_task;

struct kf_task_files {
    struct kf_transfer *inward; /* kept while the job runs, as it owns the workspace's folder */
    struct kf_transfer *outward;
    struct kf_wishes wishes;
    void *result;       /* which waits for its artifacts */
    int64_t collect_ms; /* by when, even if a killed process lingers */
};

/* Starts the runner, once the request's workspace is in place. */
void kf_task_enter(struct kf_task *task);
/* Ends the job, once the files that it attached are with the coordinator. */
void kf_task_send_files(struct kf_task *task, const void *result);
/* Whether the step has ended. */
bool kf_task_advance_files(struct kf_task *task);
void kf_task_drop_files(struct kf_task *task);
