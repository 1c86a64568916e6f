/* What an image has, as a process inside it finds it. The agent cannot look for itself. */
#pragma once

#include "lib/host/compilers.h"
#include "proto/offer.h"

struct kf_image_contents {
    const char *python;
    struct kf_strings variables; /* the image's own, as far as a job's are allow-listed */
    const char *ncu, *rocprofv3, *rocm_version;
    struct kf_compilers cuda, amd;
};
extern const struct kf_table kf_image_contents_table;

/* Of the place where this process runs, with a stack's own choices. */
struct kf_image_contents kf_image_survey(struct kf_arena *arena, const struct kf_stack *stack);
