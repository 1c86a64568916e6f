#include "cli/follow.h"

#include "common/clock.h"
#include "common/text.h"
#include "lib/client/cache.h"
#include "lib/render/listing.h"
#include "proto/messages/live.h"

enum { SHORTEST_PAUSE_MS = 4, LONGEST_PAUSE_MS = 200, TELL_AFTER_MS = 2000 };

struct line {
    int64_t job;
    struct kf_bytes output;
    struct kf_opt_int skipped;
};
static const struct kf_field line_fields[] = {
    {KF_FIELD(line, job)}, {KF_FIELD(line, output)}, {KF_FIELD(line, skipped)}};
static KF_TABLE(line);

struct reader {
    struct kf_context *context;
    struct kf_follow request; /* it has a host while an attempt is being read */
    int64_t attempts;         /* the job's count when that one was found */
    bool shown, whole;        /* some output has been shown; that attempt's was shown to its end */
    struct kf_buf unshown;    /* the start of a character whose rest has yet to come */
    struct kf_error told;
};

static void tell_once(void *context, const char *why)
{
    struct reader *reader = context;
    if (strcmp(why, reader->told.text) != 0)
        kf_tell("waiting: %s", why);
    kf_error_set(&reader->told, "%s", why);
}

static size_t whole_characters(const struct kf_buf *text)
{
    for (size_t back = 1; back <= KF_MIN(text->size, 3); back++) {
        const char *start = text->data + text->size - back;
        if ((unsigned char)*start >= 0xc0)
            return kf_utf8_char(start, back) ? text->size : text->size - back;
    }
    return text->size;
}

static void show(struct reader *reader, struct kf_live_output live)
{
    struct kf_output *out = &reader->context->out;
    struct kf_buf *text = &reader->unshown;
    if (live.skipped) {
        live.skipped += (int64_t)text->size;
        kf_buf_clear(text);
        kf_tell("skipped %lld bytes, which the job printed faster than they were read",
                (long long)live.skipped);
    }
    kf_buf_add(text, live.data.data, live.data.size);
    struct line line = {reader->request.job,
                        {text->data, live.over ? text->size : whole_characters(text)},
                        KF_SOME_INT(live.skipped)};
    if (out->format == KF_FORMAT_TEXT)
        kf_pass_output(&out->pending, out->file.fd, line.output);
    else if (line.output.size || live.skipped)
        kf_render_listing(out, &line_table, &line, 1);
    kf_output_flush(out);
    reader->shown |= line.output.size > 0;
    kf_buf_consume(text, line.output.size);
}

/* Gives whether the reply held anything new. */
static bool take(struct reader *reader, const struct kf_follow *reply)
{
    struct kf_follow *request = &reader->request;
    const struct kf_live_output *live = &reply->live;
    if (request->host) {
        show(reader, *live);
        request->live.offset += live->skipped + (int64_t)live->data.size;
        request->host = live->over ? NULL : request->host;
        reader->whole = live->reported;
        return live->over || live->data.size || live->skipped;
    }
    if (!reply->host || kf_hash_equal(live->attempt, request->live.attempt))
        return false;
    if (!kf_hash_is_zero(request->live.attempt))
        kf_tell("job %lld has started again, on %s", (long long)request->job, reply->host);
    request->host = kf_arena_strdup(reader->context->arena, reply->host);
    request->live = (struct kf_live_output){.attempt = live->attempt};
    reader->attempts = reply->attempts;
    reader->shown = reader->whole = false;
    return true;
}

/* For a job whose last attempt was not followed to its end. */
static int show_log(struct reader *reader, struct kf_error *err)
{
    struct kf_bytes log = {0};
    int rc = kf_cache_output(&reader->context->client, reader->request.job, &log, err);
    if (rc < 0)
        return rc;
    if (reader->shown && log.size)
        kf_tell("job %lld has ended out of sight; its whole log follows",
                (long long)reader->request.job);
    else if (!reader->shown && !log.size)
        kf_tell("job %lld printed nothing", (long long)reader->request.job);
    show(reader, (struct kf_live_output){.data = log, .over = true});
    return 0;
}

static int read_to_end(struct reader *reader, struct kf_arena *arena, struct kf_error *err)
{
    struct kf_context *context = reader->context;
    int64_t started_ms = kf_now_ms();
    for (int64_t pause_ms = 0; !context->out.failure; kf_arena_reset(arena)) {
        struct kf_follow reply;
        int rc = KF_CALL(&context->client, arena, KF_MSG_FOLLOW, kf_follow, &reader->request,
                         kf_follow, &reply, err);
        if (rc < 0)
            return rc;
        if (reply.ended && !reader->request.host)
            return reader->whole && reply.attempts == reader->attempts ? 0 : show_log(reader, err);
        if (take(reader, &reply)) {
            pause_ms = 0;
            continue;
        }
        if (kf_hash_is_zero(reader->request.live.attempt) &&
            kf_now_ms() - started_ms > TELL_AFTER_MS)
            tell_once(reader, "the job has not started; `kfleet status` says why");
        pause_ms = KF_MIN(KF_MAX(2 * pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
        kf_sleep_ms(pause_ms);
    }
    return 0;
}

int kf_follow_job(struct kf_context *context, int64_t job, struct kf_error *err)
{
    if (context->out.format != KF_FORMAT_TEXT && context->out.format != KF_FORMAT_JSON)
        return kf_fail(err, -EINVAL, "--follow prints text or --json, not a table");
    struct reader reader = {context, .request.job = job};
    struct kf_arena arena = {0};
    context->client.on_delay = tell_once;
    context->client.context = &reader;
    int rc = read_to_end(&reader, &arena, err);
    context->client.on_delay = NULL;
    kf_buf_done(&reader.unshown);
    kf_arena_done(&arena);
    return rc;
}
