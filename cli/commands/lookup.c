/* lookup: answers from the cache, or says what the nearest result is. */
#include "cli/commands/commands.h"
#include "cli/kinds.h"
#include "cli/monitor.h"
#include "cli/submit.h"
#include "cli/verdict.h"
#include "lib/client/cache.h"

enum { MISSES_TOLD = 3, DIFFERENCES_TOLD = 8 };

struct outcome {
    struct kf_context *context;
    struct kf_renderer *renderer;
    bool started; /* a reply has been taken */
    int64_t hits, missed, invalid, told;
    bool failed; /* an output is wrong, or too slow */
    struct kf_opt_int last_seen;
};

static void tell_miss(const struct kf_miss *miss)
{
    struct kf_buf text = {0};
    kf_buf_printf(&text, "not in the cache: %.300s", miss->summary);
    if (miss->environment)
        kf_buf_printf(&text, " on %s", miss->environment);
    if (miss->reason)
        kf_buf_printf(&text, "\n%s", miss->reason);
    if (miss->nearest)
        kf_buf_printf(&text, "\nnearest: %s", miss->nearest);
    for (size_t i = 0; i < KF_MIN(miss->differences.count, DIFFERENCES_TOLD); i++)
        kf_buf_printf(&text, "\n  its %s", miss->differences.items[i]);
    kf_tell("%s", text.data);
    kf_buf_done(&text);
}

static int take_reply(void *context, const struct kf_items *items,
                      const struct kf_lookup_reply *reply, struct kf_error *err)
{
    struct outcome *outcome = context;
    KF_EACH (record, reply->records) {
        if (kf_check_verdict(outcome->context, record, !outcome->started && reply->hits == 1, err) <
            0) {
            kf_tell("%s", err->text);
            outcome->failed = true;
        }
        kf_tell_last_seen(record, &outcome->last_seen, NULL);
        int rc = kf_renderer_add(outcome->renderer, record, err);
        if (rc < 0)
            return rc;
    }
    KF_EACH (miss, reply->misses)
        if (outcome->told < MISSES_TOLD)
            outcome->told++, tell_miss(miss);
    KF_EACH (item, *items)
        if (item->error && ++outcome->invalid <= MISSES_TOLD)
            kf_tell("%s", item->error);
    outcome->started = true;
    outcome->hits += reply->hits;
    outcome->missed += reply->missed;
    return 0;
}

static int conclude(const struct outcome *outcome)
{
    if (outcome->missed + outcome->hits > 1 && outcome->missed)
        kf_tell("%lld of %lld results are not in the cache; `kfleet trace` measures them",
                (long long)outcome->missed, (long long)outcome->missed + outcome->hits);
    else if (outcome->missed && !outcome->told)
        kf_tell("not in the cache, which is empty; `kfleet trace` measures it");
    if (outcome->failed)
        return KF_EXIT_FAILED;
    return outcome->missed ? KF_EXIT_NOT_CACHED : outcome->invalid ? KF_EXIT_FAILED : KF_EXIT_OK;
}

static int run(struct kf_context *context, struct kf_error *err)
{
    struct kf_plan *plan;
    if (kf_plan_from_args(context->arena, &kf_trace_planner, &context->args, &plan, err) < 0)
        return -EINVAL;
    struct kf_batch_spec spec;
    struct kf_cache cache;
    struct outcome outcome = {.context = context};
    int rc;
    context->runs_nothing = true;
    if ((rc = kf_spec_of_plan(context, plan, &spec, err)) < 0 ||
        (rc = kf_cache_open(&cache, &context->client, err)) < 0)
        return rc;
    if ((rc = kf_cache_trust_current(&cache, &spec.placement, err)) == 0 &&
        (rc = kf_open_renderer(context, &outcome.renderer, err)) == 0)
        rc = kf_cache_lookup(&cache, &spec, false, take_reply, &outcome, err);
    if (rc == 0 && outcome.hits)
        kf_renderer_finish(outcome.renderer);
    else
        kf_renderer_free(outcome.renderer);
    kf_cache_close(&cache);
    return rc < 0 ? rc : conclude(&outcome);
}

const struct kf_command kf_command_lookup = {
    .name = "lookup",
    .usage = "EXPRESSION --shape NAME=DIMS... [FLAGS]",
    .summary = "Show a trace from the cache, without running anything",
    .example = "kfleet lookup 'A @ B' --shape A=1024,1024 --shape B=1024,1024 --dtype float32",
    .options = {kf_trace_flags, kf_verdict_options, kf_point_options, kf_place_options,
                kf_variable_options, kf_stack_options, kf_tunnel_options, kf_output_options,
                kf_client_options},
    .words = 1,
    .run = run,
};
