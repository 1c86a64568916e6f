#include "unit.h"

TEST(context_goes_in_front)
{
    assert_int_equal(kf_fail(&err, -EINVAL, "bad %d", 1), -EINVAL);
    assert_int_equal(kf_wrap(&err, -E2BIG, "in %s", "here"), -E2BIG);
    kf_error_set(&err, "%s, again", err.text);
    assert_string_equal(err.text, "in here: bad 1, again");
}

TEST(errno_is_named_and_never_success)
{
    errno = ENOENT;
    assert_int_equal(kf_fail_errno(&err, "cannot read x"), -ENOENT);
    assert_string_equal(err.text, "cannot read x: No such file or directory");
    errno = 0;
    assert_int_equal(kf_fail_errno(NULL, "unseen"), -EIO);
}

TEST(long_messages_are_cut)
{
    for (int width = (int)sizeof err.text - 8; width < (int)sizeof err.text + 8; width++) {
        kf_error_set(&err, "the cause");
        kf_error_prefix(&err, "%*s", width, "x");
        assert_in_range(strlen(err.text), sizeof err.text - 3, sizeof err.text - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(context_goes_in_front),
        UNIT(errno_is_named_and_never_success),
        UNIT(long_messages_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
