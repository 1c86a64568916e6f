/* The start and the end of what a job prints, in bounded memory. */
#pragma once

#include "agent/base/host.h"

/* Starts as {0}. */
struct kf_transcript {
    struct kf_buf head, tail;
    size_t total;
    size_t head_limit;          /* 0: half of KF_MAX_OUTPUT. It may only be set higher. */
    struct kf_transcript *copy; /* gets all that is added, even after kf_transcript_done; or NULL */
};

void kf_transcript_add(struct kf_transcript *output, const void *data, size_t size);
/* At most `limit` (from 1 KiB to KF_MAX_OUTPUT) bytes, followed by a NUL. If that is not all, a
 * line in the middle says how much is missing, which is also added to *dropped (may be NULL). */
struct kf_bytes kf_transcript_text(const struct kf_transcript *output, struct kf_arena *arena,
                                   size_t limit, int64_t *dropped);
/* What is kept from *offset on, as far as it lies in one piece. *offset moves past any gap. */
struct kf_bytes kf_transcript_from(const struct kf_transcript *output, size_t *offset);
/* The limit for `output` when it and `other` have KF_MAX_OUTPUT between them. */
size_t kf_transcript_share(const struct kf_transcript *output, const struct kf_transcript *other);
/* ": " and the last line that is not blank, shortened; or "". */
const char *kf_transcript_last_line(const struct kf_transcript *output, struct kf_arena *arena);
void kf_transcript_done(struct kf_transcript *output);

/* A pipe that empties into a transcript. All zero is closed. */
struct kf_capture {
    struct kf_fd_watch fd_watch;
    struct kf_transcript *sink; /* NULL discards */
};
/* Gives the end to write to, or a negative errno. */
int kf_capture_open(struct kf_capture *capture, struct kf_agent_host *host, struct kf_error *err);
/* Reads what the pipe holds now, but no more than a flood may cost one turn of the loop. */
void kf_capture_drain(struct kf_capture *capture);
