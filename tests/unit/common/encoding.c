#include "unit.h"

#include "common/encoding.h"

#define BYTES(literal) ((struct kf_bytes){literal, sizeof(literal) - 1})

static const char *decoded(struct kf_bytes raw)
{
    const char *text;
    return kf_text_decode(&arena, "f.csv", raw, &text, &err) == 0 ? text : err.text;
}

TEST(every_encoding_gives_the_same_text)
{
    const struct kf_bytes forms[] = {
        BYTES("M\u20ac\nx"),
        BYTES("\xef\xbb\xbfM\u20ac\r\nx\x1a"),
        BYTES("M\x80\rx"),
        BYTES("\xff\xfeM\0\xac\x20\r\0\n\0x\0"),
        BYTES("\xfe\xff\0M\x20\xac\0\n\0x"),
        BYTES("M\0\xac\x20\n\0x\0"),
    };
    for (size_t i = 0; i < KF_COUNT(forms); i++)
        assert_string_equal(decoded(forms[i]), "M\u20ac\nx");
    assert_string_equal(decoded(BYTES("\xff\xfe\x3d\xd8\x00\xde")), "\U0001f600");
    assert_string_equal(decoded(BYTES("")), "");
}

TEST(what_is_not_text_is_named)
{
    assert_contains(decoded(BYTES("PK\3\4...")), "f.csv is a workbook");
    assert_contains(decoded(BYTES("\x1f\x8b...")), "gunzip");
    assert_contains(decoded(BYTES("{\\rtf1\\ansi M,N}")), "rich text");
    assert_contains(decoded(BYTES("ab\0cd")), "NUL");
    assert_contains(decoded(BYTES("\xff\xfe\x3d\xd8M\0")), "damaged UTF-16");
    assert_contains(decoded(BYTES("\xff\xfeM\0N")), "damaged UTF-16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(every_encoding_gives_the_same_text),
        UNIT(what_is_not_text_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
