/* watch: a batch's next records, held back until there are any. Clients pull, so a slow one costs
 * the coordinator nothing. */
#include "common/clock.h"
#include "common/text.h"
#include "coordinator/server.h"

enum { LONGEST_WAIT_MS = 30000, MOST_PARKED = 16384 };

struct watcher {
    struct kf_ring link;
    struct kf_peer peer;
    int64_t id, after, deadline_ms;
    char batch[];
};

static const char *why_waiting(struct kf_server *server, const char *id)
{
    const struct kf_batch *batch = kf_map_get_text(&server->batches, id);
    struct kf_waits waits = {0};
    if (!server->sched)
        return server->trouble.text;
    if (batch)
        kf_sched_explain(server->sched, &server->scratch, &batch->sched, true, &waits);
    return waits.count ? waits.items[0].reason : NULL;
}

static int answer(const struct kf_call *call, const char *batch, int64_t after,
                  struct kf_error *err)
{
    struct kf_store *store = call->server->store;
    struct kf_batch_info info;
    int64_t row;
    int rc = kf_store_find_batch(store, call->arena, batch, &row, &info, err);
    if (rc < 0)
        return rc;
    struct kf_page page = kf_store_records(store, call->arena, row, &info, after);
    page.more |= !kf_batch_is_over(&info);
    if (!page.records.count && page.more)
        page.waiting = why_waiting(call->server, info.batch);
    return kf_reply(call, &kf_page_table, &page, err);
}

int kf_on_watch(const struct kf_call *call, struct kf_error *err)
{
    struct kf_server *server = call->server;
    const struct kf_batch_request *request = call->body;
    struct kf_batch_info info;
    int64_t row;
    kf_save_batches(server);
    int rc = kf_store_find_batch(server->store, call->arena, request->batch, &row, &info, err);
    if (rc < 0)
        return rc;
    if (request->after > info.done)
        return kf_fail(err, -ENOENT, "batch %s has lost records: the store was restored",
                       info.batch);
    if (request->after < info.done || kf_batch_is_over(&info) || request->wait_ms <= 0 ||
        server->parked >= MOST_PARKED)
        return answer(call, info.batch, request->after, err);
    size_t size = strlen(info.batch) + 1;
    struct watcher *watcher = kf_alloc(sizeof *watcher + size);
    watcher->peer = *call->peer;
    watcher->id = call->id;
    watcher->after = request->after;
    watcher->deadline_ms = kf_now_ms() + KF_MIN(request->wait_ms, LONGEST_WAIT_MS);
    memcpy(watcher->batch, info.batch, size);
    kf_ring_push_back(&server->watchers, &watcher->link);
    server->parked++;
    return 0;
}

void kf_answer_watchers(struct kf_server *server, bool all)
{
    int64_t now = kf_now_ms();
    KF_RING_EACH (watcher, &server->watchers, struct watcher, link) {
        const struct kf_batch *batch = kf_map_get_text(&server->batches, watcher->batch);
        bool news = batch ? batch->info.done > watcher->after : server->sched != NULL;
        if (!all && !news && now < watcher->deadline_ms)
            continue;
        struct kf_call call = {server, &server->scratch, &watcher->peer, .id = watcher->id};
        struct kf_error err;
        int rc = all ? 0 : answer(&call, watcher->batch, watcher->after, &err);
        if (rc < 0)
            kf_refuse(server, call.peer, call.id, rc, err.text);
        kf_arena_reset(&server->scratch);
        kf_ring_remove(&watcher->link);
        server->parked--;
        free(watcher);
    }
}
