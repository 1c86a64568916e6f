#include "agent/jobs/runner.h"

extern const struct kf_runner kf_runner_trace, kf_runner_run, kf_runner_ck;
extern const struct kf_runner kf_runner_trace_own, kf_runner_trace_ncu_own, kf_runner_profile_own;
extern const struct kf_runner kf_runner_trace_ncu, kf_runner_profile, kf_runner_profile_command,
    kf_runner_profile_import;
extern const struct kf_runner kf_runner_compile, kf_runner_compile_amd;

const struct kf_runner *const kf_runners[] = {&kf_runner_trace,
                                              &kf_runner_run,
                                              &kf_runner_ck,
                                              &kf_runner_trace_ncu,
                                              &kf_runner_trace_own,
                                              &kf_runner_trace_ncu_own,
                                              &kf_runner_profile_own,
                                              &kf_runner_profile,
                                              &kf_runner_profile_command,
                                              &kf_runner_profile_import,
                                              &kf_runner_compile,
                                              &kf_runner_compile_amd,
                                              NULL};

int kf_runner_index(const char *kind)
{
    for (int i = 0; kf_runners[i]; i++)
        if (strcmp(kf_runners[i]->kind->name, kind) == 0)
            return i;
    return -1;
}
