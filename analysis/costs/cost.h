/* What one aten call costs, from its exact name and its arguments. */
#pragma once

#include "analysis/aten.h"

/* Only the first is an estimate. The rest differ in when they may use tf32. */
enum kf_work_kind { KF_WORK_ELEMENTS, KF_WORK_MATMUL, KF_WORK_CONVOLUTION, KF_WORK_NO_TF32 };

struct kf_cost {
    bool known; /* if not, the call is taken to read all of its arguments */
    double flops;
    enum kf_work_kind kind;
    const char *dtype; /* of the operands */
    const char *note;  /* a sentence for the reader, in static memory */
    enum { KF_NOT_ATTENTION, KF_FUSED_ATTENTION, KF_MATH_ATTENTION } attention;

    bool moves_nothing; /* changes at most a shape */
    const char *unread; /* names of arguments whose values it does not need */
    struct {
        const struct kf_tensor *of; /* an argument that is touched only where `index` says */
        const struct kf_tensor *index;
        double elements;
    } part;
};

struct kf_cost kf_cost_of(const struct kf_aten_call *call);
