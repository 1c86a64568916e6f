/* Where jobs run, one at a time: the processes and the folder that outlast them. Each slot has an
 * executor, and so has each probe. */
#pragma once

#include "agent/files/transfers.h"
#include "agent/process/worker.h"

/* A worker that holds one user's code, and its own copy of their files. All zero is none. */
struct kf_candidate {
    struct kf_hash workspace;
    bool of_baseline; /* it runs the baseline, which must not share a process with the candidate */
    struct kf_transfer *files;
    const char *preamble; /* in the arena of `files` */
    struct kf_worker *worker;
};
enum { KF_CANDIDATES = 2 };

/* Starts with the first three set and the rest zero. It must not move. */
struct kf_executor {
    struct kf_agent_host *host;
    const struct kf_gpu *gpu; /* NULL: the CPU */
    const char *scratch;      /* absolute */

    bool scratch_ready; /* it was made, and is empty */
    struct kf_worker *worker;
    struct kf_candidate candidates[KF_CANDIDATES];
    struct kf_supervisor *supervisor; /* of commands */
    struct kf_capture out, err;       /* its pipes */
};

/* Whether every process that was killed here has gone. */
bool kf_executor_clear(const struct kf_executor *executor);
/* The candidate that serves this, or else the place of the one that has been idle for longest. */
struct kf_candidate *kf_executor_candidate(struct kf_executor *executor, struct kf_hash workspace,
                                           bool of_baseline);
void kf_executor_drop_candidate(struct kf_executor *executor, struct kf_candidate *candidate);
void kf_executor_drop_candidates(struct kf_executor *executor);
/* The workers and candidates that may hold a context on the GPU. */
size_t kf_executor_gpu_processes(const struct kf_executor *executor);
/* Starts the supervisor of commands, unless it is there. */
int kf_executor_supervise(struct kf_executor *executor, struct kf_error *err);
/* Kills that supervisor's command, if any; another is started when needed. */
void kf_executor_stop_commands(struct kf_executor *executor);
int kf_executor_make_scratch(struct kf_executor *executor, struct kf_error *err);
/* After a job has used it. */
void kf_executor_tidy_scratch(struct kf_executor *executor);
void kf_executor_done(struct kf_executor *executor);
