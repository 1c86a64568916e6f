/* Finding ncu and rocprofv3, and why ncu may not read a GPU's counters. */
#pragma once

#include "proto/record.h"

/* `name` is ncu or rocprofv3. Gives the path that `tools` has for it, else the first program on the
 * PATH of `variables` or in its usual folders, else NULL. Adds to `watch` the paths whose change
 * could alter the answer. */
const char *kf_profiler_find(struct kf_arena *arena, const char *name, const struct kf_pairs *tools,
                             const struct kf_strings *variables, struct kf_strings *watch);

/* From the text of /proc/driver/nvidia/params and /proc/self/status. Either may be NULL. */
bool kf_counters_restricted(const char *driver_params, const char *process_status);
