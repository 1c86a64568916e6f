/* cache stats, prune and retract. */
#include "cli/client/fleet_status.h"
#include "cli/commands/commands.h"
#include "cli/render/listing.h"
#include "common/clock.h"
#include "common/text.h"

static void add_line(struct kf_arena *arena, struct kf_cache_stats *total,
                     const struct kf_cache_line *line)
{
    KF_EACH (known, total->lines) {
        if (!strcmp(known->kind, line->kind) && !strcmp(known->environment, line->environment)) {
            known->results += line->results;
            known->servable += line->servable;
            known->failures += line->failures;
            return;
        }
    }
    *KF_PUSH(arena, &total->lines) = *line;
}

static int run_stats(struct kf_context *context, struct kf_error *err)
{
    struct kf_cache_stats total = {0}, page = {.more = true};
    while (page.more) {
        int rc = KF_CALL(&context->client, context->arena, KF_MSG_CACHE_STATS, kf_purge,
                         &(struct kf_purge){.cursor = page.cursor}, kf_cache_stats, &page, err);
        if (rc < 0)
            return rc;
        total.bytes += page.bytes;
        total.batches += page.batches;
        KF_EACH (line, page.lines)
            add_line(context->arena, &total, line);
    }
    int64_t results = 0;
    KF_EACH (line, total.lines)
        results += line->results;
    if (results || context->out.format != KF_FORMAT_TEXT)
        kf_render_listing(&context->out, &kf_cache_line_table, total.lines.items,
                          total.lines.count);
    if (context->out.format == KF_FORMAT_TEXT)
        kf_buf_printf(&context->out.pending, "%s%lld result%s and %lld batch%s in %.1f MB\n",
                      results ? "\n" : "", (long long)results, kf_plural(results),
                      (long long)total.batches, total.batches == 1 ? "" : "es",
                      (double)total.bytes / 1e6);
    return 0;
}

const struct kf_command kf_command_cache_stats = {
    .name = "cache stats",
    .usage = "[FLAGS]",
    .summary = "Count the results of each kind and environment",
    .example = "kfleet cache stats",
    .options = {kf_output_options, kf_client_options},
    .run = run_stats,
};

static int purge(struct kf_context *context, enum kf_message_type type, struct kf_purge request,
                 const char *done, struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_tally tally = {.more = true};
    int64_t count = 0;
    int rc = 0;
    for (; rc == 0 && tally.more; request.cursor = tally.cursor, count += tally.count) {
        kf_arena_reset(&arena);
        rc = KF_CALL(&context->client, &arena, type, kf_purge, &request, kf_tally, &tally, err);
    }
    kf_arena_done(&arena);
    if (rc == 0)
        kf_say("%s %lld result%s", done, (long long)count, kf_plural(count));
    return rc;
}

static int run_prune(struct kf_context *context, struct kf_error *err)
{
    static const char units[] = "smhdw";
    static const double seconds[] = {1, 60, 3600, 86400, 604800};
    const char *age = kf_text_or(kf_args_text(&context->args, "older-than"), "");
    size_t length = strlen(age);
    const char *unit = length ? strchr(units, age[length - 1]) : NULL;
    double amount;
    if (!unit || !kf_parse_float(kf_arena_copy(context->arena, age, length - 1), &amount) ||
        amount < 0)
        return kf_fail(err, -EINVAL,
                       "give --older-than with a unit (s, m, h, d or w), such as 90d");
    double age_ms = KF_MIN(amount * seconds[unit - units] * KF_SECOND, 1e15);
    return purge(context, KF_MSG_CACHE_PRUNE, (struct kf_purge){.older_than_ms = (int64_t)age_ms},
                 "pruned", err);
}

static const struct kf_option prune_options[] = {
    {"older-than", "AGE", .help = "such as 90d; also s, m, h and w"},
    {0},
};

const struct kf_command kf_command_cache_prune = {
    .name = "cache prune",
    .usage = "--older-than AGE",
    .summary = "Remove old results and finished batches",
    .example = "kfleet cache prune --older-than 90d",
    .options = {prune_options, kf_client_options},
    .run = run_prune,
};

static int find_gpu_id(struct kf_context *context, const char *place, const char **ret,
                       struct kf_error *err)
{
    const char *colon = strchr(place, ':');
    const char *host = kf_arena_printf(context->arena, "host=%.*s", (int)(colon - place), place);
    struct kf_fleet_status status;
    int rc = kf_fetch_status(&context->client, context->arena,
                             (struct kf_status_request){.on = host}, &status, err);
    if (rc < 0)
        return rc;
    KF_EACH (each, status.hosts)
        KF_EACH (slot, each->slots)
            if (slot->gpu_id && strcmp(slot->slot, colon + 1) == 0)
                return *ret = slot->gpu_id, 0;
    return kf_fail(err, -ENOENT, "there is no GPU %.200s; `kfleet status` lists them", place);
}

static int run_retract(struct kf_context *context, struct kf_error *err)
{
    const char *gpu = kf_args_text(&context->args, "gpu");
    if (!gpu)
        return kf_fail(err, -EINVAL, "give --gpu with a record's gpu_id, or with HOST:GPU");
    int rc = strchr(gpu, ':') ? find_gpu_id(context, gpu, &gpu, err) : 0;
    return rc < 0 ? rc
                  : purge(context, KF_MSG_CACHE_RETRACT, (struct kf_purge){.gpu_id = gpu},
                          "retracted", err);
}

static const struct kf_option retract_options[] = {
    {"gpu", "ID", .help = "a record's gpu_id, or HOST:GPU"},
    {0},
};

const struct kf_command kf_command_cache_retract = {
    .name = "cache retract",
    .usage = "--gpu ID",
    .summary = "Stop serving what a faulty GPU measured",
    .example = "kfleet cache retract --gpu h100-03:5",
    .options = {retract_options, kf_client_options},
    .run = run_retract,
};
