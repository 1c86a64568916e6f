#include "agent/jobs/pytorch.h"

#include "agent/stacks/python.h"

static void on_met(struct kf_job *job, const struct kf_outcome *outcome)
{
    if (outcome->failure) {
        if (job->stack->python)
            kf_python_package_folders(&job->arena, job->stack->python, &job->watch);
        kf_job_fail(job, outcome->status, "%s", outcome->failure);
        return;
    }
    struct kf_env env = kf_job_worker_env(job);
    env.tool_version = job->state;
    kf_job_found(job, &env);
}

void kf_probe_pytorch(struct kf_job *job, const char *tool_version)
{
    job->state = kf_arena_strdup(&job->arena, tool_version);
    if (job->stack->python)
        *KF_PUSH(&job->arena, &job->watch) = job->stack->python;
    kf_job_meet_worker(job, on_met);
}
