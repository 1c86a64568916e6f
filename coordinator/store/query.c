/* Lists results, for the coordinator and for a command that reads the store itself. */
#include "common/text.h"
#include "coordinator/store/batches.h"
#include "coordinator/store/db.h"
#include "coordinator/store/results.h"

struct filter {
    const struct kf_query *query;
    struct {
        KF_LIST(struct kf_selector);
    } selectors;
};

static bool mentions(struct kf_arena *arena, const struct kf_record *record, const char *text)
{
    const struct kf_kind *kind = kf_kind_find(record->kind);
    void *request;
    if (record->label.name && strcasestr(record->label.name, text))
        return true;
    return kind && kf_request_unpack(arena, kind, record->request, &request, NULL) == 0 &&
           strcasestr(kind->summarize(arena, request), text);
}

static bool passes(struct kf_arena *arena, const struct filter *filter,
                   const struct kf_record *record)
{
    const struct kf_query *query = filter->query;
    bool placed = !filter->selectors.count;
    KF_EACH (selector, filter->selectors)
        placed |= kf_selector_takes_record(selector, record);
    return placed && (!query->kind || kf_kind_is(record->kind, query->kind)) &&
           (!query->op || mentions(arena, record, query->op));
}

static int query_batch(struct kf_store *store, struct kf_arena *arena, const struct filter *filter,
                       struct kf_page *page, struct kf_error *err)
{
    int64_t row;
    struct kf_batch_info *info = KF_NEW(arena, struct kf_batch_info);
    int rc = kf_store_find_batch(store, arena, filter->query->batch, &row, info, err);
    if (rc < 0)
        return rc;
    *page = kf_store_records(store, arena, row, info, filter->query->after);
    size_t kept = 0;
    KF_EACH (record, page->records)
        if (kf_strings_contain(&record->flags, KF_FLAG_DAMAGED) || passes(arena, filter, record))
            page->records.items[kept++] = *record;
    page->records.count = kept;
    return 0;
}

static bool is_wanted(struct kf_store *store, const struct kf_query *query,
                      const struct kf_db_result *result)
{
    if (result->servable)
        return !query->uncached && (query->history || kf_db_is_served(store, result));
    if (result->withdrawn)
        return false;
    if (result->record.why_wrong)
        return query->history && !query->uncached;
    if (query->uncached || result->uncached)
        return query->uncached && result->uncached;
    return query->failures && !kf_status_is_answer(result->record.status);
}

static void query_cache(struct kf_store *store, struct kf_arena *arena, const struct filter *filter,
                        struct kf_page *page)
{
    *page = (struct kf_page){.cursor = filter->query->after};
    sqlite3_stmt *row = kf_db_query(store, "SELECT id FROM results WHERE id > ? ORDER BY id",
                                    VALUES(INT(page->cursor)));
    for (size_t bytes = 0, seen = 0; !page->more && kf_db_row(store, row);) {
        struct kf_db_result result;
        int64_t id = sqlite3_column_int64(row, 0);
        if (id <= page->cursor || !kf_db_read_result(store, arena, id, &result)) {
            *KF_PUSH(arena, &page->records) = kf_db_stand_in(arena, "trace", "result", id);
            /* The damage may be in its id, which must then not make us skip other rows. */
            page->cursor += id > page->cursor;
        } else {
            page->cursor = id;
            bytes += result.bytes;
            if (is_wanted(store, filter->query, &result) && passes(arena, filter, &result.record))
                *KF_PUSH(arena, &page->records) = result.record;
        }
        page->more = bytes > KF_PAGE_BYTES || ++seen == KF_PAGE_ROWS;
    }
}

int kf_store_query(struct kf_store *store, struct kf_arena *arena, const struct kf_query *query,
                   struct kf_page *ret, struct kf_error *err)
{
    struct filter filter = {.query = query};
    int rc = 0;
    KF_EACH (on, query->on)
        if ((rc = kf_selector_parse(arena, *on, KF_PUSH(arena, &filter.selectors), err)) < 0)
            return rc;
    if (query->batch)
        rc = query_batch(store, arena, &filter, ret, err);
    else
        query_cache(store, arena, &filter, ret);
    return rc < 0 ? rc : kf_store_check(store, err);
}
