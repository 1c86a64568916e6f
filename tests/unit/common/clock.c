#include "unit.h"

#include "common/clock.h"

TEST(timestamps_are_utc)
{
    assert_string_equal(kf_timestamp(0).text, "1970-01-01T00:00:00Z");
    assert_string_equal(kf_timestamp(INT64_C(1709210096999)).text, "2024-02-29T12:34:56Z");
}

TEST(the_clock_counts_milliseconds)
{
    int64_t before = kf_now_ms();
    kf_sleep_ms(20);
    assert_in_range(kf_now_ms() - before, 19, 15000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(timestamps_are_utc),
        UNIT(the_clock_counts_milliseconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
