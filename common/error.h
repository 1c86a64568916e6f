/* Functions return 0 or a negative errno, and leave a sentence for people in a kf_error. */
#pragma once

#include <errno.h>

#define KF_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

struct kf_error {
    char text[2048];
};

void kf_error_set(struct kf_error *err, const char *format, ...) KF_PRINTF(2, 3);
void kf_error_prefix(struct kf_error *err, const char *format, ...) KF_PRINTF(2, 3);
int kf_error_set_errno(struct kf_error *err, const char *format, ...) KF_PRINTF(2, 3);

/* Macros, so that compilers and analysers see which code is returned. err may be NULL. */
#define kf_fail(err, code, ...) (kf_error_set(err, __VA_ARGS__), (code))
/* Puts "CONTEXT: " before the text that err holds. */
#define kf_wrap(err, code, ...) (kf_error_prefix(err, __VA_ARGS__), (code))
/* Adds ": strerror(errno)" and gives -errno. */
#define kf_fail_errno(err, ...) kf_negative(kf_error_set_errno(err, __VA_ARGS__))

static inline int kf_negative(int code)
{
    return code < 0 ? code : -EIO;
}
