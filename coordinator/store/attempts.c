#include "coordinator/store/attempts.h"

#include "coordinator/store/db.h"

int kf_store_attempt(struct kf_store *store, struct kf_arena *arena, int64_t job,
                     struct kf_attempt_row *ret, bool *ret_ended, struct kf_error *err)
{
    sqlite3_stmt *row = kf_db_query(
        store, "SELECT attempts, token, host, started, seq IS NOT NULL FROM jobs WHERE id = ?",
        VALUES(INT(job)));
    bool found = kf_db_row(store, row);
    int rc = kf_store_check(store, err);
    if (rc < 0)
        return rc;
    if (!found)
        return kf_fail(err, -ENOENT, "there is no job %lld; `kfleet status` names those that run",
                       (long long)job);
    *ret =
        (struct kf_attempt_row){sqlite3_column_int64(row, 0), kf_db_hash(row, 1),
                                kf_db_text(arena, row, 2), .started = sqlite3_column_int(row, 3)};
    *ret_ended = sqlite3_column_int(row, 4);
    sqlite3_reset(row);
    return 0;
}
