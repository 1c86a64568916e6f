#include "common/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void kf_buf_grow(struct kf_buf *buf, size_t extra)
{
    buf->capacity = KF_MAX(buf->size + extra + 1, buf->capacity * 2 + 128);
    buf->data = kf_realloc(buf->data, buf->capacity);
    buf->data[buf->size] = '\0';
}

void kf_buf_printf(struct kf_buf *buf, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, format);
        int length = vsnprintf(kf_buf_reserve(buf, room), room + 1, format, args);
        va_end(args);
        if (length < 0 || (size_t)length <= room) {
            kf_buf_advance(buf, length < 0 ? 0 : (size_t)length);
            return;
        }
        room = (size_t)length;
    }
}

void kf_buf_put_int(struct kf_buf *buf, int64_t value)
{
    char digits[24];
    char *start = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--start = '-';
    kf_buf_add(buf, start, (size_t)(digits + sizeof digits - start));
}

void kf_buf_consume(struct kf_buf *buf, size_t size)
{
    if (!size)
        return;
    buf->size -= size;
    memmove(buf->data, buf->data + size, buf->size + 1);
}

void kf_buf_clear(struct kf_buf *buf)
{
    buf->size = 0;
    if (buf->data)
        buf->data[0] = '\0';
}

void kf_buf_done(struct kf_buf *buf)
{
    free(buf->data);
    *buf = (struct kf_buf){0};
}

const char *kf_buf_text(const struct kf_buf *buf)
{
    return buf->data ? buf->data : "";
}

struct kf_bytes kf_buf_finish(struct kf_buf *buf, struct kf_arena *arena)
{
    struct kf_bytes bytes = {kf_arena_copy(arena, buf->data, buf->size), buf->size};
    kf_buf_done(buf);
    return bytes;
}
