#include "hosts.h"

TEST(terms_are_split_and_trimmed)
{
    const struct kf_selector *selector = on("hopper, PyTorch = 2.8 ,gpu=3");
    assert_int_equal(selector->terms.count, 3);
    assert_int_equal(selector->terms.items[0].type, KF_TERM_NAME);
    assert_int_equal(selector->terms.items[1].type, KF_TERM_PYTORCH);
    assert_string_equal(selector->terms.items[1].value, "2.8");
    assert_true(kf_selector_names_version(selector) && kf_selector_names_place(selector));
    assert_false(kf_selector_names_version(on("arch=sm_90")));
    assert_false(kf_selector_names_place(on("gpu=3")));
    assert_string_equal(on(NULL)->text, "");
}

TEST(a_malformed_selector_is_refused)
{
    static const char *const texts[] = {",", "a,", "a,,b", "=", "host=", "=a", "host=a=b", " "};
    struct kf_selector selector;
    for (size_t i = 0; i < KF_COUNT(texts); i++)
        assert_fails(kf_selector_parse(&arena, texts[i], &selector, &err), "KEY=VALUE");
    assert_fails(kf_selector_parse(&arena, "pytorhc=2", &selector, &err), "mean 'pytorch'");
    assert_fails(kf_selector_parse(&arena, kf_arena_printf(&arena, "%01025d", 0), &selector, &err),
                 "limit of 1024");
}

TEST(a_bare_name_is_a_target_or_a_host)
{
    assert_true(kf_selector_takes_host(on("hopper"), "hopper", "n1"));
    assert_true(kf_selector_takes_host(on("n1,target=hopper,gpu=9"), "hopper", "n1"));
    assert_false(kf_selector_takes_host(on("host=hopper"), "hopper", "n1"));
    assert_false(kf_selector_takes_host(on("target=n1"), "hopper", "n1"));
    assert_false(kf_selector_takes_host(on("hopper,n2"), "hopper", "n1"));
}

TEST(a_gpu_is_named_by_slot_or_by_id)
{
    assert_true(kf_selector_takes_slot(on("gpu=1"), "1", "GPU-a"));
    assert_true(kf_selector_takes_slot(on("gpu=GPU-a"), "1", "GPU-a"));
    assert_false(kf_selector_takes_slot(on("gpu=1"), "10", NULL));
}

TEST(versions_and_devices_match_by_whole_parts)
{
    static const struct {
        const char *text;
        bool takes;
    } cases[] = {
        {"pytorch=2", true},           {"pytorch=2.11", true},
        {"pytorch=2.11.0", true},      {"pytorch=2.1", false},
        {"pytorch=11", false},         {"runtime=12.8", true},
        {"runtime=1", false},          {"arch=SM_90", true},
        {"arch=sm_9", false},          {"device=gb200", true},
        {"device=B200", false},        {"device=GB2", false},
        {"device=NVIDIA GB200", true}, {"pytorch=2,runtime=13", false},
    };
    struct kf_env env = gpu("NVIDIA GB200", "2.11.0+cu128"), unknown = {0};
    for (size_t i = 0; i < KF_COUNT(cases); i++) {
        unit_require(kf_selector_takes_env(on(cases[i].text), &env) == cases[i].takes, "%s\n",
                     cases[i].text);
        assert_false(kf_selector_takes_env(on(cases[i].text), &unknown));
    }
}

TEST(a_later_stack_is_taken_only_by_its_name_or_a_version)
{
    assert_true(kf_selector_takes_stack(on("hopper"), "main", true));
    assert_false(kf_selector_takes_stack(on("hopper"), "next", false));
    assert_true(kf_selector_takes_stack(on("stack=next"), "next", false));
    assert_false(kf_selector_takes_stack(on("stack=next"), "main", true));
    assert_true(kf_selector_takes_stack(on("runtime=13"), "next", false));
}

TEST(a_record_is_taken_by_where_it_was_made)
{
    struct kf_record record = {.target = "hopper", .host = "n1", .stack = "next", .gpu_id = "G"};
    assert_true(kf_selector_takes_record(on("n1,gpu=G"), &record));
    assert_false(kf_selector_takes_record(on("stack=main"), &record));
    assert_false(kf_selector_takes_record(on("pytorch=2"), &record));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(terms_are_split_and_trimmed),
        UNIT(a_malformed_selector_is_refused),
        UNIT(a_bare_name_is_a_target_or_a_host),
        UNIT(a_gpu_is_named_by_slot_or_by_id),
        UNIT(versions_and_devices_match_by_whole_parts),
        UNIT(a_later_stack_is_taken_only_by_its_name_or_a_version),
        UNIT(a_record_is_taken_by_where_it_was_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
