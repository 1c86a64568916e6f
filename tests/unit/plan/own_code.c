#include "planning.h"

#include "proto/kinds/trace.h"

static int plan_with(const char *path, const char *rest)
{
    return plan_trace(kf_arena_printf(&arena, "--shape X=4 --with %s %s", path, rest));
}

static struct kf_hash key_with(const char *path, const char *rest)
{
    assert_ok(plan_with(path, rest));
    return kf_request_key(kf_kind_find(item_at(0).kind), request_at(0));
}

TEST(files_count_by_content_and_a_baseline_by_meaning)
{
    assert_ok(kf_make_folders(scratch_path("other"), 0700, &err));
    const char *file = scratch_file("mine.py", "f = abs\n");
    scratch_file("other/mine.py", "f = abs\n");
    const char *line = "'mine.f(X)' --against 'F.relu(X) * 2'";
    struct kf_hash key = key_with(file, line);
    assert_true(kf_hash_equal(
        key, key_with(scratch_path("other"),
                      "'mine . f(X)' --against 'torch.nn.functional.relu(X)*N' --axis N=2")));
    assert_false(kf_hash_equal(key, key_with(file, "'mine.f(X)' --against 'F.relu(X)'")));
    assert_false(kf_hash_equal(key, key_with(file, kf_arena_printf(&arena, "%s --atol 0", line))));
    assert_false(kf_hash_equal(key, key_with(scratch_file("mine.py", "f = min\n"), line)));
}

TEST(only_a_kind_that_knows_the_packages_takes_files)
{
    const char *file = scratch_file("mine.py", "");
    assert_ok(plan_with(file, "'mine.f(X, Y)' --let 'Y=mine.g(X)'"));
    assert_string_equal(item_at(0).kind, "trace.own");
    assert_true(kf_kind_trace.validate(request_at(0), &err) < 0);
    assert_ok(plan_with(file, "'mine.f(X)' --ncu"));
    assert_string_equal(item_at(0).kind, "trace.ncu.own");
    assert_ok(plan_trace("'X + X' --against 'X * 2' --shape X=4"));
    assert_string_equal(item_at(0).kind, "trace");
}

TEST(an_axis_hides_a_module)
{
    assert_ok(plan_with(scratch_file("N.py", ""), "'X * N' --axis N=3"));
    assert_contains(summary_at(0), "X * 3 ");
}

TEST(constant_is_kept_only_where_inputs_get_new_values)
{
    assert_ok(plan_trace("X --shape X=4:constant"));
    assert_string_equal(summary_at(0), "X X=4:float16");
    assert_ok(plan_trace("X --shape X=4:constant --against X"));
    assert_contains(summary_at(0), "X=4:float16:constant ");
    const char *file = scratch_file("mine.py", "");
    assert_false(
        kf_hash_equal(key_with(file, "X --shape W=4"), key_with(file, "X --shape W=4:constant")));
}

TEST(a_source_is_a_module_and_a_header_is_not)
{
    assert_ok(kf_make_folders(scratch_path("both"), 0700, &err));
    scratch_file("both/k.cu", "");
    scratch_file("both/k.hip", "");
    const char *header = scratch_file("tile.cuh", "");
    const char *files = kf_arena_printf(&arena, "%s --with %s", scratch_path("both"), header);
    assert_ok(plan_with(files, "'k.add_one[N//256,256](X,N)' --axis N=512"));
    assert_contains(summary_at(0), "k.add_one[512 // 256, 256](X, 512) ");
    assert_true(plan_with(files, "'tile.f(X)'") < 0);
    assert_contains(err.text, "unknown name 'tile'");
    scratch_file("both/k.py", "");
    assert_ok(plan_with(files, "'k.f(X)'"));
    scratch_file("both/a-b.py", "");
    scratch_file("both/a+b.py", "");
    assert_true(plan_with(files, "X") < 0);
    assert_contains(err.text, "would both be the module a_b");
}

TEST(a_name_that_is_no_identifier_is_respelled)
{
    static const char *const cases[][3] = {{"19_ReLU", ".py", "_19_ReLU"},
                                           {"my-kernel", ".cu", "my_kernel"},
                                           {"3d conv.v2", ".hip", "_3d_conv_v2"},
                                           {"caf\u00e9", ".py", "caf_"}};
    for (size_t i = 0; i < KF_COUNT(cases); i++) {
        const char *stem = cases[i][0], *name = cases[i][2];
        const char *file = kf_arena_printf(
            &arena, "'%s'", scratch_file(kf_arena_printf(&arena, "%s%s", stem, cases[i][1]), ""));
        assert_ok(plan_with(file, kf_arena_printf(&arena, "'%s.f(X)'", name)));
        assert_true(plan_with(file, kf_arena_printf(&arena, "'1 + %s.f(X)'", stem)) < 0);
        assert_contains(err.text, kf_arena_printf(&arena, "write that module as %s", name));
        assert_true(plan_with(file, kf_arena_printf(&arena, "'%s.f(Y)'", name)) < 0);
        assert_contains(err.text, "unknown name 'Y'");
    }
    assert_true(plan_with(scratch_file("a-b.py", ""),
                          kf_arena_printf(&arena, "X --with %s", scratch_file("a_b.py", ""))) < 0);
    assert_contains(err.text, "both be the module a_b");
}

static int plan_source(const char *rest)
{
    return plan_with(scratch_file("k.cu", ""), kf_arena_printf(&arena, "X %s", rest));
}

TEST(a_define_follows_axes_or_stays_text)
{
    assert_ok(plan_source("--define T=type --define TILE=B*B//2 --define FAST --define ACC=float "
                          "--define HALF=1/2 --define ONE=1.0 --define NONE= "
                          "--axis B=4,8 --axis type=half"));
    assert_contains(summary_at(1), " define ACC=float define FAST=1 define HALF=1/2 define NONE= "
                                   "define ONE=1.0 define T=half define TILE=32");
    const char *file = scratch_path("k.cu");
    struct kf_hash key = key_with(file, "X --define A --define B=N+1 --axis N=1");
    assert_true(kf_hash_equal(key, key_with(file, "X --define B=2 --define A=1")));
    assert_false(kf_hash_equal(key, key_with(file, "X --define B=3 --define A=1")));
}

TEST(a_bad_define_is_refused)
{
    static const struct refusal cases[] = {
        {"--define A=1 --define A=2", "A is defined twice"},
        {"--define 2A=1", "not a name"},
        {"--define ''", "expected NAME=VALUE"},
        {"--define 'A=$HOME'", "define A: a value cannot hold"},
        {"--define 'A=1\n2'", "control character"},
        {"--define A=N*2 --axis N=half", "define A: N is 'half'"},
        {"--define 'A=N*sizeof(T)' --axis N=1,2", "nothing uses this axis"},
    };
    assert_refusals(plan_source, cases);
    assert_true(plan_with(scratch_file("mine.py", ""), "X --define A") < 0);
    assert_contains(err.text, "a .cu or .hip module");

    assert_ok(plan_source("--define A --define B"));
    struct kf_trace_request *request = request_at(0);
    request->defines.items[0].name = "C";
    assert_fails(kf_kind_trace_own.validate(request, &err), "sorted order");
    request->defines.items[0].name = "-o";
    assert_fails(kf_kind_trace_own.validate(request, &err), "not a macro's name");
    request->workspace = (struct kf_hash){0};
    assert_fails(kf_kind_trace.validate(request, &err), "need a workspace");
}

TEST(bad_input_fails_the_plan)
{
    static const struct refusal cases[] = {
        {"'mine.f(1)'", "with --with"},
        {"1 --with /no/such.py", "cannot read /no/such.py"},
        {"1 --with ''", "the name is empty"},
        {"1 --rtol 0.1", "name a baseline"},
        {"1 --against 1 --atol -1", "0 or more"},
        {"1 --against 1 --rtol nan", "0 or more"},
        {"1 --against 'Y'", "--against Y: unknown name"},
    };
    assert_refusals(plan_trace, cases);
    assert_true(plan_with(scratch_file("notes.txt", ""), "X") < 0);
    assert_contains(err.text, "holds no module");
    assert_true(plan_with(scratch_file("math.py", ""), "X") < 0);
    assert_contains(err.text, "rename yours");
    assert_true(plan_with(scratch_file("kernels.py", ""), "'kernel.f(X)'") < 0);
    assert_contains(err.text, "did you mean 'kernels'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FOLDER_UNIT(files_count_by_content_and_a_baseline_by_meaning),
        FOLDER_UNIT(only_a_kind_that_knows_the_packages_takes_files),
        FOLDER_UNIT(an_axis_hides_a_module),
        FOLDER_UNIT(constant_is_kept_only_where_inputs_get_new_values),
        FOLDER_UNIT(a_source_is_a_module_and_a_header_is_not),
        FOLDER_UNIT(a_name_that_is_no_identifier_is_respelled),
        FOLDER_UNIT(a_define_follows_axes_or_stays_text),
        FOLDER_UNIT(a_bad_define_is_refused),
        FOLDER_UNIT(bad_input_fails_the_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
