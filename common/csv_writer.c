#include "common/csv_writer.h"

#include "common/text.h"

#include <string.h>

/* Spreadsheets skip leading white space before they look for a formula. */
static bool is_formula(const char *text)
{
    double number;
    char first = text[strspn(text, " \t\n")];
    return first && strchr("=+-@", first) && !kf_parse_float(text, &number);
}

static void put_cell(struct kf_buf *buf, const char *text, bool quoted)
{
    if (quoted)
        kf_buf_putc(buf, '"');
    if (is_formula(text))
        kf_buf_putc(buf, '\'');
    while (*text) {
        size_t length = strcspn(text, "\"");
        kf_buf_put_printable(buf, text, length, "\t\n");
        text += length;
        if (*text) {
            kf_buf_puts(buf, "\"\"");
            text++;
        }
    }
    if (quoted)
        kf_buf_putc(buf, '"');
}

void kf_csv_put_cell(struct kf_buf *buf, const char *text)
{
    /* Some locales split on semicolons, which would start a new cell in the middle of this one. */
    if (text)
        put_cell(buf, text, strpbrk(text, ",;\"\t\n"));
}

void kf_csv_put_quoted(struct kf_buf *buf, const char *text)
{
    put_cell(buf, kf_text_or(text, ""), true);
}
