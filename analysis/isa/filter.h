/* Conditions on a kernel's metrics, such as `spills > 0 and vgpr >= 128`. */
#pragma once

#include "analysis/isa/kernel.h"

/* As {0} it accepts all. */
struct kf_scope_filter {
    KF_LIST(struct kf_scope_comparison);
};

int kf_scope_filter_parse(struct kf_arena *arena, const char *text, struct kf_scope_filter *ret,
                          struct kf_error *err);
/* `and` binds tighter than `or`. No comparison holds for a metric that is not known. */
bool kf_scope_filter_accepts(const struct kf_scope_filter *filter,
                             const struct kf_scope_kernel *kernel);
