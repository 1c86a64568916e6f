#include "unit.h"

#include "common/buf.h"
#include "common/yaml.h"

static const struct kf_yaml *root;

static int parse(const char *text)
{
    return kf_yaml_parse(&arena, "f.yaml", text, &root, &err);
}

TEST(scalars_stay_as_written)
{
    assert_ok(parse("version: 1.10\nnone: ~\ntext: 'null'\n"));
    assert_string_equal(kf_yaml_get(root, "version")->text, "1.10");
    assert_null(kf_yaml_get(root, "none"));
    assert_int_equal(kf_yaml_get(root, "text")->line, 3);
    assert_ok(parse("# nothing\n"));
    assert_int_equal(root->type, KF_YAML_NULL);
}

TEST(own_keys_beat_merged_ones)
{
    assert_ok(parse("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\n"));
    const struct kf_yaml *b = kf_yaml_get(root, "b");
    assert_string_equal(kf_yaml_get(b, "x")->text, "1");
    assert_string_equal(kf_yaml_get(b, "y")->text, "3");
}

TEST(faults_name_their_line)
{
    assert_fails(parse("a: 1\na: 2\n"), "f.yaml:2: a: this key appears twice");
    assert_fails(parse("a: 1\n---\nb: 2\n"), "f.yaml:3: a second document");
    assert_fails(parse("a:\n\tb: 1\n"), "not tabs");
    assert_fails(parse("a: &a [*a]\n"), "no earlier anchor");
    assert_fails(parse("a: \"x\\0y\"\n"), "NUL");
    assert_fails(parse("a: {<<: 1}\n"), "only maps");
}

TEST(text_copied_from_a_page_is_refused_with_the_cause)
{
    assert_fails(parse("```yaml\na: 1\n```\n"), "``` lines of Markdown");
    assert_fails(parse("a: 1\nb:\u00a02\n\nc: 3\n"), "line 2 has a no-break space");
    assert_fails(parse("a:\n  b: 1\n\u00a0 c\n"), "line 3 has a no-break space");
    assert_fails(parse("a: 1\nb: \u201cgpu:1\u201d\n"), "f.yaml:2: \u201cgpu:1\u201d is in curly");
    assert_ok(parse("a: '\u201cb\u201d\u00a0c'\n"));
    assert_string_equal(kf_yaml_get(root, "a")->text, "\u201cb\u201d\u00a0c");
}

TEST(large_maps_keep_every_key_once)
{
    struct kf_buf text = {0};
    for (int i = 0; i < 40; i++)
        kf_buf_printf(&text, "k%d: {in: [%d]}\n", i, i);
    const char *keys = kf_buf_finish(&text, &arena).data;
    assert_ok(parse(keys));
    assert_int_equal(root->children.count, 40);
    assert_string_equal(kf_yaml_get(kf_yaml_get(root, "k39"), "in")->children.items[0].text, "39");
    for (int i = 0; i < 40; i++)
        assert_fails(parse(kf_arena_printf(&arena, "%sk%d: 1\n", keys, i)), "appears twice");
}

TEST(runaway_documents_are_refused)
{
    char deep[100] = {0};
    assert_fails(parse(memset(deep, '[', sizeof deep - 1)), "limit of 32");
    /* The limit is passed by the very last alias. */
    struct kf_buf text = {0};
    kf_buf_puts(&text, "- &a0 x\n");
    for (int i = 1; i <= 19; i++)
        kf_buf_printf(&text, "- &a%d [*a%d, *a%d]\n", i, i - 1, i - 1);
    assert_fails(parse(kf_buf_finish(&text, &arena).data), "more values than the limit");
    kf_buf_printf(&text, "- &long %0*d\n", (int)KF_MIB, 0);
    for (int i = 0; i < 64; i++)
        kf_buf_puts(&text, "- *long\n");
    assert_fails(parse(kf_buf_finish(&text, &arena).data), "f.yaml:65: aliases take the text past");
}

TEST(typed_reads_check_their_value)
{
    assert_ok(parse("n: 12abc\nb: flase\nlist: [a, b]\ndeep: [[a]]\nport: 80\n"));
    int64_t number = 7;
    bool on;
    struct kf_strings list = {0};
    assert_ok(kf_yaml_int(kf_yaml_get(root, "absent"), 0, 99, &number, &err));
    assert_int_equal(number, 7);
    assert_fails(kf_yaml_int(kf_yaml_get(root, "n"), 0, 99, &number, &err), "f.yaml:1: n: ");
    assert_fails(kf_yaml_int(kf_yaml_get(root, "port"), 0, 79, &number, &err), "from 0 to 79");
    assert_fails(kf_yaml_bool(kf_yaml_get(root, "b"), &on, &err), "true or false");
    assert_ok(kf_yaml_strings(&arena, kf_yaml_get(root, "list"), &list, &err));
    assert_string_equal(kf_strings_join(&arena, &list, "|"), "a|b");
    assert_fails(kf_yaml_strings(&arena, kf_yaml_get(root, "deep"), &list, &err), ":4: deep");
    const char *const known[] = {"n", "b", "lists", NULL};
    assert_fails(kf_yaml_expect_map(root, known, &err), "list: unknown key; did you mean 'lists'?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(scalars_stay_as_written),
        UNIT(own_keys_beat_merged_ones),
        UNIT(faults_name_their_line),
        UNIT(runaway_documents_are_refused),
        UNIT(typed_reads_check_their_value),
        UNIT(text_copied_from_a_page_is_refused_with_the_cause),
        UNIT(large_maps_keep_every_key_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
