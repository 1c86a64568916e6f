#include "lib/analysis/op_cost.h"

#include "common/text.h"

#include <math.h>

enum { NO_UNIT = KF_UNIT_COUNT, MOST_NAMED = 8 };

struct tally {
    struct kf_arena *arena;
    const char *expression; /* that made the calls */
    bool tf32_matmul, tf32_conv;
    double exact[NO_UNIT + 1], estimated[NO_UNIT + 1];
    bool fused_attention, math_attention, lacks_values;
    struct kf_strings unknown, notes;
};

static int product_unit(const char *dtype, bool tf32)
{
    static const struct {
        const char *prefix;
        enum kf_unit unit;
    } units[] = {
        {"bfloat16", KF_UNIT_BF16},  {"float16", KF_UNIT_FP16},
        {"float32", KF_UNIT_FP32},   {"float64", KF_UNIT_FP64_MATRIX},
        {"float8_", KF_UNIT_FP8},    {"fp8", KF_UNIT_FP8},
        {"float4_", KF_UNIT_FP4},    {"int8", KF_UNIT_INT8},
        {"uint8", KF_UNIT_INT8},     {"complex32", KF_UNIT_FP16},
        {"complex64", KF_UNIT_FP32}, {"complex128", KF_UNIT_FP64_MATRIX},
    };
    for (size_t i = 0; i < KF_COUNT(units); i++)
        if (kf_text_starts(dtype, units[i].prefix))
            return (int)(units[i].unit == KF_UNIT_FP32 && tf32 ? KF_UNIT_TF32 : units[i].unit);
    return NO_UNIT;
}

static void add_flops(struct tally *tally, const struct kf_cost *cost)
{
    const char *dtype = kf_text_or(cost->dtype, "");
    bool tf32 = (cost->kind == KF_WORK_MATMUL && tally->tf32_matmul) ||
                (cost->kind == KF_WORK_CONVOLUTION && tally->tf32_conv);
    int unit = product_unit(dtype, tf32);
    if (cost->kind != KF_WORK_ELEMENTS) {
        tally->exact[unit] += cost->flops * (kf_text_starts(dtype, "complex") ? 4 : 1);
        return;
    }
    /* Outside products, kernels widen the narrow types and use the vector units. */
    tally->estimated[unit == KF_UNIT_FP64_MATRIX ? KF_UNIT_FP64_VECTOR : KF_UNIT_FP32] +=
        cost->flops;
}

static void add_once(struct kf_arena *arena, struct kf_strings *list, const char *text)
{
    if (list->count <= MOST_NAMED && !kf_strings_contain(list, text))
        *KF_PUSH(arena, list) = text;
}

static void add_call(struct tally *tally, const struct kf_aten_call *call,
                     const struct kf_cost *cost)
{
    tally->lacks_values |= cost->lacks_values;
    if (!cost->known)
        add_once(tally->arena, &tally->unknown, call->name);
    if (cost->note)
        add_once(tally->arena, &tally->notes, cost->note);
    if (cost->flops > 0)
        add_flops(tally, cost);
    tally->fused_attention |= cost->attention == KF_FUSED_ATTENTION;
    tally->math_attention |= cost->attention == KF_MATH_ATTENTION;
}

static double sum(const double *by_unit)
{
    double total = 0;
    for (size_t unit = 0; unit <= NO_UNIT; unit++)
        total += by_unit[unit];
    return total;
}

/* The math backend's backward pass, and its forward pass before PyTorch 2.5, have no call of their
 * own: they show as an expression that asks for attention and gets no fused kernel. */
static bool fell_back(const struct tally *tally)
{
    return tally->math_attention ||
           (!tally->fused_attention && sum(tally->exact) > 0 && tally->expression &&
            strstr(tally->expression, "scaled_dot_product_attention"));
}

static void note(struct kf_arena *arena, struct kf_op_cost *work, const char *sentence)
{
    *KF_PUSH(arena, &work->notes) = sentence;
}

static void use_counted(struct tally *tally, struct kf_op_cost *work)
{
    work->notes = tally->notes;
    if (fell_back(tally)) {
        memset(tally->estimated, 0, sizeof tally->estimated);
        note(tally->arena, work,
             "Attention ran on PyTorch's math backend: FLOPs are the full matrix products that "
             "ran, whatever the mask.");
    }
    double estimated = sum(tally->estimated), total = sum(tally->exact) + estimated;
    if (estimated > 0)
        note(tally->arena, work,
             estimated < total ? "FLOPs outside the matrix products are per-element estimates."
                               : "FLOPs are per-element estimates.");
    if (!isfinite(total))
        return;
    work->flops = KF_SOME_FLOAT(total);
    for (size_t unit = 0; unit < KF_UNIT_COUNT; unit++)
        work->by_unit[unit] = tally->exact[unit] + tally->estimated[unit];
}

/* The user's count is shared among the units as the recorded work is. Failing that, it is taken
 * for a matrix product in the dtype of the largest input. */
static void use_given(struct tally *tally, double flops, bool complete,
                      const struct kf_trace_result *result, struct kf_op_cost *work)
{
    if (!complete)
        memset(tally->estimated, 0, sizeof tally->estimated);
    if (sum(tally->exact) + sum(tally->estimated) == 0) {
        const struct kf_tensor *largest = NULL;
        KF_EACH (input, result->inputs)
            if (!largest || kf_tensor_elements(input) > kf_tensor_elements(largest))
                largest = input;
        add_flops(tally, &(struct kf_cost){.flops = 1,
                                           .kind = KF_WORK_MATMUL,
                                           .dtype = largest ? largest->dtype : NULL});
    }
    double total = sum(tally->exact) + sum(tally->estimated);
    for (size_t unit = 0; unit < KF_UNIT_COUNT; unit++)
        work->by_unit[unit] = (tally->exact[unit] + tally->estimated[unit]) / total * flops;
    work->flops = KF_SOME_FLOAT(flops);
    note(tally->arena, work, "FLOPs are as given with --flops.");
}

static const char *name_unknown(struct kf_arena *arena, struct kf_strings names)
{
    bool more = names.count > MOST_NAMED;
    names.count -= more;
    return kf_arena_printf(arena,
                           "FLOPs are not known: kfleet has no rule that fits %s%s. Give a count "
                           "with --flops.",
                           kf_strings_join(arena, &names, ", "), more ? " and others" : "");
}

bool kf_work_is_unseen(const struct kf_trace_result *result)
{
    return result->calls_incomplete || (!result->calls.count && result->kernels.count);
}

bool kf_work_lacks_shapes(const struct kf_trace_request *request,
                          const struct kf_trace_result *result)
{
    bool nested = request->expression && strstr(request->expression, "nested");
    KF_EACH (let, request->lets)
        nested = nested || strstr(let->expression, "nested");
    KF_EACH (call, result->calls)
        nested = nested || strstr(call->name, "nested");
    return nested && !result->host_us.has; /* Later releases record this time. */
}

struct kf_op_cost kf_op_cost_of(struct kf_arena *arena, const struct kf_device_peaks *device,
                                const struct kf_trace_request *request,
                                const struct kf_trace_result *result)
{
    bool has_tf32 = !device->of[KF_UNIT_TF32].has || device->of[KF_UNIT_TF32].value > 0;
    bool borrowed = result->baseline && result->baseline->counted;
    struct tally tally = {.arena = arena,
                          .expression = borrowed ? request->against : request->expression,
                          .tf32_matmul = result->tf32_matmul && has_tf32,
                          .tf32_conv =
                              result->tf32_conv && has_tf32 && !device->no_tf32_convolutions};
    struct kf_traffic traffic = {.arena = arena};
    KF_EACH (call, result->calls) {
        struct kf_cost cost = kf_cost_of(call);
        add_call(&tally, call, &cost);
        kf_traffic_add_call(&traffic, call, &cost);
    }
    bool unseen = kf_work_is_unseen(result), shapeless = kf_work_lacks_shapes(request, result);
    traffic.unknown |= shapeless;
    if (unseen)
        kf_traffic_add_unseen(&traffic, &result->inputs, &result->outputs);

    struct kf_op_cost work = {.traffic = kf_traffic_finish(&traffic, &result->outputs)};
    bool complete = !unseen && !shapeless && !tally.unknown.count;
    if (request->flops.has && isfinite(request->flops.value))
        use_given(&tally, request->flops.value, complete, result, &work);
    else if (complete)
        use_counted(&tally, &work);
    else if (tally.unknown.count && !shapeless && !tally.lacks_values)
        note(arena, &work, name_unknown(arena, tally.unknown));
    if (borrowed)
        note(arena, &work,
             request->flops.has ? "Bytes are counted from the baseline's aten calls."
                                : "FLOPs and bytes are counted from the baseline's aten calls.");
    if (unseen && !kf_hash_is_zero(request->workspace))
        note(arena, &work,
             request->flops.has
                 ? "Bytes assume that every input is read once, and every output written once."
                 : "kfleet cannot count the FLOPs of your own code: give --against or --flops. "
                   "Bytes assume that every input is read.");
    else if (unseen)
        note(arena, &work,
             "Not every aten call was recorded, so FLOPs cannot be counted, and bytes assume that "
             "every input is read.");
    if (shapeless || tally.lacks_values)
        note(arena, &work,
             "The work depends on offsets or lengths that this result lacks. If an earlier release "
             "measured it, measure it again with --fresh.");
    else if (!work.traffic.known)
        note(arena, &work,
             "Bytes are not known: a tensor is sparse, nested with strides, or of an unknown "
             "dtype.");
    return work;
}
