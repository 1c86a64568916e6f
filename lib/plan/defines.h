/* --define NAME=VALUE: the macros of a trace's .cu and .hip modules. */
#pragma once

#include "lib/plan/formulas.h"

struct kf_define {
    const char *name, *text;
    struct kf_formula formula; /* its text is NULL unless the value follows the axes */
};
struct kf_defines {
    KF_LIST(struct kf_define);
};

/* Gives them sorted by name. */
int kf_defines_parse(struct kf_arena *arena, const struct kf_args *args, struct kf_axes *axes,
                     struct kf_defines *ret, struct kf_error *err);
int kf_defines_build(struct kf_arena *arena, const struct kf_defines *defines,
                     const struct kf_pairs *point, struct kf_pairs *ret, struct kf_error *err);
