/* Small things done to strings: comparing, reading numbers, suggesting, making safe to show. */
#pragma once

#include "common/buf.h"

/* NULL equals only NULL. */
bool kf_text_equal(const char *a, const char *b);
bool kf_text_starts(const char *text, const char *prefix);
bool kf_text_ends(const char *text, const char *suffix);

/* Each takes the whole text or nothing: no spaces, no hex, no inf or nan, no overflow. */
bool kf_parse_int(const char *text, int64_t *ret);
bool kf_parse_float(const char *text, double *ret);
/* on/off, true/false, yes/no, 1/0, in any case. */
bool kf_parse_bool(const char *text, bool *ret);

/* Finds the nearest match to a mistyped word: set .word, offer each name, then ask. */
struct kf_nearest {
    const char *word;
    const char *best;
    size_t distance;
    char hint[160];
};
void kf_nearest_offer(struct kf_nearest *nearest, const char *candidate);
/* "; did you mean 'X'?", or "" if nothing offered was near. */
const char *kf_nearest_hint(struct kf_nearest *nearest);

/* The length of the UTF-8 character at text, or 0 if it is malformed. size is at least 1. */
size_t kf_utf8_char(const char *text, size_t size);
bool kf_utf8_valid(const char *text, size_t size);

/* Appends text with control characters and bad UTF-8 as \xNN, so it cannot steer a terminal.
 * Those listed in `keep` (such as "\n\t") pass. */
void kf_buf_put_printable(struct kf_buf *buf, const char *text, size_t size, const char *keep);

static inline const char *kf_text_or(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static inline const char *kf_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
