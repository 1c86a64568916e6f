#include "cli/verdict.h"

#include "common/text.h"
#include "proto/kinds/trace.h"

enum { WRONG_OUTPUTS_TOLD = 10 };

const struct kf_option kf_verdict_options[] = {
    {"min-speedup", "X", .help = "exit 1 if a speed-up over --against is below X"},
    {0},
};

int kf_read_min_speedup(struct kf_context *context, const struct kf_plan *plan,
                        struct kf_error *err)
{
    const struct kf_arg *arg = kf_args_find(&context->args, "min-speedup");
    if (arg && plan && !kf_plan_has_option(plan, "against"))
        return kf_arg_fail(arg, err, "no job has a baseline; name one with --against");
    if (arg && kf_args_has(&context->args, "detach"))
        return kf_arg_fail(arg, err, "--detach waits for no result; give this to `kfleet wait`");
    return kf_args_positive(&context->args, "min-speedup", &context->min_speedup, err);
}

/* A speed-up that is not known does not pass, since nothing shows that it is enough. */
static int check_speedup(struct kf_context *context, const struct kf_trace_result *result,
                         struct kf_error *err)
{
    struct kf_opt_float speedup = kf_trace_speedup(result);
    context->saw_verdict = true;
    if (!speedup.has)
        return kf_fail(err, -EDOM, "--min-speedup is not met: one side has no time to compare");
    if (speedup.value < context->min_speedup)
        return kf_fail(err, -EDOM, "too slow: the speed-up of %.4g is below --min-speedup %g",
                       speedup.value, context->min_speedup);
    return 0;
}

static void name_job(struct kf_arena *arena, const struct kf_record *record, struct kf_error *err)
{
    struct kf_strings about = {0};
    *KF_PUSH(arena, &about) = kf_arena_printf(arena, "job %lld", (long long)record->id);
    if (record->label.name)
        *KF_PUSH(arena, &about) = record->label.name;
    KF_EACH (axis, record->label.axes)
        *KF_PUSH(arena, &about) = kf_arena_printf(arena, "%s=%s", axis->name, axis->value);
    kf_error_prefix(err, "%s", kf_strings_join(arena, &about, ", "));
}

int kf_check_verdict(struct kf_context *context, const struct kf_record *record, bool alone,
                     struct kf_error *err)
{
    static int64_t seen; /* a command follows one batch */
    bool wrong = kf_strings_contain(&record->flags, KF_FLAG_WRONG_OUTPUT);
    if (wrong ? ++seen > WRONG_OUTPUTS_TOLD + 1 : context->min_speedup == 0)
        return 0;
    if (wrong && seen > WRONG_OUTPUTS_TOLD)
        return kf_fail(err, -EDOM, "more outputs are wrong; each record has its mismatch");
    struct kf_arena arena = {0};
    void *unpacked;
    const struct kf_trace_result *result =
        kf_result_unpack(&arena, &kf_kind_trace, record->result, &unpacked, NULL) == 0 ? unpacked
                                                                                       : NULL;
    const struct kf_trace_baseline *baseline = result ? result->baseline : NULL;
    int rc = 0;
    if (wrong)
        rc = kf_fail(err, -EDOM, "wrong output: %s",
                     kf_text_or(baseline ? baseline->mismatch : NULL, "it is not the baseline's"));
    else if (baseline)
        rc = check_speedup(context, result, err);
    if (rc < 0 && !alone)
        name_job(&arena, record, err);
    kf_arena_done(&arena);
    return rc;
}
