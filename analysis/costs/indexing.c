/* Gathers and scatters, which touch only the part of a tensor that an index selects. */
#include "analysis/costs/table.h"
#include "common/text.h"

static double distinct(const struct kf_tensor *index)
{
    return index->distinct.has ? (double)index->distinct.value : kf_tensor_elements(index);
}

/* The indexed tensor is `left` and the index is `right`. */
static bool find_part(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    cost->part.of = kf_aten_tensor(call, op->left);
    cost->part.index = kf_aten_tensor(call, op->right);
    return cost->part.of && cost->part.index;
}

/* Whole slices along `dim`, or else rows. `each` is for an element of every slice named. */
static bool slices(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    if (!find_part(op, call, cost))
        return false;
    double count = kf_aten_size_at_dim(call, cost->part.of);
    double slice = count > 0 ? kf_tensor_elements(cost->part.of) / count : 0;
    cost->part.elements = slice * distinct(cost->part.index);
    cost->flops = op->each * slice * kf_tensor_elements(cost->part.index);
    return true;
}

/* One element for each of the index's. Equal values repeat an element only within one line along
 * `dim`, so their number bounds what a line touches. */
static bool elements(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    if (!find_part(op, call, cost))
        return false;
    double all = kf_tensor_elements(cost->part.index);
    double line = kf_aten_arg(call, "dim") ? kf_aten_size_at_dim(call, cost->part.index) : all;
    cost->part.elements = line > 0 ? all / line * KF_MIN(line, distinct(cost->part.index)) : 0;
    cost->flops = op->each * all;
    return true;
}

static bool is_mask(const struct kf_tensor *index)
{
    return kf_text_equal(index->dtype, "bool") || kf_text_equal(index->dtype, "uint8");
}

/* X[I, :, J]: the indices broadcast together, and each combination of them selects a slice. */
static bool advanced(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    const struct kf_aten_arg *indices = kf_aten_arg(call, op->right);
    if (!indices || !find_part(op, call, cost))
        return false;
    double slice = kf_tensor_elements(cost->part.of), combinations = 1, masked = 1;
    int64_t dim = 0, rank = 0;
    KF_EACH (index, indices->tensors) {
        if (kf_tensor_is_none(index)) {
            dim++;
            continue;
        }
        cost->part.index = index;
        combinations *= distinct(index);
        for (size_t i = 0; i < (is_mask(index) ? index->shape.count : 1); i++, dim++)
            slice /= KF_MAX(kf_tensor_size(cost->part.of, dim), 1);
        if (is_mask(index))
            masked = distinct(index);
        else
            rank = KF_MAX(rank, (int64_t)index->shape.count);
    }
    double named = 1;
    for (dim = -1; dim >= -KF_MAX(rank, 1); dim--) {
        double size = dim == -1 ? masked : 1;
        KF_EACH (index, indices->tensors)
            size = is_mask(index) ? size : KF_MAX(size, kf_tensor_size(index, dim));
        named *= size;
    }
    cost->part.elements = slice * KF_MIN(named, combinations);
    cost->flops = kf_aten_number(call, "accumulate", 0, 0) != 0 ? slice * named : 0;
    return true;
}

/* The mask may be broadcast. */
static bool masked(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    if (!find_part(op, call, cost))
        return false;
    double share = distinct(cost->part.index) / KF_MAX(kf_tensor_elements(cost->part.index), 1);
    cost->part.elements = share * kf_tensor_elements(cost->part.of);
    return true;
}

/* In place, a scatter writes the part, and reads it only to combine. Otherwise it copies all. */
static bool scatter(kf_rule *select, const struct kf_op *op, const struct kf_aten_call *call,
                    struct kf_cost *cost)
{
    struct kf_op row = *op;
    if (kf_aten_arg(call, "reduce") || kf_aten_number(call, "accumulate", 0, 0) != 0)
        row.each = 1;
    if (!select(&row, call, cost))
        return false;
    if (!kf_aten_in_place(call))
        cost->part.of = NULL;
    else if (row.each == 0)
        cost->unread = op->left;
    return true;
}

#define SCATTER_RULE(select)                                                                       \
    static bool to_##select(const struct kf_op *op, const struct kf_aten_call *call,               \
                            struct kf_cost *cost)                                                  \
    {                                                                                              \
        return scatter(select, op, call, cost);                                                    \
    }
SCATTER_RULE(slices)
SCATTER_RULE(elements)
SCATTER_RULE(advanced)
SCATTER_RULE(masked)

/* An addition for each element of each row that is named. */
static bool bag_backward(const struct kf_op *op, const struct kf_aten_call *call,
                         struct kf_cost *cost)
{
    const struct kf_tensor *gradient = kf_aten_tensor(call, "grad");
    if (!gradient || !kf_per_input(op, call, cost))
        return false;
    cost->flops *= kf_tensor_size(gradient, -1);
    return true;
}

#define BY(how, index) .rule = (how), .left = "self", .right = (index)

const struct kf_op kf_indexing_ops[] = {
    {"embedding", .rule = slices, .left = "weight", .right = "indices"},
    {"_embedding_bag _embedding_bag_forward_only", .rule = slices, .each = 1, .left = "weight",
     .right = "indices"},
    {"embedding_dense_backward", .rule = kf_per_input, .each = 1},
    {"_embedding_bag_backward _embedding_bag_dense_backward", .rule = bag_backward, .each = 1,
     .left = "indices"},

    {"index_select", BY(slices, "index")},
    {"gather take", BY(elements, "index")},
    {"index _unsafe_index", BY(advanced, "indices")},
    {"masked_select", BY(masked, "mask")},

    {"index_copy index_fill", BY(to_slices, "index")},
    {"index_add index_reduce", BY(to_slices, "index"), .each = 1},
    {"scatter put", BY(to_elements, "index")},
    {"scatter_add scatter_reduce", BY(to_elements, "index"), .each = 1},
    {"index_put _index_put_impl _unsafe_index_put", BY(to_advanced, "indices")},
    {"masked_scatter", BY(to_masked, "mask")},
    {0},
};
