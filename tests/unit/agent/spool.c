#include "folder.h"

#include "agent/spool.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static struct kf_hash token(int number)
{
    return kf_hash_of(&number, sizeof number);
}

static struct kf_spool *open_spool(void)
{
    return kf_spool_open(in_folder("spool"), 4 * KF_MIB);
}

static struct kf_spool *reopen(struct kf_spool *spool)
{
    kf_spool_close(spool);
    return open_spool();
}

/* What each token holds, oldest first. */
static const char *contents(const struct kf_spool *spool)
{
    struct kf_hashes tokens = kf_spool_tokens(spool, &arena);
    struct kf_strings texts = {0};
    KF_EACH (each, tokens) {
        struct kf_bytes data = kf_spool_get(spool, &arena, *each);
        *KF_PUSH(&arena, &texts) = kf_arena_copy(&arena, data.data, data.size);
    }
    return kf_strings_join(&arena, &texts, " ");
}

static size_t file_size(void)
{
    struct stat info;
    assert_ok(stat(in_folder("spool"), &info));
    return (size_t)info.st_size;
}

TEST(keeps_the_last_word_on_each_token)
{
    struct kf_spool *spool = open_spool();
    kf_spool_put(spool, token(1), bytes_of("started"));
    kf_spool_put(spool, token(2), bytes_of("two"));
    kf_spool_put(spool, token(3), bytes_of("three"));
    kf_spool_put(spool, token(1), bytes_of("one"));
    kf_spool_drop(spool, token(2));
    kf_spool_drop(spool, token(9));
    assert_string_equal(contents(spool), "three one");
    spool = reopen(spool);
    assert_string_equal(contents(spool), "three one");
    assert_int_equal(kf_spool_get(spool, &arena, token(2)).size, 0);
    kf_spool_close(spool);
}

static void check_damaged(struct kf_bytes file, const char *sound)
{
    FILE *stream = fopen(in_folder("spool"), "we");
    assert_int_equal(fwrite(file.data, 1, file.size, stream), file.size);
    fclose(stream);
    struct kf_spool *spool = open_spool();
    assert_string_equal(contents(spool), sound);
    kf_spool_put(spool, token(7), bytes_of("later"));
    spool = reopen(spool);
    assert_string_equal(contents(spool),
                        kf_arena_printf(&arena, "%s%slater", sound, *sound ? " " : ""));
    kf_spool_close(spool);
}

TEST(loses_only_what_follows_a_cut_or_has_a_flipped_bit)
{
    struct kf_spool *spool = open_spool();
    kf_spool_put(spool, token(1), bytes_of("first"));
    size_t first_end = file_size();
    kf_spool_put(spool, token(2), bytes_of("second"));
    kf_spool_close(spool);
    struct kf_bytes whole;
    assert_ok(kf_file_read(&arena, in_folder("spool"), KF_MIB, &whole, &err));
    for (size_t at = 0; at < whole.size; at++) {
        check_damaged((struct kf_bytes){whole.data, at}, at >= first_end ? "first" : "");
        for (int bit = 0; bit < 8; bit++) {
            unsigned char *copy = kf_arena_copy(&arena, whole.data, whole.size);
            copy[at] ^= (unsigned char)(1 << bit);
            check_damaged((struct kf_bytes){copy, whole.size},
                          at >= first_end ? "first" : "second");
        }
    }
    char *padded = memcpy(kf_arena_alloc(&arena, 4096), whole.data, whole.size);
    check_damaged((struct kf_bytes){padded, 4096}, "first second");
}

static void flip_bit(long at)
{
    FILE *stream = fopen(in_folder("spool"), "r+e");
    assert_ok(fseek(stream, at, SEEK_SET));
    int byte = fgetc(stream);
    assert_ok(fseek(stream, at, SEEK_SET));
    fputc(byte ^ 1, stream);
    fclose(stream);
}

TEST(skips_a_large_damaged_entry_of_numbers)
{
    enum { COUNT = 100000 };
    uint64_t *numbers = kf_arena_alloc(&arena, COUNT * sizeof *numbers);
    for (size_t i = 0; i < COUNT; i++)
        numbers[i] = COUNT + i; /* each could be the size of an entry */
    struct kf_spool *spool = open_spool();
    kf_spool_put(spool, token(1), (struct kf_bytes){numbers, COUNT * sizeof *numbers});
    kf_spool_put(spool, token(2), bytes_of("after"));
    flip_bit(1000);
    spool = reopen(spool);
    assert_string_equal(contents(spool), "after");
    kf_spool_close(spool);
}

TEST(gives_nothing_that_was_damaged_while_it_was_open)
{
    struct kf_spool *spool = open_spool();
    kf_spool_put(spool, token(1), bytes_of("81.65"));
    flip_bit((long)file_size() - 1);
    assert_int_equal(kf_spool_get(spool, &arena, token(1)).size, 0);
    kf_spool_close(spool);
}

TEST(stays_small_and_says_when_it_is_full)
{
    struct kf_spool *spool = open_spool();
    struct kf_bytes big = {kf_arena_alloc(&arena, 100 * KF_KIB), 100 * KF_KIB};
    kf_spool_put(spool, token(0), bytes_of("kept"));
    for (int i = 1; i < 200; i++) {
        kf_spool_put(spool, token(i), big);
        kf_spool_drop(spool, token(i));
        assert_true(file_size() < 2 * KF_MIB);
    }
    assert_string_equal(contents(spool), "kept");
    spool = reopen(spool);
    assert_string_equal(contents(spool), "kept");
    int count = 0;
    while (!kf_spool_full(spool))
        kf_spool_put(spool, token(++count), big);
    assert_int_equal(count, 41);
    kf_spool_drop(spool, token(1));
    assert_false(kf_spool_full(spool));
    kf_spool_close(spool);
}

TEST(rides_out_a_full_disk)
{
    struct kf_spool *spool = open_spool();
    kf_spool_put(spool, token(1), bytes_of("before"));
    kf_spool_put(spool, token(2), bytes_of("dropped"));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_size() + 10, usual.rlim_max});
    kf_spool_put(spool, token(3), bytes_of("torn"));
    kf_spool_put(spool, token(4), bytes_of("during"));
    kf_spool_drop(spool, token(2));
    kf_spool_recover(spool);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_non_null(kf_spool_problem(spool));
    assert_string_equal(contents(spool), "before torn during");

    kf_spool_recover(spool);
    assert_null(kf_spool_problem(spool));
    kf_spool_put(spool, token(5), bytes_of("after"));
    spool = reopen(spool);
    assert_string_equal(contents(spool), "before torn during after");
    kf_spool_close(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_IN_FOLDER(keeps_the_last_word_on_each_token),
        UNIT_IN_FOLDER(loses_only_what_follows_a_cut_or_has_a_flipped_bit),
        UNIT_IN_FOLDER(skips_a_large_damaged_entry_of_numbers),
        UNIT_IN_FOLDER(gives_nothing_that_was_damaged_while_it_was_open),
        UNIT_IN_FOLDER(stays_small_and_says_when_it_is_full),
        UNIT_IN_FOLDER(rides_out_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
