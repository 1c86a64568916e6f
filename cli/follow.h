/* logs --follow: shows a job's output as it comes, until the job has ended. */
#pragma once

#include "cli/command.h"

int kf_follow_job(struct kf_context *context, int64_t job, struct kf_error *err);
