#include "unit.h"

#include "common/buf.h"

TEST(it_is_always_a_string)
{
    struct kf_buf buf = {0};
    kf_buf_clear(&buf);
    assert_string_equal(kf_buf_text(&buf), "");
    kf_buf_puts(&buf, "one two");
    kf_buf_consume(&buf, 4);
    kf_buf_putc(&buf, '!');
    assert_string_equal(kf_buf_finish(&buf, &arena).data, "two!");
    assert_string_equal(kf_buf_finish(&buf, &arena).data, "");
}

TEST(printf_fits_every_length)
{
    struct kf_buf buf = {0};
    size_t total = 0;
    for (int width = 1; width < 300; width++) {
        kf_buf_printf(&buf, "%*d", width, 7);
        total += (size_t)width;
        assert_int_equal(strlen(kf_buf_text(&buf)), total);
    }
    assert_int_equal(kf_buf_finish(&buf, &arena).size, total);
}

TEST(integers_read_as_printf_writes_them)
{
    uint64_t seed = 2;
    for (int i = 0; i < 640; i++) {
        int64_t value = i ? (int64_t)unit_random(&seed) / (INT64_C(1) << i % 63) : INT64_MIN;
        struct kf_buf buf = {0};
        kf_buf_put_int(&buf, value);
        assert_string_equal(kf_buf_finish(&buf, &arena).data,
                            kf_arena_printf(&arena, "%lld", (long long)value));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(it_is_always_a_string),
        UNIT(printf_fits_every_length),
        UNIT(integers_read_as_printf_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
