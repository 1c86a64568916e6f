#include "common/json.h"

#include "common/text.h"

#include <float.h>
#include <math.h>
#include <string.h>

static void put_escape(struct kf_buf *buf, unsigned char c)
{
    if (c == '"' || c == '\\')
        kf_buf_printf(buf, "\\%c", c);
    else if (c == '\n')
        kf_buf_puts(buf, "\\n");
    else
        kf_buf_printf(buf, "\\u%04x", c < 0x80 ? c : 0xfffdU);
}

void kf_json_put_bytes(struct kf_buf *buf, const char *text, size_t size)
{
    kf_buf_putc(buf, '"');
    size_t plain_from = 0;
    for (size_t at = 0, length; at < size; at += length) {
        unsigned char c = (unsigned char)text[at];
        length = 1;
        if (c >= 0x20 && c < 0x7f && c != '"' && c != '\\')
            continue;
        length = kf_utf8_char(text + at, size - at);
        if (length > 1)
            continue;
        kf_buf_add(buf, text + plain_from, at - plain_from);
        put_escape(buf, c);
        length = 1;
        plain_from = at + 1;
    }
    if (size)
        kf_buf_add(buf, text + plain_from, size - plain_from);
    kf_buf_putc(buf, '"');
}

void kf_json_put_text(struct kf_buf *buf, const char *text)
{
    if (text)
        kf_json_put_bytes(buf, text, strlen(text));
    else
        kf_buf_puts(buf, "null");
}

/* What %.15g gives for usual sizes, several times faster. Leaves the close calls to printf. */
static bool put_decimal(struct kf_buf *buf, double value)
{
    if (LDBL_MANT_DIG < 64 || fabs(value) < 1e-4 || fabs(value) >= 1e13)
        return false;
    long double scale = 100;
    int decimals = 2;
    for (; fabs(value) * scale < 1e14L; decimals++)
        scale *= 10;
    long double scaled = fabs(value) * scale;
    int64_t digits = (int64_t)(scaled + 0.5L);
    if (fabsl(scaled - (long double)digits) > 0.499L)
        return false;
    for (; decimals && digits % 10 == 0; decimals--)
        digits /= 10;
    char text[32];
    char *start = text + sizeof text;
    for (; digits || decimals >= 0; digits /= 10) {
        *--start = (char)('0' + digits % 10);
        if (--decimals == 0)
            *--start = '.';
    }
    if (value < 0)
        *--start = '-';
    kf_buf_add(buf, start, (size_t)(text + sizeof text - start));
    return true;
}

void kf_json_put_float(struct kf_buf *buf, double value)
{
    if (!isfinite(value))
        kf_buf_puts(buf, "null");
    else if (fabs(value) < 0x1p63 && value == trunc(value))
        kf_buf_put_int(buf, (int64_t)value);
    else if (!put_decimal(buf, value))
        kf_buf_printf(buf, "%.15g", value);
}

/* JSON can have a < only inside a string, and nothing else ends a script or opens a comment. */
void kf_json_put_in_html(struct kf_buf *buf, struct kf_bytes json)
{
    const char *text = json.data;
    for (size_t at = 0; at < json.size; at++) {
        const char *next = memchr(text + at, '<', json.size - at);
        size_t plain = next ? (size_t)(next - text) - at : json.size - at;
        kf_buf_add(buf, text + at, plain);
        kf_buf_puts(buf, next ? "\\u003c" : "");
        at += plain;
    }
}

void kf_json_put_key(struct kf_buf *buf, const char *key)
{
    if (buf->size && buf->data[buf->size - 1] != '{')
        kf_buf_putc(buf, ',');
    kf_json_put_text(buf, key);
    kf_buf_putc(buf, ':');
}
