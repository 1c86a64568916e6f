#include "unit.h"

#include "common/json.h"

#include <math.h>

TEST(text_is_escaped_and_made_utf8)
{
    struct kf_buf buf = {0};
    static const char text[] = "a\"\\\n\x1b\0\u00e9\xffz";
    kf_json_put_bytes(&buf, text, sizeof text - 1);
    assert_string_equal(kf_buf_finish(&buf, &arena).data,
                        "\"a\\\"\\\\\\n\\u001b\\u0000\u00e9\\ufffdz\"");
}

TEST(members_and_numbers)
{
    const double numbers[] = {0x1p60, 0.1, -2, 1e30, NAN, INFINITY};
    struct kf_buf buf = {0};
    kf_buf_putc(&buf, '{');
    for (size_t i = 0; i < KF_COUNT(numbers); i++) {
        kf_json_put_key(&buf, "k");
        kf_json_put_float(&buf, numbers[i]);
    }
    kf_json_put_key(&buf, "t");
    kf_json_put_text(&buf, NULL);
    assert_string_equal(kf_buf_finish(&buf, &arena).data,
                        "{\"k\":1152921504606846976,\"k\":0.1,\"k\":-2,\"k\":1e+30,\"k\":null,"
                        "\"k\":null,\"t\":null");
}

TEST(nothing_ends_a_script_early)
{
    static const char json[] = "{\"<\":\"</script><!--\\\\<\"}<";
    struct kf_buf buf = {0};
    kf_json_put_in_html(&buf, (struct kf_bytes){json, sizeof json - 2});
    assert_string_equal(kf_buf_finish(&buf, &arena).data,
                        "{\"\\u003c\":\"\\u003c/script>\\u003c!--\\\\\\u003c\"}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(text_is_escaped_and_made_utf8),
        UNIT(members_and_numbers),
        UNIT(nothing_ends_a_script_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
