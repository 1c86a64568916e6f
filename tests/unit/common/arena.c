#include "unit.h"

TEST(memory_is_zeroed_even_after_a_reset)
{
    uint64_t seed = 1;
    for (int i = 0; i < 500; i++) {
        size_t size = 1 + unit_random(&seed) % 3000;
        unsigned char *memory = kf_arena_alloc(&arena, size);
        assert_int_equal(memory[0] | memory[size / 2] | memory[size - 1], 0);
        memset(memory, 0xff, size);
        if (i % 7 == 0)
            kf_arena_reset(&arena);
    }
}

TEST(printf_has_no_length_limit)
{
    for (int width = 250; width < 260; width++) {
        const char *text = kf_arena_printf(&arena, "%*d", width, 7);
        assert_int_equal(strlen(text), width);
        assert_int_equal(text[width - 1], '7');
    }
    assert_null(kf_arena_strdup(&arena, NULL));
}

TEST(a_list_grows_and_leaves_borrowed_items_alone)
{
    int64_t borrowed[] = {0, 1, -1};
    struct kf_ints list = {borrowed, 2, 0};
    for (int64_t i = 2; i < 1000; i++)
        *KF_PUSH(&arena, &list) = i;
    int64_t expected = 0;
    KF_EACH (item, list)
        assert_int_equal(*item, expected++);
    assert_int_equal(expected, 1000);
    assert_int_equal(borrowed[2], -1);
}

TEST(strings_split_sort_and_join)
{
    struct kf_strings list = kf_strings_split(&arena, " b , a,,c d ", ',');
    assert_string_equal(kf_strings_join(&arena, &list, "|"), "b|a||c d");
    assert_true(kf_strings_contain(&list, "c d"));
    assert_false(kf_strings_contain(&list, "c"));
    kf_strings_sort(&list);
    char **vector = kf_strings_vector(&arena, &list);
    assert_string_equal(vector[1], "a");
    assert_null(vector[4]);
    assert_string_equal(kf_strings_join(&arena, &(struct kf_strings){0}, ","), "");
}

TEST(a_slot_can_be_replaced_by_part_of_itself)
{
    char *slot = kf_strdup("prefix");
    kf_replace(&slot, slot + 3);
    assert_string_equal(slot, "fix");
    kf_replace(&slot, NULL);
    assert_null(slot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(memory_is_zeroed_even_after_a_reset),          UNIT(printf_has_no_length_limit),
        UNIT(a_list_grows_and_leaves_borrowed_items_alone), UNIT(strings_split_sort_and_join),
        UNIT(a_slot_can_be_replaced_by_part_of_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
