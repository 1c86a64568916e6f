/* The probe of every kind that runs in a stack's PyTorch. */
#pragma once

#include "agent/jobs/runner.h"

/* `tool_version` (may be NULL) joins the environment that a worker finds. For a kind that runs the
 * user's own code, ", packages HASH" is added to it. */
void kf_probe_pytorch(struct kf_job *job, const char *tool_version);
