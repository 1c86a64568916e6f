/* What a trace shows beyond the sum of its kernels. */
#include "render.h"

static struct sample *with_host(struct sample *sample, double span_us, double host_us)
{
    sample->result.span_us = KF_SOME_FLOAT(span_us);
    sample->result.host_us = KF_SOME_FLOAT(host_us);
    return sample;
}

TEST(a_slow_host_is_named_in_place_of_the_bottleneck)
{
    struct sample *small = with_host(point(1, 12), 13, 28);
    struct sample *large = with_host(point(4096, 200), 201, 20);
    assert_contains(RENDER(TEXT, small), "Host            28.00 us");
    assert_contains(RENDER(TEXT, small), "Bottleneck      launch");
    assert_contains(RENDER(TEXT, large), "Bottleneck      compute");
    assert_contains(RENDER(TEXT, small, large), " launch\n");
    assert_contains(RENDER(JSON, small), "\"span_us\":13,\"host_us\":28,\"launch_bound\":true");
    assert_contains(RENDER(JSON, large), "\"launch_bound\":false");
}

TEST(an_earlier_result_has_nulls)
{
    assert_contains(RENDER(JSON, matmul(1, 12)),
                    "\"span_us\":null,\"host_us\":null,\"launch_bound\":null");
    assert_lacks(RENDER(TEXT, matmul(1, 12)), "Host  ");
}

TEST(overlap_counts_once_and_the_host_counts_in_a_loop)
{
    struct kf_trace_baseline baseline = {.correct = true,
                                         .duration_us = 370,
                                         .span_us = KF_SOME_FLOAT(375),
                                         .host_us = KF_SOME_FLOAT(40)};
    struct sample *sample = with_host(matmul(1, 370), 187, 250);
    sample->request.against = "A @ B";
    sample->result.baseline = &baseline;
    sample->result.busy_us = KF_SOME_FLOAT(185);
    assert_contains(RENDER(JSON, sample), "\"speedup\":2,");
    assert_contains(RENDER(JSON, sample), "\"eager_speedup\":1.5");
    assert_contains(RENDER(TEXT, sample), "In a loop       1.50x");
    /* Work on the host, between two launches, is no gain. */
    sample->result.span_us = KF_SOME_FLOAT(1500);
    assert_contains(RENDER(JSON, sample), "\"speedup\":0.25,");
    baseline.correct = false;
    assert_contains(RENDER(JSON, sample), "\"eager_speedup\":null");
}

TEST(a_very_long_name_is_demangled_and_cut_short_in_text)
{
    struct kf_buf symbol = {0};
    kf_buf_puts(&symbol, "_ZN7cutlass13device_kernelI");
    for (int i = 100; i < 200; i++)
        kf_buf_printf(&symbol, "N4cute7Tile%dE", i);
    kf_buf_puts(&symbol, "EEvT_");
    assert_true(symbol.size > 1400);
    struct sample *sample = matmul(1, 12);
    sample->result.kernels.items[0].name = kf_buf_finish(&symbol, &arena).data;
    const char *page = RENDER(TEXT, sample);
    assert_contains(page, "cutlass::device_kernel<cute::Tile100, ");
    assert_lacks(page, "Tile198");
    assert_fits(page, 100);
    assert_contains(RENDER(JSON, sample), "cute::Tile199>(cute::Tile100)\"");
    assert_contains(RENDER(CSV, sample), "cute::Tile199>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(a_slow_host_is_named_in_place_of_the_bottleneck),
        UNIT(an_earlier_result_has_nulls),
        UNIT(overlap_counts_once_and_the_host_counts_in_a_loop),
        UNIT(a_very_long_name_is_demangled_and_cut_short_in_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
