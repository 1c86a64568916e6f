/* A stack's build of Composable Kernel: where it is, which it is, and what it has refused. */
#pragma once

#include "agent/jobs/runner.h"

/* NULL if the stack names no build. */
const char *kf_ck_profiler_path(struct kf_job *job);
void kf_ck_probe(struct kf_job *job);

/* What the job's build makes of its op, dtype, layout and KBatch, at any shape. */
struct kf_ck_trial {
    struct kf_hash key;
    int64_t wait_until_ms; /* for the job that tries it first; 0 if none has */
    char refusal[512];     /* empty if there was none */
};
/* Valid until the runner's function returns. */
struct kf_ck_trial *kf_ck_trial_of(struct kf_job *job);
