#include "cli/commands/verdict.h"

#include "common/text.h"
#include "proto/kinds/trace.h"

enum { MOST_TOLD = 10 };

static const char *mismatch_of(struct kf_arena *arena, const struct kf_record *record)
{
    void *any;
    if (kf_result_unpack(arena, &kf_kind_trace, record->result, &any, NULL) < 0)
        return NULL;
    const struct kf_trace_result *result = any;
    return result->baseline ? result->baseline->mismatch : NULL;
}

int kf_refuse_wrong_output(struct kf_context *context, const struct kf_record *record, bool alone,
                           struct kf_error *err)
{
    static int64_t seen; /* a command follows one batch */
    (void)context;
    if (!kf_strings_contain(&record->flags, KF_FLAG_WRONG_OUTPUT) || ++seen > MOST_TOLD + 1)
        return 0;
    if (seen > MOST_TOLD)
        return kf_fail(err, -EDOM, "more outputs are wrong; each record has its mismatch");
    struct kf_arena arena = {0};
    struct kf_strings about = {0};
    *KF_PUSH(&arena, &about) = kf_arena_printf(&arena, "job %lld", (long long)record->id);
    if (record->label.name)
        *KF_PUSH(&arena, &about) = record->label.name;
    KF_EACH (axis, record->label.axes)
        *KF_PUSH(&arena, &about) = kf_arena_printf(&arena, "%s=%s", axis->name, axis->value);
    kf_error_set(err, "wrong output: %s",
                 kf_text_or(mismatch_of(&arena, record), "it is not the baseline's"));
    if (!alone)
        kf_error_prefix(err, "%s", kf_strings_join(&arena, &about, ", "));
    kf_arena_done(&arena);
    return -EDOM;
}
