#include "codec.h"

#include "common/json.h"

#include <math.h>

static struct whole got;

static int parse(const char *text)
{
    return kf_json_parse(&arena, &whole_table, (struct kf_bytes){text, strlen(text)}, &got, &err);
}

TEST(any_value_comes_back)
{
    for (uint64_t seed = 1, round = 0; round < 500; round++) {
        struct whole whole = random_whole(&seed);
        assert_ok(parse(as_json(&whole).data));
        assert_same(&whole, &got);
    }
}

TEST(every_field_is_written_and_unknown_is_null)
{
    assert_string_equal(
        as_json(&(struct whole){.ratio = NAN, .some_float = KF_SOME_FLOAT(0)}).data,
        "{\"text\":null,\"flag\":false,\"count\":0,\"ratio\":null,\"some_int\":null,"
        "\"some_float\":0,\"bytes\":\"\",\"hash\":\"00000000000000000000000000000000\","
        "\"shade\":\"red\",\"words\":[],\"numbers\":[],"
        "\"inner\":{\"name\":null,\"sizes\":null,\"hint\":0},\"maybe\":null,\"parts\":[]}");
}

TEST(bytes_that_are_not_utf8_still_give_json)
{
    assert_ok(parse(as_json(&(struct whole){.text = "x\xffy\xed\xa0\x80\x7f"}).data));
    assert_string_equal(got.text, "x\ufffdy\ufffd\ufffd\ufffd\x7f");
}

static void assert_as_printf(double value)
{
    struct kf_buf json = {0};
    kf_json_put_float(&json, value);
    assert_string_equal(kf_buf_finish(&json, &arena).data, kf_arena_printf(&arena, "%.15g", value));
}

TEST(floats_read_as_printf_has_them)
{
    for (int power = -14; power < 15; power++) {
        assert_as_printf(pow(10, power));
        assert_as_printf(nextafter(pow(10, power), 0));
        assert_as_printf(-nextafter(pow(10, power), INFINITY));
    }
    for (int sixteenths = 1; sixteenths < 32; sixteenths++) /* the odd ones are exact ties */
        assert_as_printf(1e11 + sixteenths / 16.0);
    for (uint64_t seed = 2, round = 0; round < 100000; round++) {
        double fraction = (double)(int64_t)unit_random(&seed) / 0x1p63;
        assert_as_printf(ldexp(fraction, (int)(round % 90) - 42));
        assert_as_printf(random_float(&seed));
        kf_arena_done(&arena);
    }
}

TEST(wrong_values_name_their_field)
{
    assert_ok(parse("{\"text\":\"x\",\"new\":[{}],\"ratio\":2}"));
    assert_fails(parse(""), "not valid JSON");
    assert_fails(parse("[]"), "expected an object");
    assert_fails(parse("{\"text\":\"x\"} {}"), "not valid JSON");
    assert_fails(parse("{\"text\":null}"), "'text' is missing");
    assert_fails(parse("{\"text\":\"x\",\"text\":\"y\"}"), "duplicate");
    assert_fails(parse("{\"text\":\"x\\u0000y\"}"), "text: expected text without NULs");
    assert_fails(parse("{\"count\":1.5}"), "count: expected an integer");
    assert_fails(parse("{\"count\":9223372036854775808}"), "too big");
    assert_fails(parse("{\"ratio\":1e999}"), "overflow");
    assert_fails(parse("{\"hash\":\"abc\"}"), "hash: expected 16 bytes");
    assert_fails(parse("{\"shade\":\"red\\u0000\"}"), "shade: expected one of");
    assert_fails(parse("{\"parts\":[{\"sizes\":[null]}]}"), "parts: sizes: expected a list");
}

TEST(deep_nesting_and_truncation_are_refused)
{
    assert_fails(parse(memset(kf_arena_alloc(&arena, 100001), '[', 100000)), "depth");
    struct whole whole = random_whole(&(uint64_t){3});
    struct kf_bytes json = as_json(&whole);
    while (json.size--)
        assert_fails(kf_json_parse(&arena, &whole_table, json, &got, &err), "not valid JSON");
}

TEST(damaged_text_is_refused_or_gives_a_sound_value)
{
    int accepted = 0;
    for (uint64_t seed = 4, round = 0; round < 2000; round++) {
        struct whole whole = random_whole(&seed);
        if (kf_json_parse(&arena, &whole_table, damaged(as_json(&whole), &seed), &whole, NULL) ==
            0) {
            assert_ok(parse(as_json(&whole).data));
            assert_string_equal(as_json(&whole).data, as_json(&got).data);
            accepted++;
        }
        kf_arena_done(&arena);
    }
    assert_in_range(accepted, 20, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(any_value_comes_back),
        UNIT(every_field_is_written_and_unknown_is_null),
        UNIT(bytes_that_are_not_utf8_still_give_json),
        UNIT(floats_read_as_printf_has_them),
        UNIT(wrong_values_name_their_field),
        UNIT(deep_nesting_and_truncation_are_refused),
        UNIT(damaged_text_is_refused_or_gives_a_sound_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
