#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void format_then_append(struct kf_error *err, const char *tail, const char *format,
                               va_list args) KF_PRINTF(3, 0);

/* Formats into a copy, so that arguments may point into err itself. */
static void format_then_append(struct kf_error *err, const char *tail, const char *format,
                               va_list args)
{
    struct kf_error made;
    vsnprintf(made.text, sizeof made.text, format, args);
    size_t used = strlen(made.text);
    if (tail && used + 3 < sizeof made.text)
        snprintf(made.text + used, sizeof made.text - used, ": %.*s",
                 (int)(sizeof made.text - used - 3), tail);
    *err = made;
}

void kf_error_set(struct kf_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    format_then_append(err, NULL, format, args);
    va_end(args);
}

void kf_error_prefix(struct kf_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    format_then_append(err, err->text, format, args);
    va_end(args);
}

int kf_error_set_errno(struct kf_error *err, const char *format, ...)
{
    int cause = errno;
    if (err) {
        va_list args;
        va_start(args, format);
        format_then_append(err, strerror(cause), format, args);
        va_end(args);
    }
    return -cause;
}
