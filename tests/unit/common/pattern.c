#include "unit.h"

#include "common/pattern.h"

TEST(stars_stay_in_a_part_and_double_stars_span_them)
{
    const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"*.c", "a.c", true},      {"*.c", "d/a.c", false},    {"**/a", "a", true},
        {"**/a", "d/e/a", true},   {"d/**", "d", false},       {"d/**", "d/e/f", true},
        {"a/**/b", "a/b", true},   {"a/**/b", "a/b/c", false}, {"a**b", "a/b", false},
        {"**/a/b", "a/a/b", true}, {"[!a]?", "bc", true},      {"a/b", "a", false},
    };
    for (size_t i = 0; i < KF_COUNT(cases); i++)
        unit_require(kf_pattern_matches(cases[i].pattern, cases[i].path) == cases[i].matches,
                     "%s against %s\n", cases[i].pattern, cases[i].path);
}

TEST(inner_and_later_rules_win_until_their_folder_is_left)
{
    struct kf_ignores ignores = {0};
    kf_ignores_add(&arena, &ignores, "", "# note\n*.o\n!keep.o\n/top\nout/\n!\n/\n");
    assert_false(kf_ignores_exclude(&ignores, "keep.o", false));
    assert_true(kf_ignores_exclude(&ignores, "top", false));
    kf_ignores_add(&arena, &ignores, "d/", "!*.o");
    assert_false(kf_ignores_exclude(&ignores, "d/a.o", false));
    assert_false(kf_ignores_exclude(&ignores, "d/top", false));
    assert_false(kf_ignores_exclude(&ignores, "d/out", false));
    assert_true(kf_ignores_exclude(&ignores, "d/out", true));
    assert_true(kf_ignores_exclude(&ignores, "e/a.o", false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(stars_stay_in_a_part_and_double_stars_span_them),
        UNIT(inner_and_later_rules_win_until_their_folder_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
