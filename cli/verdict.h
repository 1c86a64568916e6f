/* Turns the verdict on a trace, a wrong output or too small a speed-up, into a failure. */
#pragma once

#include "cli/command.h"
#include "lib/plan/plan.h"

/* --min-speedup. */
extern const struct kf_option kf_verdict_options[];

/* Refuses the flag where it could never apply. `plan` is NULL if the jobs are not known yet. */
int kf_read_min_speedup(struct kf_context *context, const struct kf_plan *plan,
                        struct kf_error *err);
/* Fails, saying why, for a trace that is too slow or whose output is not its baseline's. In a
 * batch, only the first few wrong outputs fail, which is enough for the exit status. */
kf_record_hook kf_check_verdict;
