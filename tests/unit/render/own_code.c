#include "render.h"

static struct sample *of_own_code(int64_t m, bool own_kernel)
{
    struct sample *sample = point(m, 10);
    sample->record.kind = "trace.own";
    sample->request.workspace = kf_hash_of("k", 1);
    sample->result.span_us = KF_SOME_FLOAT(10);
    *KF_PUSH(&arena, &sample->result.kernels) =
        (struct kf_trace_kernel){"add_one", 1, 1, .own = own_kernel};
    return sample;
}

static void assert_unknown(struct sample *sample)
{
    assert_contains(RENDER(JSON, sample), "\"own_kernels\":null");
    assert_lacks(RENDER(JSON, sample), "\"own\":false");
    assert_lacks(RENDER(TEXT, sample), "a library's");
}

TEST(own_kernels_are_marked)
{
    struct sample *sample = of_own_code(1, true);
    const char *line = RENDER(JSON, sample), *text = RENDER(TEXT, sample);
    assert_contains(line, "\"own_kernels\":true");
    assert_contains(line, "\"own\":false},{\"name\":\"add_one\"");
    assert_contains(line, "\"own\":true}]");
    assert_contains(text, "yes  add_one");
    assert_lacks(text, "yes  nvjet");
    assert_lacks(text, "a library's");
}

TEST(every_format_says_that_no_kernel_was_the_users)
{
    struct sample *sample = of_own_code(1, false);
    assert_contains(RENDER(JSON, sample), "\"own_kernels\":false");
    assert_contains(RENDER(CSV, sample), ",own_kernels");
    assert_contains(RENDER(TEXT, sample), "only PyTorch's or a library's kernels ran");
    assert_contains(RENDER(TEXT, sample, of_own_code(2, true)), "a library's kernels ran");
}

TEST(nothing_is_claimed_where_kernels_were_not_marked)
{
    struct sample *plain = of_own_code(1, false), *cpu = of_own_code(1, false);
    struct sample *old = of_own_code(1, false), *judged = of_own_code(1, false);
    struct kf_trace_baseline baseline = {.correct = true, .duration_us = 20};
    plain->request.workspace = (struct kf_hash){0};
    cpu->result.timer = KF_TIMER_WALL;
    old->result.span_us.has = false;
    judged->request.against = "A @ B";
    judged->result.baseline = &baseline;
    for (struct sample **at = SAMPLES(plain, cpu, old, judged); *at; at++)
        assert_unknown(*at);
    baseline.checked_runs = KF_SOME_INT(3);
    assert_contains(RENDER(JSON, judged), "\"own_kernels\":false");
    assert_contains(RENDER(JSON, judged), "\"checked_runs\":3");
    assert_contains(RENDER(TEXT, judged), "3 timed runs checked");
}

TEST(defines_and_constants_are_shown)
{
    struct sample *sample = of_own_code(1, true);
    sample->request.inputs.items[1].constant = true;
    *KF_PUSH(&arena, &sample->request.defines) = (struct kf_pair){"SCALE", "1.0"};
    assert_contains(RENDER(JSON, sample), "\"defines\":{\"SCALE\":\"1.0\"}");
    assert_contains(RENDER(CSV, sample), " define SCALE=1.0");
    assert_contains(RENDER(CSV, sample), "B=4096x4096:constant");
    assert_contains(RENDER(TEXT, sample), " define SCALE=1.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(own_kernels_are_marked),
        UNIT(every_format_says_that_no_kernel_was_the_users),
        UNIT(nothing_is_claimed_where_kernels_were_not_marked),
        UNIT(defines_and_constants_are_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
