/* A growable run of bytes, always followed by a NUL once it has been added to. */
#pragma once

#include "common/arena.h"

/* Starts as {0}. */
struct kf_buf {
    char *data;
    size_t size, capacity;
};

/* Makes room for `extra` more bytes and gives where they go; kf_buf_advance keeps them. */
char *kf_buf_reserve(struct kf_buf *buf, size_t extra) __attribute__((returns_nonnull));
void kf_buf_advance(struct kf_buf *buf, size_t size);
void kf_buf_add(struct kf_buf *buf, const void *data, size_t size);
void kf_buf_puts(struct kf_buf *buf, const char *text);
void kf_buf_putc(struct kf_buf *buf, char c);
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
