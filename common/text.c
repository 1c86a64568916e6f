#include "common/text.h"

#include "common/steering.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool kf_text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool kf_text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool kf_text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

bool kf_parse_int(const char *text, int64_t *ret)
{
    if (!isdigit((unsigned char)text[*text == '-' || *text == '+']))
        return false;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end)
        return false;
    *ret = value;
    return true;
}

bool kf_parse_float(const char *text, double *ret)
{
    if (!*text || text[strspn(text, "0123456789+-.eE")])
        return false;
    char *end;
    double value = strtod(text, &end);
    if (*end || !isfinite(value))
        return false;
    *ret = value;
    return true;
}

bool kf_parse_bool(const char *text, bool *ret)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < KF_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *ret = i % 2;
            return true;
        }
    }
    return false;
}

enum { LONGEST_WORD = 64 };

/* Edit distance, blind to case, where swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = (unsigned char)(i + j);
                continue;
            }
            int differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = KF_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = KF_MIN(best, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = KF_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[a_length][b_length];
}

void kf_nearest_offer(struct kf_nearest *nearest, const char *candidate)
{
    size_t length = strlen(nearest->word), other = strlen(candidate);
    size_t allowed = (length + 1) / 3 + (length > 3);
    bool begins = length >= 3 && strncasecmp(candidate, nearest->word, length) == 0;
    /* Each point of a sweep may ask, so the hopeless are not measured. */
    bool hopeless = KF_MAX(length, other) - KF_MIN(length, other) > allowed && !begins;
    if (hopeless || length > LONGEST_WORD || other > LONGEST_WORD)
        return;
    size_t distance = edit_distance(nearest->word, length, candidate, other);
    if ((begins || distance <= allowed) && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

const char *kf_nearest_hint(struct kf_nearest *nearest)
{
    if (!nearest->best)
        return "";
    snprintf(nearest->hint, sizeof nearest->hint, "; did you mean '%s'?", nearest->best);
    return nearest->hint;
}

size_t kf_utf8_char(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length > size)
        return 0;
    uint32_t code = bytes[0] & (0xffU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool kf_utf8_valid(const char *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = (unsigned char)text[at] < 0x80 ? 1 : kf_utf8_char(text + at, size - at);
        if (!length)
            return false;
    }
    return true;
}

void kf_buf_put_printable(struct kf_buf *buf, const char *text, size_t size, const char *keep)
{
    for (size_t at = 0, length; at < size; at += length) {
        unsigned char first = (unsigned char)text[at];
        length = kf_utf8_char(text + at, size - at);
        bool c0 = (first < 0x20 || first == 0x7f) && !(first && strchr(keep, first));
        if (!length || c0 || kf_steering_code(text + at, length)) {
            kf_buf_printf(buf, "\\x%02x", first);
            length = 1;
        } else {
            kf_buf_add(buf, text + at, length);
        }
    }
}
