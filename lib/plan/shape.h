/* --shape NAME=DIMS[:DTYPE][:OPTION]..., from its text to a canonical input. */
#pragma once

#include "lib/plan/formulas.h"
#include "proto/dtype.h"
#include "proto/kinds/trace.h"

/* A dtype, or the axis that gives one. */
struct kf_dtype_choice {
    const struct kf_dtype *fixed;
    int axis;
};

struct kf_shape {
    const char *name;
    struct kf_formulas dims, strides;
    struct kf_dtype_choice dtype;
    bool channels_last, nograd, constant;
    struct kf_formula low, high; /* their text is NULL without a range */
};

/* `usual` is the dtype if the shape names none. */
int kf_shape_parse(struct kf_arena *arena, const struct kf_arg *arg, struct kf_axes *axes,
                   struct kf_dtype_choice usual, struct kf_shape *ret, struct kf_error *err);
/* Leaves out each option that changes nothing in this request, so that the key stays the same. */
int kf_shape_build(struct kf_arena *arena, const struct kf_shape *shape,
                   const struct kf_pairs *point, const struct kf_trace_request *request,
                   struct kf_trace_input *ret, struct kf_error *err);
