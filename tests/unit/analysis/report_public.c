/* Other people's reports. They are not ours to copy, so they are read where they lie: under
 * public/ in $KFLEET_SAMPLES, or else in ../shared/samples. Without that folder these are skipped.
 */
#include "reports.h"
#include "samples.h"

TEST(spaces_group_and_units_change_between_launches)
{
    const struct kf_profile_kernel *k =
        read_report(public_sample("ncu/2020_space_comma_two_kernels.txt"), 2);
    assert_string_equal(k->name, "partial_sum_kernel");
    assert_figure(k[0].duration_us, 4960);
    assert_figure(k[1].duration_us, 5.54);
    assert_figure(metric_of(&k[0], "Elapsed Cycles")->value, 6200061);
    assert_figure(metric_of(&k[1], "Elapsed Cycles")->value, 5277);
    assert_figure(k[0].compute_pct, 6.31);
    assert_figure(k[1].compute_pct, 0.03);
    assert_false(k->grid.count || k->registers.has || k->occupancy_pct.has);
}

TEST(dots_group_among_the_programs_own_output)
{
    const struct kf_profile_kernel *k = read_report(public_sample("ncu/2023_dot_comma.txt"), 1);
    assert_figure(k->duration_us, 9970);
    assert_figure(metric_of(k, "Elapsed Cycles")->value, 13490336);
    assert_figure(k->memory_pct, 44.19);
    assert_figure(k->compute_pct, 4.17);
}

TEST(a_summary_gives_its_averages)
{
    const struct kf_profile_kernel *k =
        read_report(public_sample("ncu/2023_summary_per_kernel.txt"), 1);
    assert_figure(k->duration_us, 9989.888);
    assert_figure(k->launches, 1);
    assert_figure(k->compute_pct, 4.181825);
    assert_dims(k->block, "256");
    assert_dims(k->grid, "32");
}

TEST(csv_follows_other_lines)
{
    const struct kf_profile_kernel *k =
        read_report(public_sample("ncu/sm100_cublaslt_details.csv"), 1);
    assert_figure(k->duration_us, 406.24);
    assert_figure(k->memory_pct, 21.68);
    assert_figure(k->compute_pct, 23.59);
    assert_figure(k->registers, 168);
    assert_figure(k->occupancy_pct, 15.53);
    assert_figure(metric_of(k, "# SMs")->value, 152);
    assert_string_equal(result.compute_capability, "10.0");
}

TEST(a_permission_error_has_the_fix)
{
    assert_int_equal(kf_report_read(&arena, public_sample("ncu/err_permission.txt"), &result, &err),
                     -EACCES);
    assert_contains(err.text, "NVreg_RestrictProfilingToAdminUsers=0");
}

static const struct kf_profile_kernel *first_of(const char *name)
{
    const char *path = public_sample(kf_arena_printf(&arena, "rocm/rocprofv3/%s.csv", name));
    assert_ok(kf_report_read(&arena, path, &result, &err));
    assert_string_equal(result.tool, "rocprofv3");
    return result.kernels.items;
}

TEST(kernel_traces_of_every_release)
{
    const struct kf_profile_kernel *k = first_of("kernel_trace_16col");
    assert_figure(k->duration_us, 66.76);
    assert_dims(k->grid, "256x256x1");
    assert_dims(k->block, "4x4x1");
    assert_false(k->registers.has);
    assert_figure(first_of("kernel_trace_18col")->duration_us, 48.744);
    k = first_of("kernel_trace_22col");
    assert_figure(k->duration_us, 11.64);
    assert_figure(k->registers, 8);
    assert_string_equal(k[2].name, "multiply_kernel");
    assert_string_equal(k[3].name, "divide_kernel");
}

TEST(counters_of_every_release_give_no_time)
{
    assert_figure(metric_of(first_of("counter_collection_15col"), "SQ_WAVES")->value, 65536);
    assert_figure(metric_of(first_of("counter_collection_16col"), "SQ_WAVES")->value, 16384);
    const struct kf_profile_kernel *k = first_of("counter_collection_19col");
    assert_figure(metric_of(k, "SQ_WAVES")->value, 16384);
    assert_dims(k->grid, "16384");
    assert_false(k->duration_us.has);
}

TEST(statistics_are_means)
{
    const struct kf_profile_kernel *k = first_of("hip_api_stats");
    assert_figure(k->launches, 4);
    assert_figure(k->duration_us, 65624.3515);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOLDER_UNIT(spaces_group_and_units_change_between_launches),
        FOLDER_UNIT(dots_group_among_the_programs_own_output),
        FOLDER_UNIT(a_summary_gives_its_averages),
        FOLDER_UNIT(csv_follows_other_lines),
        FOLDER_UNIT(a_permission_error_has_the_fix),
        FOLDER_UNIT(kernel_traces_of_every_release),
        FOLDER_UNIT(counters_of_every_release_give_no_time),
        FOLDER_UNIT(statistics_are_means),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
