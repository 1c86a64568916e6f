#include "lib/plan/defines.h"

#include "common/json.h"

/* Arithmetic that names no axis is left to the compiler, for which 1.0 is not 1 and 1/2 is 0. The
 * trial is made on a copy, since text such as N*sizeof(T) must not mark N as used. */
static bool follows_axes(struct kf_arena *arena, const char *text, const struct kf_axes *axes)
{
    struct kf_axes copy = {0}, none = {0};
    KF_EACH (axis, *axes)
        *KF_PUSH(arena, &copy) = *axis;
    struct kf_formula formula;
    return kf_formula_parse(arena, text, &copy, &formula, NULL) == 0 &&
           kf_formula_parse(arena, text, &none, &formula, NULL) < 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct kf_define *)a)->name, ((const struct kf_define *)b)->name);
}

int kf_defines_parse(struct kf_arena *arena, const struct kf_args *args, struct kf_axes *axes,
                     struct kf_defines *ret, struct kf_error *err)
{
    struct kf_defines defines = {0};
    KF_EACH (arg, args->given) {
        if (strcmp(arg->option->name, "define") != 0)
            continue;
        struct kf_define define = {.name = arg->value, .text = "1"};
        bool bare = *arg->value && !arg->value[kf_name_length(arg->value)];
        if (!bare && kf_arg_split(arena, arg, &define.name, &define.text, err) < 0)
            return -EINVAL;
        KF_EACH (earlier, defines)
            if (strcmp(earlier->name, define.name) == 0)
                return kf_arg_fail(arg, err, "%s is defined twice; keep one", define.name);
        if (follows_axes(arena, define.text, axes) &&
            kf_formula_parse(arena, define.text, axes, &define.formula, err) < 0)
            return -EINVAL;
        *KF_PUSH(arena, &defines) = define;
    }
    if (defines.count)
        qsort(defines.items, defines.count, sizeof *defines.items, by_name);
    *ret = defines;
    return 0;
}

int kf_defines_build(struct kf_arena *arena, const struct kf_defines *defines,
                     const struct kf_pairs *point, struct kf_pairs *ret, struct kf_error *err)
{
    KF_EACH (define, *defines) {
        const struct kf_formula *formula = &define->formula;
        const char *text = define->text;
        if (formula->text && formula->name >= 0) {
            text = point->items[formula->name].value;
        } else if (formula->text) {
            double value;
            int rc = kf_formula_value(formula, point, &value, err);
            if (rc < 0)
                return kf_wrap(err, rc, "define %s", define->name);
            struct kf_buf digits = {0};
            kf_json_put_float(&digits, value);
            text = kf_buf_finish(&digits, arena).data;
        }
        *KF_PUSH(arena, ret) = (struct kf_pair){define->name, text};
    }
    return 0;
}
