#include "common/file.h"
#include "common/text.h"
#include "coordinator/store/db.h"

#include <sys/stat.h>

/* A check reads the whole file; a larger one's damage is reported when it is met. */
#define CHECKED_UP_TO ((off_t)(256 * KF_MIB))

static void check_soundness(struct kf_store *store)
{
    sqlite3_stmt *row = kf_db_query(store, "PRAGMA quick_check(1)", NULL);
    if (kf_db_row(store, row) && !kf_text_equal((const char *)sqlite3_column_text(row, 0), "ok"))
        kf_db_damaged(store, "it fails SQLite's check");
}

static int set_up(struct kf_store *store, bool writer, off_t size, struct kf_error *err)
{
    sqlite3_busy_timeout(store->db, 10000);
    if (!writer) {
        /* Or the last reader to leave would sync and delete the log. */
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return kf_db_prepare_schema(store, false, err);
    }
    if (size <= CHECKED_UP_TO)
        check_soundness(store);
    int rc = kf_store_commit(store, err);
    if (rc < 0 || (rc = kf_db_prepare_schema(store, true, err)) < 0)
        return rc;
    /* WAL needs shared memory, which a network file system does not give. */
    kf_db_script(store, kf_path_on_network(store->path) ? "PRAGMA journal_mode = TRUNCATE"
                                                        : "PRAGMA journal_mode = WAL");
    /* A larger page cache is slower: a commit that split a page walks all of it. */
    kf_db_script(store, "PRAGMA synchronous = FULL; PRAGMA cache_size = -8192;"
                        "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY");
    return kf_store_commit(store, err);
}

int kf_store_open(const char *path, bool writer, struct kf_store **ret, struct kf_error *err)
{
    struct stat info = {0};
    if (stat(path, &info) < 0 && !writer)
        return kf_fail_errno(err, "cannot open the store %s", path);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct kf_store *store = kf_alloc(sizeof *store);
    store->path = kf_strdup(path);
    int mode = writer ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    int rc;
    if (sqlite3_open_v2(path, &store->db, mode | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        rc = kf_fail(err, -EIO, "cannot open the store %s: %s", path,
                     strerror(sqlite3_system_errno(store->db)));
    else
        rc = set_up(store, writer, info.st_size, err);
    if (rc < 0) {
        kf_store_close(store);
        return rc;
    }
    *ret = store;
    return 0;
}

int kf_store_try_writing(struct kf_store *store, struct kf_error *err)
{
    kf_db_run(store, "INSERT INTO ballast VALUES (zeroblob(2 << 20))", NULL);
    int rc = kf_store_commit(store, err);
    if (rc < 0)
        return rc;
    kf_db_run(store, "DELETE FROM ballast", NULL);
    return kf_store_commit(store, err);
}

int kf_store_copy(struct kf_store *store, const char *path, struct kf_error *err)
{
    int rc = kf_store_commit(store, err);
    if (rc < 0)
        return rc;
    char *sql = sqlite3_mprintf("VACUUM INTO %Q", path);
    kf_db_script(store, sql);
    sqlite3_free(sql);
    return kf_store_commit(store, err);
}
