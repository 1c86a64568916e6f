/* Plans `ck`: one op, on the shapes that the axes or a file's columns give. */
#include "proto/kinds/ck.h"

#include "cli/plan/plan.h"
#include "common/text.h"

#include <ctype.h>
#include <math.h>

const struct kf_option kf_ck_flags[] = {
    {"dtype", "TYPES", .help = "of A, B and the output (f8f8bf16)"},
    {"layout", "LETTERS", .help = "of the same: r row-major, c column-major, p preshuffled (rpr)"},
    {"kbatch", "N|sweep", .help = "split K in N parts, or try ckProfiler's list of splits (1)"},
    {"verify", .help = "check each instance's output; one that is wrong is never the best"},
    KF_BUILD_DIR_OPTION,
    {0},
};

enum { DTYPE, LAYOUT, KBATCH, CHOICES };
enum { SIZES = 4 };
static const struct kf_pair defaults[CHOICES] = {
    {"dtype", "f8f8bf16"}, {"layout", "rpr"}, {"kbatch", "1"}};

struct state {
    const struct kf_ck_op *op;
    const char *fixed[CHOICES];
    int choice_axes[CHOICES], size_axes[SIZES]; /* -1 for none */
    bool verify;
};

static int find_sizes(struct kf_axes *axes, struct state *state, struct kf_error *err)
{
    static const char *const names[SIZES][4] = {{"M"}, {"N"}, {"K"}, {"B", "batch", "batch_count"}};
    state->size_axes[SIZES - 1] = -1;
    for (int i = 0; i < SIZES - !state->op->batched; i++) {
        int axis = -1;
        for (const char *const *name = names[i]; axis < 0 && *name; name++)
            axis = kf_axes_use(axes, *name);
        if (axis < 0)
            return kf_fail(err, -EINVAL,
                           "%s has no values; give a shapes file with that column, or --axis %s=",
                           names[i][0], names[i][0]);
        axes->items[axis].whole = true;
        state->size_axes[i] = axis;
    }
    return 0;
}

static int prepare(struct kf_arena *arena, const struct kf_args *args, const char *folder,
                   struct kf_axes *axes, void **ret_state, struct kf_error *err)
{
    (void)folder;
    struct state *state = *ret_state = KF_NEW(arena, struct state);
    const char *op = args->words.count ? args->words.items[0] : kf_args_text(args, "op_name");
    if (kf_ck_op_find(kf_text_or(op, kf_ck_ops[0].name), &state->op, err) < 0)
        return -EINVAL;
    state->verify = kf_args_has(args, "verify");
    for (int i = 0; i < CHOICES; i++) {
        /* A flag beats a column: other tools' shape files have a dtype of their own spelling. */
        const struct kf_arg *arg = kf_args_find(args, defaults[i].name);
        int axis = kf_axes_find(axes, defaults[i].name);
        if (arg && axis >= 0 && axes->items[axis].arg)
            return kf_arg_fail(arg, err, "%s is also an axis; keep one", defaults[i].name);
        state->fixed[i] = arg ? arg->value : defaults[i].value;
        state->choice_axes[i] = arg ? -1 : kf_axes_use(axes, defaults[i].name);
    }
    return find_sizes(axes, state, err);
}

/* Spreadsheets write 128 as 128.0 or 1.28E+02. */
static int read_whole(const struct kf_pair *given, int64_t *ret, struct kf_error *err)
{
    double value;
    if (!kf_parse_float(given->value, &value) || value != floor(value) || value < 1 || value > 1e15)
        return kf_fail(err, -EINVAL, "%s is '%.80s'; it must be a whole number from 1 up",
                       given->name, given->value);
    *ret = (int64_t)value;
    return 0;
}

static const char *lower_case(struct kf_arena *arena, const char *text)
{
    char *lower = kf_arena_strdup(arena, text);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

static int build(struct kf_arena *arena, const void *any_state, const struct kf_pairs *point,
                 void *any, struct kf_error *err)
{
    const struct state *state = any_state;
    const char *chosen[CHOICES];
    for (int i = 0; i < CHOICES; i++)
        chosen[i] = lower_case(arena, state->choice_axes[i] < 0
                                          ? state->fixed[i]
                                          : point->items[state->choice_axes[i]].value);
    struct kf_ck_request *request = any;
    *request = (struct kf_ck_request){
        state->op->name,        chosen[DTYPE], chosen[LAYOUT], .B = 1, .kbatch = KF_CK_KBATCH_SWEEP,
        .verify = state->verify};
    int64_t *sizes[SIZES] = {&request->M, &request->N, &request->K, &request->B};
    for (int i = 0; i < SIZES; i++)
        if (state->size_axes[i] >= 0 &&
            read_whole(&point->items[state->size_axes[i]], sizes[i], err) < 0)
            return -EINVAL;
    if (strcmp(chosen[KBATCH], "sweep") == 0)
        return 0;
    return read_whole(&(struct kf_pair){"kbatch", chosen[KBATCH]}, &request->kbatch, err);
}

const struct kf_planner kf_ck_planner = {
    .kind = &kf_kind_ck,
    .options = kf_ck_flags,
    .prepare = prepare,
    .build = build,
};
