#include "unit.h"

#include "common/text.h"

TEST(numbers_are_read_whole_or_not_at_all)
{
    static const char *const bad[] = {"",  " 1",  "1 ",  "1x",    "0x10",
                                      "-", "inf", "nan", "1e999", "1,5"};
    int64_t whole = 0;
    double real = 0;
    for (size_t i = 0; i < KF_COUNT(bad); i++)
        unit_require(!kf_parse_int(bad[i], &whole) && !kf_parse_float(bad[i], &real), "%s\n",
                     bad[i]);
    assert_false(kf_parse_int("9223372036854775808", &whole));
    assert_true(kf_parse_int("-9223372036854775808", &whole) && whole == INT64_MIN);
    assert_true(kf_parse_float("-2.5E1", &real) && real == -25);
    bool on = false;
    assert_true(kf_parse_bool("YES", &on) && on);
    assert_true(kf_parse_bool("off", &on) && !on);
    assert_false(kf_parse_bool("flase", &on));
}

static const char *nearest_to(const char *word)
{
    static const char *const names[] = {"trace", "timeout", "targets", "M"};
    struct kf_nearest nearest = {.word = word};
    for (size_t i = 0; i < KF_COUNT(names); i++)
        kf_nearest_offer(&nearest, names[i]);
    return kf_arena_strdup(&arena, kf_nearest_hint(&nearest));
}

TEST(only_near_names_are_suggested)
{
    assert_string_equal(nearest_to("tarce"), "; did you mean 'trace'?");
    assert_contains(nearest_to("tim"), "timeout");
    assert_contains(nearest_to("m"), "'M'");
    assert_string_equal(nearest_to("N"), "");
    assert_string_equal(nearest_to("kernel"), "");
    assert_string_equal(nearest_to(kf_arena_printf(&arena, "trace%100d", 1)), "");
}

TEST(malformed_utf8_is_found)
{
    static const char *const bad[] = {"\x80",         "\xc0\x80",         "\xe0\x80\x80",
                                      "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"};
    for (size_t i = 0; i < KF_COUNT(bad); i++)
        assert_false(kf_utf8_valid(bad[i], strlen(bad[i])));
    assert_true(kf_utf8_valid("a\u00e9\u20ac\U0001f600", 10));
}

TEST(text_cannot_steer_a_terminal)
{
    static const char text[] = "\x1b[2J\n\t\xc2\x9b\u00e9\0";
    struct kf_buf buf = {0};
    kf_buf_put_printable(&buf, text, sizeof text - 1, "\n");
    assert_string_equal(kf_buf_finish(&buf, &arena).data, "\\x1b[2J\n\\x09\\xc2\\x9b\u00e9\\x00");
    /* An override and an isolate, each with its end; then a joiner and Hebrew, which are text. */
    static const char bidi[] = "\u202e\u202c\u2066\u2069\u200d\u05d0";
    kf_buf_put_printable(&buf, bidi, sizeof bidi - 1, "");
    assert_string_equal(kf_buf_finish(&buf, &arena).data,
                        "\\xe2\\x80\\xae\\xe2\\x80\\xac\\xe2\\x81\\xa6\\xe2\\x81\\xa9\u200d\u05d0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(numbers_are_read_whole_or_not_at_all),
        UNIT(only_near_names_are_suggested),
        UNIT(malformed_utf8_is_found),
        UNIT(text_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
