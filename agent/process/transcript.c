#include "agent/process/transcript.h"

#include "common/text.h"
#include "proto/messages/session.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#define HALF (KF_MAX_OUTPUT / 2)
enum { NOTE_ROOM = 64, LAST_LINE = 300 };

void kf_transcript_add(struct kf_transcript *output, const void *data, size_t size)
{
    if (output->copy)
        kf_transcript_add(output->copy, data, size);
    output->total += size;
    size_t first = KF_MIN(size, KF_MAX(output->head_limit, HALF) - output->head.size);
    kf_buf_add(&output->head, data, first);
    if (size == first)
        return;
    size_t rest = KF_MIN(size - first, HALF);
    if (rest < size - first)
        kf_buf_clear(&output->tail);
    else if (output->tail.size + rest > 2 * HALF)
        kf_buf_consume(&output->tail, output->tail.size + rest - HALF);
    kf_buf_add(&output->tail, (const char *)data + size - rest, rest);
}

static void put_last(struct kf_buf *text, const struct kf_transcript *output, size_t size)
{
    size_t from_tail = KF_MIN(size, output->tail.size), from_head = size - from_tail;
    kf_buf_add(text, kf_buf_text(&output->head) + output->head.size - from_head, from_head);
    kf_buf_add(text, kf_buf_text(&output->tail) + output->tail.size - from_tail, from_tail);
}

struct kf_bytes kf_transcript_text(const struct kf_transcript *output, struct kf_arena *arena,
                                   size_t limit, int64_t *dropped)
{
    struct kf_buf text = {0};
    size_t last = output->total;
    if (output->total > limit) {
        last = (limit - NOTE_ROOM) / 2;
        size_t missing = output->total - 2 * last;
        kf_buf_add(&text, output->head.data, last);
        kf_buf_printf(&text, "\n[kfleet: %zu bytes left out]\n", missing);
        if (dropped)
            *dropped += (int64_t)missing;
    }
    put_last(&text, output, last);
    return kf_buf_finish(&text, arena);
}

struct kf_bytes kf_transcript_from(const struct kf_transcript *output, size_t *offset)
{
    if (*offset < output->head.size)
        return (struct kf_bytes){output->head.data + *offset, output->head.size - *offset};
    size_t start = output->total - output->tail.size;
    *offset = KF_MIN(KF_MAX(*offset, start), output->total);
    return (struct kf_bytes){kf_buf_text(&output->tail) + (*offset - start),
                             output->total - *offset};
}

size_t kf_transcript_share(const struct kf_transcript *output, const struct kf_transcript *other)
{
    return output->total <= HALF ? HALF : KF_MAX_OUTPUT - KF_MIN(other->total, HALF);
}

const char *kf_transcript_last_line(const struct kf_transcript *output, struct kf_arena *arena)
{
    struct kf_buf end = {0}, words = {0};
    put_last(&end, output, KF_MIN(output->total, (size_t)LAST_LINE));
    const char *text = kf_buf_text(&end);
    size_t stop = end.size;
    while (stop && isspace((unsigned char)text[stop - 1]))
        stop--;
    size_t start = stop;
    while (start && text[start - 1] != '\n')
        start--;
    kf_buf_puts(&words, stop ? ": " : "");
    kf_buf_put_printable(&words, text + start, stop - start, "");
    kf_buf_done(&end);
    return kf_buf_finish(&words, arena).data;
}

void kf_transcript_done(struct kf_transcript *output)
{
    kf_buf_done(&output->head);
    kf_buf_done(&output->tail);
    output->total = 0;
}

static void on_readable(evutil_socket_t fd, short what, void *capture)
{
    (void)fd, (void)what;
    kf_capture_drain(capture);
}

int kf_capture_open(struct kf_capture *capture, struct kf_agent_host *host, struct kf_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return kf_fail_errno(err, "cannot make a pipe");
    kf_fd_watch_open(&capture->fd_watch, host, ends[0], on_readable, capture);
    return ends[1];
}

void kf_capture_drain(struct kf_capture *capture)
{
    static char chunk[64 * KF_KIB];
    /* A job may enlarge its pipe, to 1 MiB unless it is root. */
    for (size_t taken = 0; capture->fd_watch.event && taken < KF_MIB;) {
        ssize_t got = read(capture->fd_watch.fd, chunk, sizeof chunk);
        if (got == 0)
            kf_fd_watch_close(&capture->fd_watch);
        if (got <= 0)
            return;
        if (capture->sink)
            kf_transcript_add(capture->sink, chunk, (size_t)got);
        taken += (size_t)got;
    }
}
