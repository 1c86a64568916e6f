/* Notices commits that were lost, and files that are replaced or deleted under the writer.
 *
 * A *stamp* is the store's random id and its number of commits. Each commit writes it to the table
 * `commits`, and afterwards to the *tally*, a small file beside the store.
 *
 * 1. The tally is not synced, so it may be behind the store. If it is ahead, commits were lost.
 * 2. The writer holds the tally's lock, so there is one writer even if coordinator.lock is deleted.
 * 3. Nothing is committed unless the store, its log and the tally are the files that were opened.
 * 4. The stamp in the store's own file only goes forward. If it does not, that was overwritten. */
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "coordinator/store/db.h"

#include <sys/stat.h>
#include <unistd.h>

#define NOTE_SUFFIX "-lost"
static const char *const suffixes[KF_DB_FILES] = {"", "-wal", KF_TALLY_SUFFIX};

static ino_t inode_of(const struct kf_store *store, const char *suffix)
{
    struct stat info;
    return stat(kf_db_path(store, suffix).text, &info) == 0 ? info.st_ino : 0;
}

/* The table's one row ends its page. It is read through SQLite's own descriptor, since closing
 * another would drop SQLite's locks. */
static struct kf_db_stamp stamp_in_file(const struct kf_store *store)
{
    struct kf_db_stamp stamp = {0};
    sqlite3_file *file;
    sqlite3_file_control(store->db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    file->pMethods->xRead(file, &stamp, sizeof stamp, store->stamp_end - (int64_t)sizeof stamp);
    return stamp;
}

void kf_db_remember_files(struct kf_store *store)
{
    store->stamp_end =
        kf_db_number(store, "SELECT rootpage FROM sqlite_master WHERE name = 'commits'", NULL) *
        kf_db_number(store, "PRAGMA page_size", NULL);
    for (size_t i = 0; i < KF_DB_FILES; i++)
        store->inodes[i] = inode_of(store, suffixes[i]);
}

static void refuse(struct kf_store *store, const char *suffix, const char *how)
{
    store->failure = kf_fail(&store->error, -ENODEV,
                             "%s%s was %s while the coordinator ran, so nothing more is stored; "
                             "stop the coordinator, restore a backup if the store is gone "
                             "(kfleet restore), and start it again",
                             store->path, suffix, how);
}

void kf_db_check_files(struct kf_store *store)
{
    if (store->failure || !store->stamp_end)
        return;
    struct kf_db_stamp found = stamp_in_file(store), *last = &store->stamp_in_file;
    store->overwritten |=
        last->id == store->stamp.id && (found.id != last->id || found.commits < last->commits);
    *last = found;
    if (store->overwritten) {
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        refuse(store, "", "overwritten");
    }
    for (size_t i = 0; i < KF_DB_FILES && !store->failure; i++) {
        ino_t inode = inode_of(store, suffixes[i]);
        if (!store->inodes[i] || inode == store->inodes[i])
            continue;
        refuse(store, suffixes[i], inode ? "replaced" : "deleted or moved");
        /* The log goes into the file that it belongs to, and not later into another of that name.
         */
        kf_db_roll_back(store);
        sqlite3_wal_checkpoint_v2(store->db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    }
}

void kf_db_read_loss(struct kf_store *store)
{
    struct kf_arena arena = {0};
    const char *note = kf_file_read_small(&arena, kf_db_path(store, NOTE_SUFFIX).text);
    if (note || !store->loss_unwritten)
        kf_error_set(&store->loss, "%s", kf_text_or(note, ""));
    kf_arena_done(&arena);
}

static void note_loss(struct kf_store *store, int64_t lost)
{
    struct stat info = {0};
    struct kf_db_path note = kf_db_path(store, NOTE_SUFFIX);
    fstat(store->tally_fd, &info);
    kf_error_set(&store->loss,
                 "the store %s has lost its last %lld commit%s, up to %s: its write-ahead log was "
                 "cut short, or an older copy took its place; repeat the latest batches, "
                 "revocations, retractions and drains, and then delete %s",
                 store->path, (long long)lost, kf_plural(lost),
                 kf_timestamp(info.st_mtime * KF_SECOND).text, note.text);
    const char *text = store->loss.text;
    store->loss_unwritten =
        kf_file_write(note.text, (struct kf_bytes){text, strlen(text)}, 0600, NULL) < 0;
    if (!store->loss_unwritten)
        kf_db_write_tally(store);
}

void kf_db_load_stamp(struct kf_store *store)
{
    struct kf_db_stamp tally = {0};
    sqlite3_stmt *row = kf_db_query(store, "SELECT stamp FROM commits", NULL);
    struct kf_hash stamp = kf_db_row(store, row) ? kf_db_hash(row, 0) : (struct kf_hash){{0}};
    memcpy(&store->stamp, stamp.bytes, sizeof store->stamp);
    if (!store->stamp.id)
        memcpy(&store->stamp.id, kf_hash_random().bytes, sizeof store->stamp.id);
    if (pread(store->tally_fd, &tally, sizeof tally, 0) == sizeof tally &&
        tally.id == store->stamp.id && tally.commits > store->stamp.commits)
        note_loss(store, tally.commits - store->stamp.commits);
    store->changes = sqlite3_total_changes64(store->db);
}

bool kf_db_stamp(struct kf_store *store)
{
    kf_db_check_files(store);
    if (!store->stamp_end || sqlite3_total_changes64(store->db) == store->changes)
        return false;
    struct kf_db_stamp next = {store->stamp.id, (int64_t)((uint64_t)store->stamp.commits + 1)};
    struct kf_bytes bytes = {(const char *)&next, sizeof next};
    kf_db_run(store, "REPLACE INTO commits (id, stamp) VALUES (1, ?)", VALUES(BLOB(bytes)));
    store->changes = sqlite3_total_changes64(store->db);
    return true;
}

void kf_db_write_tally(struct kf_store *store)
{
    if (pwrite(store->tally_fd, &store->stamp, sizeof store->stamp, 0) < 0)
        kf_log(KF_LOG_WARNING, "cannot write %s" KF_TALLY_SUFFIX ": %s", store->path,
               strerror(errno));
}

const char *kf_store_loss(const struct kf_store *store)
{
    return *store->loss.text ? store->loss.text : NULL;
}

int kf_store_check_files(struct kf_store *store, struct kf_error *err)
{
    kf_db_check_files(store);
    return kf_store_check(store, err);
}
