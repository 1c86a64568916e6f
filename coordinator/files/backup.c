/* Serves one backup at a time, from a thread with its own connection to the store.
 *
 * A *snapshot* is a folder with a copy of the store, and a list of the blobs that is named after
 * the backup. It outlasts a restart, and goes when its backup has ended or been abandoned. */
#include "proto/messages/backup.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/stream.h"
#include "common/text.h"
#include "coordinator/config/keys.h"
#include "coordinator/files/internal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SNAPSHOT "snapshot"
enum { YIELD_MS = 5000, ABANDONED_MS = 120000 }; /* of silence from the backup's client */

struct member {
    const char *path, *source;
    bool optional;
};

struct snapshot {
    struct kf_arena arena;
    struct {
        KF_LIST(struct member);
    } members;
    size_t next;
    int fd;               /* of the member before that, or -1 */
    struct kf_piece last; /* its data is read again for each reply */
    int64_t asked_ms;
};

struct kf_backup {
    struct kf_deferred_calls deferred;
    int64_t asked_ms;
    /* The rest is the thread's. */
    char *folder;
    const char *inventory_path;
    struct kf_file_service *files;
    struct snapshot snapshot;
};

static void drop_snapshot(struct snapshot *snapshot)
{
    kf_close(&snapshot->fd);
    kf_arena_done(&snapshot->arena);
    *snapshot = (struct snapshot){.fd = -1};
}

static void remove_snapshot(const struct kf_backup *backup)
{
    struct kf_arena arena = {0};
    kf_remove_tree(kf_path_absolute(&arena, backup->folder, SNAPSHOT));
    kf_arena_done(&arena);
}

static void add_member(struct kf_backup *backup, const char *folder, const char *path,
                       bool optional)
{
    struct kf_arena *arena = &backup->snapshot.arena;
    *KF_PUSH(arena, &backup->snapshot.members) =
        (struct member){path, kf_path_absolute(arena, folder, path), optional};
}

static const char *in_snapshot(struct kf_backup *backup, const char *name)
{
    return kf_arena_printf(&backup->snapshot.arena, "%s/" SNAPSHOT "/%s", backup->folder, name);
}

/* The key comes last: a restore that is cut short leaves nothing that would start. */
static int list_members(struct kf_backup *backup, struct kf_hash id, struct kf_error *err)
{
    struct kf_arena *arena = &backup->snapshot.arena;
    struct kf_bytes list;
    int rc =
        kf_file_read(arena, in_snapshot(backup, kf_hash_hex(id).text), KF_MAX_BLOB, &list, err);
    if (rc < 0)
        return rc;
    backup->snapshot.last.backup = id;
    add_member(backup, in_snapshot(backup, "."), KF_STORE_FILE, false);
    for (size_t at = 0; at + sizeof id <= list.size; at += sizeof id) {
        struct kf_hash blob;
        memcpy(&blob, (const char *)list.data + at, sizeof blob);
        add_member(backup, backup->folder,
                   kf_arena_printf(arena, KF_BLOB_FOLDER "/%s", kf_hash_hex(blob).text), true);
    }
    if (!backup->inventory_path)
        return 0;
    *KF_PUSH(arena, &backup->snapshot.members) =
        (struct member){"fleet.yaml", backup->inventory_path, false};
    add_member(backup, kf_path_folder(arena, backup->inventory_path), "admin.yaml", true);
    add_member(backup, backup->folder, KF_COORDINATOR_KEY_FILE, false);
    return 0;
}

static bool is_damaged(struct kf_backup *backup, const struct member *member)
{
    struct kf_hash blob;
    return kf_text_starts(member->path, KF_BLOB_FOLDER "/") &&
           kf_hash_parse(member->path + strlen(KF_BLOB_FOLDER "/"), &blob) &&
           !kf_is_sound_blob(backup->files, blob, backup->snapshot.fd, false);
}

/* Opens the next member that is there and sound; a blob may have been evicted meanwhile. */
static int open_next(struct kf_backup *backup, struct kf_error *err)
{
    struct snapshot *snapshot = &backup->snapshot;
    struct kf_piece *piece = &snapshot->last;
    *piece = (struct kf_piece){.backup = piece->backup, .number = piece->number};
    for (kf_close(&snapshot->fd); snapshot->next < snapshot->members.count;
         kf_close(&snapshot->fd)) {
        const struct member *member = &snapshot->members.items[snapshot->next++];
        struct stat info;
        snapshot->fd = open(member->source, O_RDONLY | O_CLOEXEC);
        if (snapshot->fd < 0 && member->optional && (errno == ENOENT || errno == EACCES))
            continue;
        if (snapshot->fd < 0 || fstat(snapshot->fd, &info) < 0)
            return kf_fail_errno(err, "cannot read %s", member->source);
        if (is_damaged(backup, member)) {
            *KF_PUSH(&snapshot->arena, &piece->left_out) = member->path;
            continue;
        }
        piece->path = member->path;
        piece->size = info.st_size;
        break;
    }
    return 0;
}

static int take_snapshot(struct kf_backup *backup, struct kf_hash id, struct kf_error *err)
{
    struct kf_arena *arena = &backup->snapshot.arena;
    struct kf_store *store = NULL;
    drop_snapshot(&backup->snapshot);
    remove_snapshot(backup);
    int rc;
    if ((rc = kf_make_folders(kf_path_absolute(arena, backup->folder, SNAPSHOT), 0700, err)) == 0 &&
        (rc = kf_store_open(kf_path_absolute(arena, backup->folder, KF_STORE_FILE), false, &store,
                            err)) == 0)
        rc = kf_store_copy(store, in_snapshot(backup, KF_STORE_FILE), err);
    kf_store_close(store);
    struct kf_hashes blobs = kf_blobs_list(backup->files->blobs, arena);
    struct kf_bytes list = {(const char *)blobs.items, blobs.count * sizeof *blobs.items};
    if (rc < 0 ||
        (rc = kf_file_write(in_snapshot(backup, kf_hash_hex(id).text), list, 0600, err)) < 0 ||
        (rc = list_members(backup, id, err)) < 0)
        return rc;
    return open_next(backup, err);
}

/* Goes back to the piece before the one that is asked for. False if it cannot. */
static bool resume(struct kf_backup *backup, const struct kf_piece *asked)
{
    struct snapshot *snapshot = &backup->snapshot;
    struct stat info;
    if (asked->number < 1 || asked->offset < 0 || asked->offset > asked->size ||
        asked->size > INT64_MAX / 2 ||
        access(in_snapshot(backup, kf_hash_hex(asked->backup).text), F_OK) < 0)
        return false;
    drop_snapshot(snapshot);
    list_members(backup, asked->backup, NULL);
    while (snapshot->next < snapshot->members.count) {
        const struct member *member = &snapshot->members.items[snapshot->next++];
        if (!kf_text_equal(member->path, asked->path))
            continue;
        snapshot->last = (struct kf_piece){asked->backup, asked->number - 1, member->path,
                                           asked->offset, .size = asked->size};
        snapshot->fd = open(member->source, O_RDONLY | O_CLOEXEC);
        if (asked->size - asked->offset <= (int64_t)KF_BLOB_CHUNK ||
            (fstat(snapshot->fd, &info) == 0 && info.st_size == asked->size))
            return true;
    }
    drop_snapshot(snapshot);
    return false;
}

static int advance(struct kf_backup *backup, struct kf_error *err)
{
    struct kf_piece *last = &backup->snapshot.last;
    last->number++;
    last->offset += (int64_t)KF_BLOB_CHUNK;
    last->left_out = (struct kf_strings){0};
    return last->offset < last->size ? 0 : open_next(backup, err);
}

static int serve(const struct kf_call *call, struct kf_error *err)
{
    struct kf_backup *backup = call->service;
    struct snapshot *snapshot = &backup->snapshot;
    struct kf_piece *piece = call->body;
    bool known = snapshot->members.count && kf_hash_equal(piece->backup, snapshot->last.backup);
    int rc = 0;
    if (!known && piece->number && !(known = resume(backup, piece)))
        return kf_fail(err, -ENOENT, "the coordinator has lost this backup's snapshot");
    if (!known && snapshot->last.path && kf_now_ms() - snapshot->asked_ms < YIELD_MS)
        return kf_fail(err, -EBUSY, "another backup is under way");
    if (!known)
        rc = take_snapshot(backup, piece->backup, err);
    else if (piece->number == snapshot->last.number + 1)
        rc = advance(backup, err);
    else if (piece->number != snapshot->last.number)
        return kf_fail(err, -EINVAL, "ask for a backup's pieces in order");
    *piece = *(struct kf_piece *)kf_table_clone(call->arena, &kf_piece_table, &snapshot->last);
    piece->folder = piece->path ? NULL : kf_arena_strdup(call->arena, backup->folder);
    size_t length = KF_MIN((size_t)(piece->size - piece->offset), KF_BLOB_CHUNK);
    if (rc == 0 &&
        (rc = kf_read_at(call->arena, snapshot->fd, piece->offset, length, &piece->data)) < 0)
        kf_error_set(err, "cannot read %s: %s", piece->path, strerror(-rc));
    snapshot->asked_ms = kf_now_ms();
    if (rc < 0 || !piece->path)
        remove_snapshot(backup);
    if (rc < 0)
        drop_snapshot(snapshot);
    return rc < 0 ? -EIO : 0;
}

static int open_backup(struct kf_file_service *files, struct kf_error *err)
{
    struct kf_core *core = files->core;
    struct kf_backup *backup = files->backup = kf_alloc(sizeof *backup);
    *backup = (struct kf_backup){.asked_ms = kf_now_ms(),
                                 .folder = kf_strdup(core->inventory->folder),
                                 .inventory_path = core->inventory_path,
                                 .files = files,
                                 .snapshot.fd = -1};
    if (kf_deferred_calls_open(&backup->deferred, core, backup, err) == 0)
        return 0;
    kf_backup_close(files);
    return -EIO;
}

void kf_backup_start(struct kf_file_service *files)
{
    struct kf_core *core = files->core;
    if (access(kf_path_absolute(&core->scratch, core->inventory->folder, SNAPSHOT), F_OK) == 0)
        open_backup(files, NULL);
}

int kf_on_backup(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    /* The thread opens the store by its name, which must still be ours. */
    int rc = kf_store_check_files(call->core->store, err);
    if (rc < 0 || (!files->backup && (rc = open_backup(files, err)) < 0))
        return rc;
    files->backup->asked_ms = kf_now_ms();
    return kf_defer(&files->backup->deferred, call, &kf_piece_table, serve, NULL, err);
}

void kf_backup_tick(struct kf_file_service *files)
{
    struct kf_backup *backup = files->backup;
    if (backup && backup->deferred.pending) {
        backup->asked_ms = kf_now_ms();
    } else if (backup && kf_now_ms() - backup->asked_ms > ABANDONED_MS) {
        remove_snapshot(backup);
        kf_backup_close(files);
    }
}

void kf_backup_close(struct kf_file_service *files)
{
    struct kf_backup *backup = files->backup;
    if (!backup)
        return;
    kf_deferred_calls_close(&backup->deferred);
    drop_snapshot(&backup->snapshot);
    free(backup->folder);
    free(backup);
    files->backup = NULL;
}
