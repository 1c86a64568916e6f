#include "unit.h"

#include "proto/kinds/trace.h"

static const struct kf_env h100 = {.backend = "cuda", .gpu_arch = "sm_90"};

struct trace {
    struct kf_trace_request request;
    struct kf_trace_result result;
};

static const char *why(const struct trace *trace)
{
    return kf_kind_trace.unfit(&trace->request, &trace->result, &h100);
}

/* One call on one input, as release 0.1.0 stored it. It counted only an index's values. */
static struct trace call_on(const char *name, const char *dtype, struct kf_opt_int distinct)
{
    struct trace trace = {.request.expression = "f(I)"};
    struct kf_tensor input = {.name = "I", .dtype = dtype, .distinct = distinct};
    *KF_PUSH(&arena, &trace.request.inputs) = (struct kf_trace_input){"I", .dtype = dtype};
    *KF_PUSH(&arena, &trace.result.inputs) = input;
    struct kf_aten_call *call = KF_PUSH(&arena, &trace.result.calls);
    call->name = name;
    struct kf_aten_arg *arg = KF_PUSH(&arena, &call->args);
    *KF_PUSH(&arena, &arg->tensors) = input;
    return trace;
}

TEST(indices_of_0_and_1_are_unfit_unless_they_were_meant)
{
    struct trace trace = call_on("aten::embedding", "int64", KF_SOME_INT(2));
    assert_contains(why(&trace), "0 or 1");
    trace.result.span_us = KF_SOME_FLOAT(3);
    assert_null(why(&trace));
    trace.result.span_us.has = false;
    trace.request.inputs.items[0].low = KF_SOME_FLOAT(5);
    assert_null(why(&trace));
    trace = call_on("aten::nll_loss_forward", "int64", (struct kf_opt_int){0});
    assert_non_null(why(&trace));
}

TEST(other_integers_and_masks_are_still_served)
{
    struct trace product = call_on("aten::_int_mm", "int8", (struct kf_opt_int){0});
    struct trace mask = call_on("aten::masked_select", "bool", KF_SOME_INT(1));
    assert_null(why(&product));
    assert_null(why(&mask));
    product.result.calls_incomplete = true;
    assert_null(why(&product));
}

TEST(an_uncompiled_time_is_unfit)
{
    struct trace trace = {.request.expression = "torch.compile(f)(I)"};
    assert_contains(why(&trace), "uncompiled");
}

TEST(a_verdict_is_unfit_unless_it_counts_its_checked_runs)
{
    struct kf_trace_baseline baseline = {.correct = true};
    struct trace trace = {.request.expression = "f(I)", .result.baseline = &baseline};
    assert_contains(why(&trace), "timed runs");
    trace.result.span_us = KF_SOME_FLOAT(3);
    assert_contains(why(&trace), "timed runs");
    baseline.correct = false;
    assert_contains(why(&trace), "timed runs");
    baseline.checked_runs = KF_SOME_INT(0);
    assert_null(why(&trace));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(indices_of_0_and_1_are_unfit_unless_they_were_meant),
        UNIT(other_integers_and_masks_are_still_served),
        UNIT(an_uncompiled_time_is_unfit),
        UNIT(a_verdict_is_unfit_unless_it_counts_its_checked_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
