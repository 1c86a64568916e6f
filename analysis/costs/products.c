/* Matrix products. A multiply-add is 2; a bias or a scale is not counted. */
#include "analysis/costs/einsum.h"
#include "analysis/costs/table.h"
#include "common/text.h"

struct operands {
    const struct kf_tensor *left, *right;
};

static bool find_operands(const struct kf_op *op, const struct kf_aten_call *call,
                          struct kf_cost *cost, struct operands *ret)
{
    *ret = (struct operands){kf_aten_tensor(call, op->left), kf_aten_tensor(call, op->right)};
    if (!ret->left || !ret->right || !ret->left->shape.count || !ret->right->shape.count)
        return false;
    cost->dtype = ret->left->dtype;
    if (kf_aten_number(call, "beta", 0, 1) == 0)
        cost->unread = "self";
    return true;
}

/* Of one pair of matrices. A vector is a row on the left and a column on the right. */
static double matrix_flops(struct operands of)
{
    double columns = of.right->shape.count > 1 ? kf_tensor_size(of.right, -1) : 1;
    double packed = kf_text_equal(of.left->dtype, "float4_e2m1fn_x2") ? 2 : 1;
    return 2 * kf_tensor_size(of.left, -2) * kf_tensor_size(of.left, -1) * packed * columns;
}

static bool matmul(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    struct operands of;
    if (!find_operands(op, call, cost, &of))
        return false;
    cost->flops = matrix_flops(of);
    int64_t rank = (int64_t)KF_MAX(of.left->shape.count, of.right->shape.count);
    for (int64_t dim = -3; dim >= -rank; dim--) {
        double batch = kf_tensor_size(of.left, dim);
        cost->flops *= batch == 1 ? kf_tensor_size(of.right, dim) : batch;
    }
    return true;
}

/* The groups share out the rows, columns or depth of an operand with two dimensions. */
static bool grouped(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    struct operands of;
    if (!find_operands(op, call, cost, &of))
        return false;
    cost->flops =
        matrix_flops(of) * KF_MIN(kf_tensor_size(of.left, -3), kf_tensor_size(of.right, -3));
    return true;
}

/* The weight is [N, K]. A packed one hides N, but its scales are [groups, N, 2]. */
static bool linear(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    struct operands of;
    if (!find_operands(op, call, cost, &of))
        return false;
    cost->flops = 2 * kf_tensor_elements(of.left) * kf_tensor_size(of.right, -2);
    return true;
}

static bool einsum(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    const struct kf_aten_arg *equation = kf_aten_arg(call, op->left);
    const struct kf_aten_arg *operands = kf_aten_arg(call, op->right);
    if (!equation || !equation->text || !operands)
        return false;
    if (operands->tensors.count > 2 && kf_aten_arg(call, "path"))
        return false; /* not contracted from left to right */
    return kf_einsum_cost(equation->text, &operands->tensors, cost);
}

#define PRODUCT(how, a, b) .rule = (how), .kind = KF_WORK_MATMUL, .left = (a), .right = (b)
#define WITH_VECTOR(a, b) .rule = matmul, .kind = KF_WORK_NO_TF32, .left = (a), .right = (b)

const struct kf_op kf_product_ops[] = {
    {"mm bmm _int_mm _scaled_mm _scaled_mm_v2", PRODUCT(matmul, "self", "mat2")},
    {"matmul linalg_matmul", PRODUCT(matmul, "self", "other")},
    {"addmm _addmm_activation", PRODUCT(matmul, "mat1", "mat2")},
    {"baddbmm addbmm", PRODUCT(matmul, "batch1", "batch2")},
    {"_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2", PRODUCT(grouped, "self", "mat2")},
    {"linear mkldnn_linear", PRODUCT(linear, "input self", "weight")},
    {"_weight_int8pack_mm", PRODUCT(linear, "self", "mat2")},
    {"_weight_int4pack_mm _weight_int4pack_mm_for_cpu", PRODUCT(linear, "self", "qScaleAndZeros")},
    {"einsum", PRODUCT(einsum, "equation", "tensors")},
    {"mv", WITH_VECTOR("self", "vec")},
    {"addmv", WITH_VECTOR("mat", "vec")},
    {"dot vdot", WITH_VECTOR("self", "tensor other")},
    {0},
};
