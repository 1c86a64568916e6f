#include "lib/plan/shape.h"

#include "common/text.h"

#include <math.h>

static int parse_range(struct kf_arena *arena, const char *text, struct kf_axes *axes,
                       struct kf_shape *shape, struct kf_error *err)
{
    const char *dots = strstr(text, "..");
    if (!dots || dots[2] == '.')
        return kf_fail(err, -EINVAL, "a range is LO..HI, such as range=0..999 or range=-1..0.5");
    const char *low = kf_arena_copy(arena, text, (size_t)(dots - text));
    int rc = kf_formula_parse(arena, low, axes, &shape->low, err);
    return rc < 0 ? rc : kf_formula_parse(arena, dots + 2, axes, &shape->high, err);
}

static int unknown_option(const char *word, const struct kf_axes *axes, struct kf_error *err)
{
    static const char *const forms[] = {"channels_last", "nograd", "constant",
                                        "strides=", "range="};
    struct kf_nearest nearest = {.word = word};
    for (size_t i = 0; i < KF_COUNT(forms); i++)
        kf_nearest_offer(&nearest, forms[i]);
    KF_EACH (axis, *axes)
        kf_nearest_offer(&nearest, axis->name);
    if (nearest.best)
        return kf_fail(err, -EINVAL, "unknown option '%s'%s", word, kf_nearest_hint(&nearest));
    const struct kf_dtype *dtype;
    return kf_negative(kf_dtype_parse(word, &dtype, err));
}

enum option { DTYPE = 1, STRIDES = 2, RANGE = 4, SWITCH = 0 };

/* Gives which option it was, or an error. */
static int parse_option(struct kf_arena *arena, const char *text, struct kf_axes *axes,
                        struct kf_shape *shape, struct kf_error *err)
{
    struct kf_strings sides = kf_strings_split(arena, text, '=');
    const char *word = sides.items[0];
    int rc;
    if (sides.count == 2 && strcmp(word, "strides") == 0) {
        rc = kf_formulas_parse(arena, sides.items[1], axes, &shape->strides, err);
        if (rc == 0 && shape->strides.count != shape->dims.count)
            return kf_fail(err, -EINVAL, "give one stride for each of the %zu dimensions",
                           shape->dims.count);
        return rc < 0 ? rc : STRIDES;
    }
    if (sides.count == 2 && strcmp(word, "range") == 0) {
        rc = parse_range(arena, sides.items[1], axes, shape, err);
        return rc < 0 ? rc : RANGE;
    }
    if (strcmp(text, "channels_last") == 0) {
        shape->channels_last = true;
        return SWITCH;
    }
    if (strcmp(text, "nograd") == 0) {
        shape->nograd = true;
        return SWITCH;
    }
    if (strcmp(text, "constant") == 0) {
        shape->constant = true;
        return SWITCH;
    }
    shape->dtype.fixed = kf_dtype_match(text);
    if (shape->dtype.fixed || (shape->dtype.axis = kf_axes_use(axes, text)) >= 0)
        return DTYPE;
    return unknown_option(*word && sides.count == 2 ? word : text, axes, err);
}

int kf_shape_parse(struct kf_arena *arena, const struct kf_arg *arg, struct kf_axes *axes,
                   struct kf_dtype_choice usual, struct kf_shape *ret, struct kf_error *err)
{
    struct kf_shape shape = {.dtype = usual};
    const char *text;
    int rc = kf_arg_split(arena, arg, &shape.name, &text, err);
    if (rc != 0)
        return rc;
    struct kf_strings parts = kf_strings_split(arena, text, ':');
    rc = kf_formulas_parse(arena, parts.items[0], axes, &shape.dims, err);
    int seen = 0;
    for (size_t i = 1; rc >= 0 && i < parts.count; i++) {
        rc = parse_option(arena, parts.items[i], axes, &shape, err);
        if (rc > 0 && (seen & rc))
            rc = kf_fail(err, -EINVAL, "'%.80s' contradicts an earlier option; keep one",
                         parts.items[i]);
        seen |= rc;
    }
    if (rc >= 0 && shape.channels_last && shape.strides.count)
        rc = kf_fail(err, -EINVAL, "give channels_last or strides, not both");
    if (rc < 0) {
        kf_arg_locate(arg, err);
        return rc;
    }
    *ret = shape;
    return 0;
}

/* Whether the strides are those that the worker would choose itself. */
static bool is_packed(const struct kf_trace_input *input, bool channels_last)
{
    size_t rank = input->shape.count;
    if (channels_last && rank != 4 && rank != 5)
        return false;
    int64_t step = 1;
    for (size_t place = rank; place-- > 0;) {
        size_t dim = !channels_last || place == 0 ? place : place == rank - 1 ? 1 : place + 1;
        if (input->strides.items[dim] != step ||
            __builtin_mul_overflow(step, KF_MAX(input->shape.items[dim], 1), &step))
            return false;
    }
    return true;
}

static void simplify_strides(struct kf_trace_input *input)
{
    if (!input->strides.count)
        return;
    bool contiguous = is_packed(input, false);
    input->channels_last = !contiguous && is_packed(input, true);
    if (contiguous || input->channels_last)
        input->strides = (struct kf_ints){0};
}

static bool is_integral(const struct kf_dtype *dtype)
{
    return dtype->class == KF_DTYPE_INT || dtype->class == KF_DTYPE_BOOL;
}

/* Fewer heads than ranks, as in 4//TP, is a mistake far more often than a wish for no data. */
static int check_divisions(const struct kf_formulas *dims, const struct kf_ints *sizes,
                           struct kf_error *err)
{
    for (size_t i = 0; i < sizes->count; i++)
        if (sizes->items[i] == 0 && strstr(dims->items[i].text, "//"))
            return kf_fail(err, -EINVAL, "%.80s comes to 0, which leaves the tensor empty",
                           dims->items[i].text);
    return 0;
}

static int build_range(const struct kf_shape *shape, const struct kf_pairs *point,
                       const struct kf_dtype *dtype, struct kf_trace_input *input,
                       struct kf_error *err)
{
    double low, high;
    int rc = kf_formula_value(&shape->low, point, &low, err);
    if (rc != 0 || (rc = kf_formula_value(&shape->high, point, &high, err)) != 0)
        return rc;
    if (is_integral(dtype) && (low != trunc(low) || high != trunc(high)))
        return kf_fail(err, -EINVAL, "a range of %s needs whole numbers", input->dtype);
    /* For an integer, 0..1 is not the default: an index without a range covers its dimension. */
    if (dtype->class != KF_DTYPE_BOOL || low != 0 || high != 1) {
        input->low = KF_SOME_FLOAT(low);
        input->high = KF_SOME_FLOAT(high);
    }
    return 0;
}

int kf_shape_build(struct kf_arena *arena, const struct kf_shape *shape,
                   const struct kf_pairs *point, const struct kf_trace_request *request,
                   struct kf_trace_input *ret, struct kf_error *err)
{
    const struct kf_dtype *dtype = shape->dtype.fixed;
    int rc = dtype ? 0 : kf_dtype_parse(point->items[shape->dtype.axis].value, &dtype, err);
    if (rc != 0)
        return rc;
    struct kf_trace_input input = {
        .name = shape->name,
        .dtype = dtype->name,
        .channels_last = shape->channels_last,
        .nograd = shape->nograd && request->backward && !is_integral(dtype),
        .constant = shape->constant && (request->against || !kf_hash_is_zero(request->workspace)),
    };
    rc = kf_formulas_values(arena, &shape->dims, point, &input.shape, err);
    if (rc == 0)
        rc = check_divisions(&shape->dims, &input.shape, err);
    if (rc == 0)
        rc = kf_formulas_values(arena, &shape->strides, point, &input.strides, err);
    if (rc == 0 && shape->low.text)
        rc = build_range(shape, point, dtype, &input, err);
    if (rc < 0)
        return kf_wrap(err, rc, "shape of %s", shape->name);
    simplify_strides(&input);
    *ret = input;
    return 0;
}
