#include "unit.h"

#include "common/buf.h"
#include "common/csv_reader.h"

/* Each row as LINE:cell|cell and a space, or else the error. */
static const char *rows_of(const char *text)
{
    struct kf_csv csv = kf_csv_open("f.csv", text);
    struct kf_buf rows = {0};
    struct kf_strings row;
    int rc;
    while ((rc = kf_csv_next(&arena, &csv, &row, &err)) > 0)
        kf_buf_printf(&rows, "%d:%s ", csv.line, kf_strings_join(&arena, &row, "|"));
    const char *all = kf_buf_finish(&rows, &arena).data;
    return rc < 0 ? err.text : all;
}

TEST(separators_and_padding_change_nothing)
{
    static const char *const forms[] = {
        "M,N\n1,2",
        "M;N\n1;2\n\n;\n",
        "M\tN\n1\t2\n",
        "M|N\n1|2",
        "\"M\", \"N\" \n\"1\",\" 2\"\n",
        "M,\tN\t\n1,\t2\t\n",
        "\tM,N\n\t1,2\n",
        " M ,N,,\n1\u00a0,2,,\n",
    };
    for (size_t i = 0; i < KF_COUNT(forms); i++)
        assert_string_equal(rows_of(forms[i]), "1:M|N 2:1|2 ");
    assert_string_equal(rows_of("M,\"a;b\"\n1,\"c\nd;e\"\n"), "1:M|a;b 2:1|c\nd;e ");
    assert_string_equal(rows_of("sep=;\na,b;c\n"), "2:a,b|c ");
    assert_string_equal(rows_of("Times, March\nM;us\n1;0,5\n"), "1:Times, March 2:M|us 3:1|0,5 ");
}

TEST(quoted_cells_keep_lines_in_step)
{
    assert_string_equal(rows_of("a,\"b,\n\"\"c\"\"\"\n\n,5\" x\n"), "1:a|b,\n\"c\" 4:|5\" x ");
    assert_contains(rows_of("a,b\n1,\"2\n3,4\n"), "f.csv:2: a quote in this row is never closed");
    assert_contains(rows_of("a,b\n1,\"2\"3\n"), "f.csv:2: text follows a closing quote");
    char *wide = kf_arena_alloc(&arena, KF_MAX_CSV_COLUMNS + 1);
    assert_contains(rows_of(memset(wide, ',', KF_MAX_CSV_COLUMNS)), "more columns than the limit");
}

TEST(any_quoted_cell_reads_back)
{
    uint64_t seed = 4;
    for (int round = 0; round < 500; round++) {
        struct kf_buf text = {0}, expected = {0};
        kf_buf_puts(&text, "sep=,\n\"<");
        kf_buf_puts(&expected, "2:<");
        for (int i = 0; i < 12; i++) {
            char c = "a,;\t\n\" "[unit_random(&seed) % 7];
            kf_buf_printf(&text, "%c%s", c, c == '"' ? "\"" : "");
            kf_buf_putc(&expected, c);
        }
        kf_buf_puts(&text, ">\",z");
        kf_buf_puts(&expected, ">|z ");
        assert_string_equal(rows_of(kf_buf_finish(&text, &arena).data),
                            kf_buf_finish(&expected, &arena).data);
    }
}

TEST(a_number_has_one_reading_or_is_refused)
{
    static const struct {
        char separator;
        bool whole;
        const char *cell, *plain; /* NULL: refused */
    } cases[] = {
        {',', true, "4,096", "4096"},
        {',', true, "16,000", "16000"},
        {';', true, "4.096", "4096"},
        {';', true, "16.000", NULL},
        {';', true, "16,000", NULL},
        {',', true, "16.000", NULL},
        {',', false, "1.125", "1.125"},
        {',', false, "1,125", NULL},
        {';', false, "1.125", NULL},
        {';', false, "0,125", "0.125"},
        {';', false, "1.234,5", "1234.5"},
        {',', false, "1,234.5", "1234.5"},
        {';', false, "1.048.576", "1048576"},
        {',', false, "1,28,256", "128256"},
        {';', false, "14\u202f336", "14336"},
        {';', false, "14'336", "14336"},
        {';', false, "\u22121,5E-05", "-1.5E-05"},
        {';', false, "1,125e3", "1.125e3"},
        {';', false, "1234,567", "1234.567"},
        {',', false, "1,2,3", "1,2,3"},
        {',', false, "1,234,5", "1,234,5"},
        {',', false, "1 2", "1 2"},
        {',', false, "bf16", "bf16"},
        {',', false, "-", "-"},
    };
    for (size_t i = 0; i < KF_COUNT(cases); i++) {
        struct kf_csv csv = {.name = "f.csv", .separator = cases[i].separator, .line = 3};
        const char *cell = cases[i].cell;
        int rc = kf_csv_plain_number(&arena, &csv, cases[i].whole, &cell, &err);
        if (cases[i].plain) {
            assert_ok(rc);
            assert_string_equal(cell, cases[i].plain);
        } else {
            assert_fails(rc, kf_arena_printf(&arena, "f.csv:3: '%s' could have", cell));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT(separators_and_padding_change_nothing),
        UNIT(quoted_cells_keep_lines_in_step),
        UNIT(any_quoted_cell_reads_back),
        UNIT(a_number_has_one_reading_or_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
