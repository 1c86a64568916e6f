/* Attention: its matrix products over the query-key pairs that are visible, for each query head. */
#include "analysis/costs/table.h"

enum mask { DENSE, TOP_LEFT, BOTTOM_RIGHT }; /* as custom_mask_type numbers them */

static double visible_pairs(double queries, double keys, enum mask mask)
{
    if (mask == DENSE)
        return queries * keys;
    double side = KF_MIN(queries, keys);
    double full = (mask == TOP_LEFT ? queries : keys) - side;
    return side * (side + 1) / 2 + full * side;
}

static bool count(const struct kf_aten_call *call, int64_t sequence_dim, enum mask mask,
                  struct kf_cost *cost)
{
    const struct kf_tensor *query = kf_aten_tensor(call, "query");
    const struct kf_tensor *key = kf_aten_tensor(call, "key");
    const struct kf_tensor *value = kf_aten_tensor(call, "value");
    if (!query || !key || !value || query->shape.count < 2)
        return false;
    /* The lengths of packed sequences are in a tensor, whose values are not recorded. */
    const struct kf_tensor *starts =
        kf_aten_tensor(call, "cum_seq_q cu_seqlens_q seqused_k seqlen_k");
    if (starts && starts->shape.count && kf_tensor_elements(starts) > 0)
        return false;

    double heads = 1;
    for (int64_t dim = -(int64_t)query->shape.count; dim < -1; dim++)
        heads *= dim == sequence_dim ? 1 : kf_tensor_size(query, dim);
    double pairs =
        visible_pairs(kf_tensor_size(query, sequence_dim), kf_tensor_size(key, sequence_dim), mask);
    double score_depth = kf_tensor_size(query, -1), value_depth = kf_tensor_size(value, -1);
    /* Backward: the scores again, dQ and dK; then dP and dV. */
    bool backward = kf_aten_arg(call, "grad_out grad_out_") != NULL;
    double depth = backward ? 3 * score_depth + 2 * value_depth : score_depth + value_depth;
    cost->flops = 2 * heads * pairs * depth;
    cost->dtype = query->dtype;
    cost->attention = KF_FUSED_ATTENTION;
    if (kf_aten_tensor(call, "attn_mask attn_bias bias"))
        cost->note = "An explicit attention mask counts as dense: the pairs it hides are included.";
    return true;
}

static enum mask causal_as(const struct kf_aten_call *call, enum mask mask)
{
    return kf_aten_number(call, "is_causal", 0, 0) != 0 ? mask : DENSE;
}

/* [batch, heads, sequence, depth] */
static bool fused(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    return count(call, -2, causal_as(call, TOP_LEFT), cost);
}

/* The kernels' own entry points take [batch, sequence, heads, depth]. */
static bool kernel(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    if (kf_aten_number(call, "window_size window_size_left", 0, -1) >= 0 ||
        kf_aten_number(call, "window_size_right", 0, -1) >= 0)
        return false;
    double type = kf_aten_number(call, "custom_mask_type", 0, causal_as(call, BOTTOM_RIGHT));
    return count(call, -3, type == 0 ? DENSE : type == 1 ? TOP_LEFT : BOTTOM_RIGHT, cost);
}

static bool math(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    bool known = count(call, -2, DENSE, cost);
    cost->attention = KF_MATH_ATTENTION;
    return known;
}

/* Nothing but the math backend calls this softmax. */
static bool in_math(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    cost->attention = KF_MATH_ATTENTION;
    return kf_per_input(op, call, cost);
}

const struct kf_op kf_attention_ops[] = {
    {"scaled_dot_product_attention "
     "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_backward "
     "_scaled_dot_product_flash_attention_for_cpu "
     "_scaled_dot_product_flash_attention_for_cpu_backward "
     "_scaled_dot_product_efficient_attention _scaled_dot_product_efficient_attention_backward "
     "_scaled_dot_product_cudnn_attention _scaled_dot_product_cudnn_attention_backward "
     "_scaled_dot_product_fused_attention_overrideable "
     "_scaled_dot_product_fused_attention_overrideable_backward "
     "_cudnn_attention_forward _cudnn_attention_backward",
     .rule = fused, .kind = KF_WORK_NO_TF32},
    {"_flash_attention_forward _flash_attention_backward "
     "_efficient_attention_forward _efficient_attention_backward",
     .rule = kernel, .kind = KF_WORK_NO_TF32},
    {"_scaled_dot_product_attention_math _scaled_dot_product_attention "
     "_scaled_dot_product_attention_forward",
     .rule = math, .kind = KF_WORK_MATMUL},
    {"_safe_softmax", .rule = in_math, .each = 5},
    {0},
};
