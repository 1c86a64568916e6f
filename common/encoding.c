#include "common/encoding.h"

#include "common/file.h"
#include "common/text.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"

static void put_code_point(struct kf_buf *out, uint32_t code)
{
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    kf_buf_putc(out, (char)(lead[following] | code >> (6 * following)));
    while (following--)
        kf_buf_putc(out, (char)(0x80 | (code >> (6 * following) & 0x3f)));
}

/* By hand, since iconv needs modules that minimal hosts lack. */
static bool from_utf16(const unsigned char *data, size_t size, bool big, struct kf_buf *out)
{
    uint32_t high = 0;
    for (size_t at = 0; at + 1 < size; at += 2) {
        uint32_t unit = (uint32_t)data[at + !big] << 8 | data[at + big];
        bool is_low = (unit & 0xfc00) == 0xdc00;
        if (is_low != (high != 0))
            return false;
        if ((unit & 0xfc00) == 0xd800) {
            high = unit;
            continue;
        }
        put_code_point(out, is_low ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : unit);
        high = 0;
    }
    return size % 2 == 0 && !high;
}

static void from_windows_1252(const unsigned char *data, size_t size, struct kf_buf *out)
{
    static const uint16_t from_0x80[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
    for (size_t at = 0; at < size; at++)
        put_code_point(out, (data[at] & 0xe0) == 0x80 ? from_0x80[data[at] & 0x1f] : data[at]);
}

static bool begins(struct kf_bytes raw, const char *magic)
{
    return raw.size >= strlen(magic) && memcmp(raw.data, magic, strlen(magic)) == 0;
}

/* Replaces *text with UTF-8, which is in `converted` unless it was that already. */
static int to_utf8(const char *name, struct kf_bytes *text, struct kf_buf *converted,
                   struct kf_error *err)
{
    struct kf_bytes raw = *text;
    const unsigned char *data = raw.data;
    if (begins(raw, "PK\3\4") || begins(raw, "\xd0\xcf\x11\xe0"))
        return kf_fail(err, -EINVAL, "%s is a workbook or an archive; save it as CSV text", name);
    if (begins(raw, "\x1f\x8b"))
        return kf_fail(err, -EINVAL, "%s is compressed; gunzip it first", name);
    if (begins(raw, "{\\rtf"))
        return kf_fail(err, -EINVAL, "%s is rich text; save it as plain text", name);
    bool big = begins(raw, "\xfe\xff") || (raw.size > 1 && !data[0] && data[1]);
    bool little = begins(raw, "\xff\xfe") || (raw.size > 1 && data[0] && !data[1]);
    if (big || little) {
        if (!from_utf16(data, raw.size, big, converted))
            return kf_fail(err, -EINVAL, "%s is damaged UTF-16; save it as UTF-8", name);
    } else if (!kf_utf8_valid(raw.data, raw.size)) {
        size_t bom = begins(raw, BOM) ? strlen(BOM) : 0;
        from_windows_1252(data + bom, raw.size - bom, converted);
    }
    if (converted->size)
        *text = kf_buf_bytes(converted);
    if (text->size && memchr(text->data, 0, text->size))
        return kf_fail(err, -EINVAL, "%s holds NUL bytes, so it is not text; save it as UTF-8",
                       name);
    return 0;
}

static void end_lines_with_lf(char *text)
{
    char *to = strchrnul(text, '\r');
    for (const char *from = to; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
}

int kf_text_decode(struct kf_arena *arena, const char *name, struct kf_bytes raw, const char **ret,
                   struct kf_error *err)
{
    struct kf_buf converted = {0};
    int rc = to_utf8(name, &raw, &converted, err);
    if (rc == 0) {
        char *text = kf_arena_copy(arena, raw.data, raw.size);
        /* The end-of-file mark that DOS tools still append. */
        if (raw.size && text[raw.size - 1] == 0x1a)
            text[raw.size - 1] = '\0';
        while (kf_text_starts(text, BOM))
            text += strlen(BOM);
        end_lines_with_lf(text);
        *ret = text;
    }
    kf_buf_done(&converted);
    return rc;
}

int kf_text_load(struct kf_arena *arena, const char *path, const char **ret, struct kf_error *err)
{
    struct kf_arena scratch = {0};
    struct kf_bytes raw;
    int rc = kf_file_read(&scratch, path, KF_MAX_TEXT_FILE, &raw, err);
    if (rc == 0)
        rc = kf_text_decode(arena, path, raw, ret, err);
    kf_arena_done(&scratch);
    return rc;
}
