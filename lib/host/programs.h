/* Finding programs. Each function adds to `watch` the paths whose change could alter its answer. */
#pragma once

#include "proto/record.h"

/* `name` is ncu, rocprofv3, nvcc or hipcc. Gives the path that `tools` has for it, else the first
 * on the PATH of `variables` or in its usual folders, else NULL. */
const char *kf_tool_find(struct kf_arena *arena, const char *name, const struct kf_pairs *tools,
                         const struct kf_strings *variables, struct kf_strings *watch);
/* Any program, in folders between colons; NULL if none has it. */
const char *kf_program_find(struct kf_arena *arena, const char *name, const char *search_path,
                            struct kf_strings *watch);
/* NULL if it is not known. */
const char *kf_rocm_version(struct kf_arena *arena, const struct kf_strings *variables,
                            struct kf_strings *watch);
