/* The messages that read and tend the cache. */
#include "common/clock.h"
#include "coordinator/server.h"
#include "coordinator/store/upkeep.h"

int kf_on_lookup(const struct kf_call *call, struct kf_error *err)
{
    struct kf_lookup_reply reply;
    int rc = kf_store_lookup(call->server->store, call->arena, kf_sched_fleet(call->server->sched),
                             call->body, &reply, err);
    return rc < 0 ? rc : kf_reply(call, &kf_lookup_reply_table, &reply, err);
}

int kf_on_results(const struct kf_call *call, struct kf_error *err)
{
    struct kf_page page;
    kf_save_batches(call->server);
    int rc = kf_store_query(call->server->store, call->arena, call->body, &page, err);
    return rc < 0 ? rc : kf_reply(call, &kf_page_table, &page, err);
}

int kf_on_logs(const struct kf_call *call, struct kf_error *err)
{
    struct kf_job_log *log = call->body;
    int rc = kf_store_output(call->server->store, call->arena, log->job, &log->output, err);
    return rc < 0 ? rc : kf_reply(call, &kf_job_log_table, log, err);
}

int kf_on_cache_stats(const struct kf_call *call, struct kf_error *err)
{
    const struct kf_purge *request = call->body;
    struct kf_cache_stats stats = kf_store_stats(call->server->store, call->arena, request->cursor);
    return kf_reply(call, &kf_cache_stats_table, &stats, err);
}

int kf_on_cache_import(const struct kf_call *call, struct kf_error *err)
{
    const struct kf_page *page = call->body;
    struct kf_tally tally;
    if (page->records.count > KF_PAGE_ROWS)
        return kf_fail(err, -E2BIG, "more records than the limit of %d in a message", KF_PAGE_ROWS);
    int rc = kf_store_import(call->server->store, call->arena, &page->records, &tally, err);
    return rc < 0 ? rc : kf_reply(call, &kf_tally_table, &tally, err);
}

int kf_on_cache_prune(const struct kf_call *call, struct kf_error *err)
{
    const struct kf_purge *request = call->body;
    if (request->older_than_ms < 0)
        return kf_fail(err, -EINVAL, "an age cannot be negative");
    kf_save_batches(call->server);
    struct kf_tally tally =
        kf_store_prune(call->server->store, kf_wall_ms() - request->older_than_ms, request->cursor);
    return kf_reply(call, &kf_tally_table, &tally, err);
}

int kf_on_cache_retract(const struct kf_call *call, struct kf_error *err)
{
    const struct kf_purge *request = call->body;
    if (!request->gpu_id)
        return kf_fail(err, -EINVAL, "say which GPU's results to retract");
    struct kf_tally tally = kf_store_retract(call->server->store, request->gpu_id, request->cursor);
    return kf_reply(call, &kf_tally_table, &tally, err);
}
