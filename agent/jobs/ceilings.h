/* The measured peaks that the agent keeps for a job's environment. A value of 0 says that it cannot
 * do such work at all. */
#pragma once

#include "agent/jobs/runner.h"
#include "proto/kinds/trace.h"

/* Fills in the value for ceiling->unit, if one is kept. */
bool kf_ceiling_recall(struct kf_job *job, struct kf_ceiling *ceiling);
void kf_ceiling_remember(struct kf_job *job, const struct kf_ceiling *ceiling);
