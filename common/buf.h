/* A growable run of bytes, always followed by a NUL once it has been added to. */
#pragma once

#include "common/arena.h"

#include <string.h>

/* Starts as {0}. */
struct kf_buf {
    char *data;
    size_t size, capacity;
};

/* For kf_buf_reserve. Adding is inline, since the codecs add a few bytes at a time. */
void kf_buf_grow(struct kf_buf *buf, size_t extra);

/* Makes room for `extra` more bytes and gives where they go; kf_buf_advance keeps them. */
static inline char *kf_buf_reserve(struct kf_buf *buf, size_t extra)
{
    if (buf->size + extra >= buf->capacity || !buf->data)
        kf_buf_grow(buf, extra);
    return buf->data + buf->size;
}

static inline void kf_buf_advance(struct kf_buf *buf, size_t size)
{
    buf->size += size;
    buf->data[buf->size] = '\0';
}

static inline void kf_buf_add(struct kf_buf *buf, const void *data, size_t size)
{
    char *end = kf_buf_reserve(buf, size); /* even for nothing, so that data is then a string */
    buf->size += size;
    end[size] = '\0';
    if (size)
        memcpy(end, data, size);
}

static inline void kf_buf_puts(struct kf_buf *buf, const char *text)
{
    kf_buf_add(buf, text, strlen(text));
}

static inline void kf_buf_putc(struct kf_buf *buf, char c)
{
    kf_buf_add(buf, &c, 1);
}

void kf_buf_printf(struct kf_buf *buf, const char *format, ...) KF_PRINTF(2, 3);
void kf_buf_put_int(struct kf_buf *buf, int64_t value);
/* Removes the first `size` bytes. */
void kf_buf_consume(struct kf_buf *buf, size_t size);
void kf_buf_clear(struct kf_buf *buf);
void kf_buf_done(struct kf_buf *buf);
const char *kf_buf_text(const struct kf_buf *buf) __attribute__((returns_nonnull));
/* Moves the contents into the arena and frees the buffer. The data is followed by a NUL. */
struct kf_bytes kf_buf_finish(struct kf_buf *buf, struct kf_arena *arena);

static inline struct kf_bytes kf_buf_bytes(const struct kf_buf *buf)
{
    return (struct kf_bytes){buf->data, buf->size};
}
