#include "analysis/costs/table.h"

#include "common/map.h"
#include "common/text.h"

#include <math.h>

const struct kf_op *const kf_op_families[] = {
    kf_product_ops,   kf_convolution_ops, kf_attention_ops,
    kf_pointwise_ops, kf_reduction_ops,   kf_layer_ops,
    kf_indexing_ops,  kf_copy_ops,        NULL,
};

static void add_names(struct kf_map *ops, const struct kf_op *op)
{
    for (const char *name = op->names; *name; name += *name == ' ') {
        size_t length = strcspn(name, " ");
        kf_map_put(ops, name, length, (void *)op);
        name += length;
    }
}

static const struct kf_op *find_bare(const char *name, size_t length)
{
    static struct kf_map ops;
    if (!ops.count)
        for (const struct kf_op *const *family = kf_op_families; *family; family++)
            for (const struct kf_op *op = *family; op->names; op++)
                add_names(&ops, op);
    return kf_map_get(&ops, name, length);
}

static const char *after(const char *text, const char *prefix)
{
    return kf_text_starts(text, prefix) ? text + strlen(prefix) : NULL;
}

static const struct kf_op *find(const struct kf_aten_call *call)
{
    const char *name = after(call->name, "aten::");
    if (!name)
        return NULL;
    name = kf_text_or(after(name, "_foreach_"), name);
    const struct kf_op *op = find_bare(name, strlen(name));
    return !op && kf_aten_in_place(call) ? find_bare(name, strlen(name) - 1) : op;
}

static bool all_strided(const struct kf_tensors *tensors)
{
    KF_EACH (tensor, *tensors)
        if (!kf_tensor_is_strided(tensor))
            return false;
    return true;
}

static const struct kf_aten_arg *first_tensors(const struct kf_aten_call *call)
{
    KF_EACH (arg, call->args)
        if (arg->tensors.count)
            return arg;
    return NULL;
}

/* An op such as reshape may return a view by its schema, and yet copy. */
static bool is_view(const struct kf_aten_call *call, const struct kf_aten_arg *first)
{
    return call->view && (!first || !call->outputs.count ||
                          call->outputs.items->storage == first->tensors.items->storage);
}

struct kf_cost kf_cost_of(const struct kf_aten_call *call)
{
    const struct kf_aten_arg *first = first_tensors(call);
    if (call->view)
        return (struct kf_cost){.known = true, .moves_nothing = is_view(call, first)};
    const struct kf_op *op = find(call);
    bool strided = all_strided(&call->outputs);
    KF_EACH (arg, call->args)
        strided = strided && all_strided(&arg->tensors);
    if (!op || !strided)
        return (struct kf_cost){0};

    struct kf_cost cost = {.kind = op->kind, .unread = op->unread};
    cost.dtype = first ? first->tensors.items->dtype : NULL;
    cost.known =
        (!op->rule || op->rule(op, call, &cost)) && isfinite(cost.flops) && cost.flops >= 0;
    return cost.known ? cost : (struct kf_cost){0};
}

bool kf_per_result(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    double elements = 0;
    if (call->outputs.count && !kf_text_starts(call->name, "aten::_foreach_"))
        elements = kf_tensor_elements(call->outputs.items);
    else /* an op on lists, or a call whose results were not recorded */
        KF_EACH (arg, call->args)
            elements = KF_MAX(elements, kf_tensors_elements(&arg->tensors));
    cost->flops = op->each * elements;
    return true;
}

bool kf_per_input(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    const struct kf_aten_arg *input = op->left ? kf_aten_arg(call, op->left) : first_tensors(call);
    if (input)
        cost->flops = op->each * kf_tensors_elements(&input->tensors);
    return input != NULL;
}
