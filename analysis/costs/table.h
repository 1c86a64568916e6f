/* The table of op costs. Each file in this folder holds one family's rules and rows. */
#pragma once

#include "analysis/costs/cost.h"

struct kf_op;
/* Fills in what the row's constants cannot say. False if the call is not of the expected form. */
typedef bool kf_rule(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost);

struct kf_op {
    /* Without "aten::", separated by spaces. NAME also serves NAME_ and _foreach_NAME, unless
     * they have rows of their own. */
    const char *names;
    kf_rule *rule; /* NULL: no arithmetic */
    double each;   /* FLOPs for each of the things that the rule counts */
    enum kf_work_kind kind;
    const char *left, *right; /* the arguments that the rule looks at */
    const char *unread;
};

/* Each ends with a row without names. */
extern const struct kf_op kf_product_ops[], kf_convolution_ops[], kf_attention_ops[],
    kf_pointwise_ops[], kf_reduction_ops[], kf_layer_ops[], kf_indexing_ops[], kf_copy_ops[];
extern const struct kf_op *const kf_op_families[]; /* ends with NULL */

/* Counts the elements of the result. */
kf_rule kf_per_result;
/* Counts the elements of the argument `left`, or else of the first. */
kf_rule kf_per_input;
