/* A task is a job or a probe as its owner sees it. It drives the runner through its steps.
 *
 * 1. A running task is in exactly one step. Once the runner has been started, only kf_task_advance
 *    calls it, with the outcome of that step.
 * 2. The time-out runs only while a command or a question is under way, and past its free time. The
 *    wait before that has KF_START_LIMIT_MS, and a step that moves files has no limit.
 * 3. No command or question is sent while a process that was killed on the executor remains.
 * 4. A question goes only to a worker of the stack's current fork server, and only if the worker's
 *    environment is the job's.
 * 5. A candidate is stopped unless it is being asked, so nothing of it runs beside other timings.
 * 6. A task that has lent the GPU's lock takes no further step until its owner has it back. */
#pragma once

#include "agent/files/transfers.h"
#include "agent/jobs/executor.h"
#include "agent/jobs/runner.h"

enum kf_task_state {
    KF_TASK_RUNNING,
    KF_TASK_ENDED,      /* with `report`, or for a probe that did not fail, `found` */
    KF_TASK_MISMATCHED, /* the stack proved not to be in the job's environment */
};

enum kf_step { KF_STEP_COMMAND, KF_STEP_QUESTION, KF_STEP_HELLO, KF_STEP_FILES, KF_STEP_PAUSE };

enum kf_lock_use { KF_LOCK_KEPT, KF_LOCK_LENT, KF_LOCK_WANTED };

struct kf_task_files {
    struct kf_transfer *inward; /* kept while the job runs, as it owns the workspace's folder */
    struct kf_transfer *outward;
    struct kf_artifact_globs globs;
    void *result;       /* which waits for its artifacts */
    int64_t collect_ms; /* by when, even if a killed process lingers */
};

struct kf_task {
    struct kf_job job;
    enum kf_task_state state;
    struct kf_report report;
    struct kf_env found;
    bool unlike_device;    /* the mismatch: a worker started, but found something else */
    bool cannot_open_gpu;  /* the mismatch: a worker could not start on the GPU */
    bool set_up;           /* it got as far as a command or a question, with all its files */
    int64_t since_wall_ms; /* what it saw may have been loaded as early as this */
    enum kf_lock_use lock_use;

    /* The rest is private to task.c and its steps. */
    struct kf_executor *executor;
    enum kf_step step;
    kf_job_next *next;
    struct kf_candidate *candidate; /* whom the step asks; NULL for the executor's own worker */
    bool worker_waits;              /* for the reply of a candidate */
    bool stopped_worker;            /* for the latest order to a candidate */
    bool under_way;                 /* the step's command or question has been sent */
    int64_t deadline_ms, left_ms;
    int64_t free_ms; /* of the step, which are not taken from left_ms */
    int worker_starts;
    bool used_scratch;
    struct kf_order order;
    struct kf_bytes question;
    struct kf_transcript out, err;
    struct kf_task_files files;
};

/* The owner fills in the rest of task->job, then calls the runner's probe, or kf_task_enter. */
struct kf_task *kf_task_new(struct kf_executor *executor, struct kf_live_stack *stack,
                            const struct kf_runner *runner, double timeout_s);
/* Starts the runner, once the request's workspace is in place. */
void kf_task_enter(struct kf_task *task);
void kf_task_advance(struct kf_task *task);
void kf_task_return_lock(struct kf_task *task);
/* Kills what it still runs and leaves the executor to the next. Its results stay. */
void kf_task_vacate(struct kf_task *task);
/* Vacates if need be. Takes NULL. */
void kf_task_free(struct kf_task *task);

/* Whether a failed job's words suggest that the GPUs are not ready. */
bool kf_suggests_unready_gpus(const char *error, struct kf_bytes output);
