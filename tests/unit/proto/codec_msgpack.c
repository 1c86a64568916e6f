#include "codec.h"

static struct whole got;

static int unpack(struct kf_bytes packed)
{
    return kf_unpack(&arena, &whole_table, packed, KF_SKIP_UNKNOWN, &got, &err);
}

/* A map of the required field and one more. */
#define WITH(pair) BYTES("\x82\xa4text\xa1x" pair)

TEST(any_value_comes_back)
{
    for (uint64_t seed = 1, round = 0; round < 500; round++) {
        struct whole whole = random_whole(&seed);
        assert_ok(unpack(kf_pack(&arena, &whole_table, &whole)));
        assert_same(&whole, &got);
    }
}

struct wholes {
    struct {
        KF_LIST(struct whole);
    } all;
};
static const struct kf_field wholes_fields[] = {{KF_FIELD_LIST(wholes, all, whole)}};
static KF_TABLE(wholes);

TEST(optional_structs_that_repeat_or_nearly_repeat_come_back)
{
    static const struct part parts[] = {
        {0}, {.name = "a"}, {.name = "a"}, {.name = "b"}, {.name = "a", .hint = 1}, {.hint = 1}};
    struct wholes sent = {0}, back;
    for (uint64_t seed = 3, round = 0; round < 500; round++)
        *KF_PUSH(&arena, &sent.all) =
            (struct whole){.text = "x", .maybe = &parts[unit_random(&seed) % KF_COUNT(parts)]};
    struct kf_bytes packed = kf_pack(&arena, &wholes_table, &sent);
    assert_ok(kf_unpack(&arena, &wholes_table, packed, KF_REFUSE_UNKNOWN, &back, &err));
    assert_int_equal(back.all.count, sent.all.count);
    for (size_t i = 0; i < sent.all.count; i++)
        assert_same(&sent.all.items[i], &back.all.items[i]);
}

TEST(defaults_are_left_out_but_a_known_zero_is_not)
{
    struct whole whole = {.text = "x", .some_int = KF_SOME_INT(0)};
    struct kf_bytes wanted = BYTES("\x83\xa4text\xa1x\xa8some_int\x00\xa5shade\xa3red");
    struct kf_bytes packed = kf_pack(&arena, &whole_table, &whole);
    assert_int_equal(packed.size, wanted.size);
    assert_memory_equal(packed.data, wanted.data, wanted.size);
}

TEST(reads_what_other_writers_choose)
{
    assert_ok(unpack(WITH("\xa5ratio\x03")));
    assert_true(got.ratio == 3);
    assert_ok(unpack(WITH("\xa5ratio\xca\x3f\xc0\x00\x00")));
    assert_true(got.ratio == 1.5);
    assert_ok(unpack(WITH("\xa8some_int\xc0")));
    assert_false(got.some_int.has);
    assert_ok(unpack(BYTES("\xdf\x00\x00\x00\x01\xd9\x04text\xda\x00\x02hi")));
    assert_string_equal(got.text, "hi");
}

TEST(unknown_fields_are_skipped_or_refused)
{
    struct kf_bytes packed = WITH("\xa5inner\x81\xa3new\x92\x01\xd4\x05\x06");
    assert_ok(unpack(packed));
    assert_fails(kf_unpack(&arena, &whole_table, packed, KF_REFUSE_UNKNOWN, &got, &err),
                 "inner: unknown field 'new'");
}

TEST(wrong_values_name_their_field)
{
    assert_fails(unpack(BYTES("\x80")), "'text' is missing");
    assert_fails(unpack(BYTES("\x90")), "expected a map");
    assert_fails(unpack(WITH("\x01\x02")), "name is not text");
    assert_fails(unpack(WITH("\xa4text\xa1y")), "'text' appears twice");
    assert_fails(unpack(BYTES("\x81\xa4text\xa2x\x00")), "text: expected text without NULs");
    assert_fails(unpack(WITH("\xa4"
                             "flag\x01")),
                 "flag: expected true or false");
    assert_fails(unpack(WITH("\xa8some_int\xcf\x80\0\0\0\0\0\0\0")), "some_int: expected an int");
    assert_fails(unpack(WITH("\xa5ratio\xca\x7f\xc0\0\0")), "ratio: expected a finite number");
    assert_fails(unpack(WITH("\xa4hash\xc4\x01z")), "hash: expected 16 bytes");
    assert_fails(unpack(WITH("\xa5shade\xa2re")), "shade: expected one of the known names");
    assert_fails(unpack(WITH("\xa5words\x91\xc0")), "words: expected a list, each item text");
    assert_fails(unpack(WITH("\xa5parts\x91\x81\xa5sizes\x01")), "parts: sizes: expected a list");
}

TEST(a_header_cannot_claim_more_than_follows)
{
    const struct kf_bytes claims[] = {
        BYTES("\xdd\xff\xff\xff\xff"),
        BYTES("\xdf\xff\xff\xff\xff"),
        BYTES("\xdb\xff\xff\xff\xff"),
        BYTES("\xc6\xff\xff\xff\xff"),
        BYTES("\xc9\xff\xff\xff\xff"),
        BYTES("\xdc\xff"),
        WITH("\xa5parts\xdd\xff\xff\xff\xff"),
        BYTES("\x80\x80"),
        BYTES("\xc1"),
        {0},
    };
    for (size_t i = 0; i < KF_COUNT(claims); i++)
        assert_fails(unpack(claims[i]), "not one whole msgpack value");
}

/* `start`, then `count` bytes of `filler`, then `end`. */
static struct kf_bytes repeated(struct kf_bytes start, char filler, size_t count, const char *end)
{
    struct kf_buf buf = {0};
    kf_buf_add(&buf, start.data, start.size);
    while (count--)
        kf_buf_putc(&buf, filler);
    kf_buf_puts(&buf, end);
    return kf_buf_finish(&buf, &arena);
}

TEST(limits_are_named)
{
    assert_ok(unpack(repeated(WITH("\xa1z"), '\x91', 100000, "\x01")));
    assert_fails(unpack(repeated(WITH("\xa5parts\xdd\x00\x10\x00\x00"), '\x80', 1 << 20, "")),
                 "more maps in lists than the limit");
}

TEST(each_width_of_number_reads_as_msgpack_c_wrote_it)
{
    for (int bits = 0; bits < 63; bits++) {
        int64_t edge = INT64_C(1) << bits;
        const int64_t values[] = {edge - 1, edge, -edge, -edge - 1, INT64_MIN, INT64_MAX};
        for (size_t i = 0; i < KF_COUNT(values); i++) {
            struct whole whole = {.text = "x", .some_int = KF_SOME_INT(values[i])};
            assert_ok(unpack(kf_pack(&arena, &whole_table, &whole)));
            assert_true(got.some_int.value == values[i]);
        }
    }
    assert_ok(unpack(WITH("\xa5ratio\xca\xbf\xc0\0\0")));
    assert_true(got.ratio == -1.5);
    assert_ok(unpack(WITH("\xa5ratio\xd1\x01\0")));
    assert_true(got.ratio == 256);
}

TEST(every_truncation_is_refused)
{
    for (uint64_t seed = 2, round = 0; round < 20; round++) {
        struct whole whole = random_whole(&seed);
        struct kf_bytes packed = kf_pack(&arena, &whole_table, &whole);
        for (size_t size = 1; size < packed.size; size++) {
            void *start = memcpy(kf_arena_alloc(&arena, size), packed.data, size);
            assert_fails(unpack((struct kf_bytes){start, size}), "not one whole");
        }
    }
}

TEST(damaged_bytes_are_refused_or_give_a_sound_value)
{
    int accepted = 0;
    for (uint64_t seed = 3, round = 0; round < 5000; round++) {
        struct whole whole = random_whole(&seed);
        if (unpack(damaged(kf_pack(&arena, &whole_table, &whole), &seed)) == 0) {
            whole = got;
            assert_ok(unpack(kf_pack(&arena, &whole_table, &whole)));
            assert_string_equal(whole.text, got.text);
            assert_int_equal(whole.parts.count, got.parts.count);
            accepted++;
        }
        kf_arena_done(&arena);
    }
    assert_in_range(accepted, 500, 4500);
}

TEST(a_clone_outlives_its_original)
{
    struct kf_arena other = {0};
    uint64_t seed = 4;
    struct whole whole = random_whole(&seed);
    whole.bytes = (struct kf_bytes){kf_arena_strdup(&arena, ""), 0};
    const struct whole *clone = kf_table_clone(&other, &whole_table, &whole);
    kf_arena_done(&arena);
    seed = 4;
    whole = random_whole(&seed);
    whole.bytes.size = 0;
    assert_same(clone, &whole);
    assert_string_equal(clone->bytes.data, "");
    kf_arena_done(&other);
}

TEST(unkeyed_members_change_no_key)
{
    struct whole whole = {.text = "x"};
    struct kf_hash key = kf_pack_key("test", &whole_table, &whole);
    whole.inner.hint = 5;
    assert_true(kf_hash_equal(key, kf_pack_key("test", &whole_table, &whole)));
    assert_false(kf_hash_equal(key, kf_pack_key("other", &whole_table, &whole)));
    whole.inner.name = "";
    assert_false(kf_hash_equal(key, kf_pack_key("test", &whole_table, &whole)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(any_value_comes_back),
        UNIT(optional_structs_that_repeat_or_nearly_repeat_come_back),
        UNIT(defaults_are_left_out_but_a_known_zero_is_not),
        UNIT(reads_what_other_writers_choose),
        UNIT(unknown_fields_are_skipped_or_refused),
        UNIT(wrong_values_name_their_field),
        UNIT(a_header_cannot_claim_more_than_follows),
        UNIT(limits_are_named),
        UNIT(each_width_of_number_reads_as_msgpack_c_wrote_it),
        UNIT(every_truncation_is_refused),
        UNIT(damaged_bytes_are_refused_or_give_a_sound_value),
        UNIT(a_clone_outlives_its_original),
        UNIT(unkeyed_members_change_no_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
