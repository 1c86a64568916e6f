#include "unit.h"

#include "common/hash.h"

/* Keys are stored, so the function may never change. These are from `b2sum -l 128`. */
TEST(digests_are_blake2b)
{
    assert_string_equal(kf_hash_hex(kf_hash_of(NULL, 0)).text, "cae66941d9efbd404e4d88758ea67670");
    assert_string_equal(kf_hash_hex(kf_hash_of("abc", 3)).text, "cf4ab791c62b8d2b2109c90275287816");
}

TEST(hex_reads_back)
{
    struct kf_hash hash = kf_hash_random(), parsed;
    struct kf_hex hex = kf_hash_hex(hash);
    assert_true(kf_hash_parse(hex.text, &parsed));
    assert_true(kf_hash_equal(hash, parsed));
    assert_false(kf_hash_equal(hash, kf_hash_random()));
    assert_false(kf_hash_is_zero(hash));
    assert_false(kf_hash_parse(hex.text + 2, &parsed));
    hex.text[30] = 'g';
    assert_false(kf_hash_parse(hex.text, &parsed));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(digests_are_blake2b),
        UNIT(hex_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
