/* The messages that move blobs. A thread does their reading and writing. */
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/stream.h"
#include "coordinator/files/internal.h"
#include "coordinator/store/holders.h"
#include "proto/messages/backup.h"

enum { ABANDONED_MS = 60000 };

/* An upload is known by its caller too, so that one's bad data never spoils another's upload. */
struct kf_upload {
    char *caller;
    struct kf_new_blob new;
    int64_t written_ms;
};

static void upload_free(struct kf_upload **place)
{
    if (!*place)
        return;
    kf_new_blob_close(&(*place)->new);
    free((*place)->caller);
    free(*place);
    *place = NULL;
}

struct kf_file_service *kf_file_service_new(struct kf_core *core)
{
    struct kf_file_service *files = kf_alloc(sizeof *files);
    files->core = core;
    return files;
}

int kf_file_service_start(struct kf_file_service *files, struct kf_error *err)
{
    struct kf_core *core = files->core;
    char *folder = kf_arena_printf(&core->scratch, "%s/" KF_BLOB_FOLDER, core->inventory->folder);
    int rc = kf_blobs_open(folder, core->inventory->blob_quota, true, &files->blobs, err);
    if (rc < 0)
        return rc;
    kf_backup_start(files);
    return kf_deferred_calls_open(&files->deferred, core, files, err);
}

void kf_file_service_free(struct kf_file_service *files)
{
    kf_backup_close(files);
    kf_deferred_calls_close(&files->deferred);
    for (size_t i = 0; i < KF_COUNT(files->uploads); i++)
        upload_free(&files->uploads[i]);
    kf_workspaces_release(files);
    kf_blobs_close(files->blobs);
    free(files);
}

static int sweep(const struct kf_call *call, struct kf_error *err)
{
    (void)err;
    struct kf_file_service *files = call->service;
    for (size_t i = 0; i < KF_COUNT(files->uploads); i++)
        if (files->uploads[i] && kf_now_ms() - files->uploads[i]->written_ms >= ABANDONED_MS)
            upload_free(&files->uploads[i]);
    return 0;
}

void kf_file_service_tick(struct kf_file_service *files)
{
    kf_backup_tick(files);
    if (files->sweep_ms && kf_now_ms() >= files->sweep_ms) {
        files->sweep_ms = 0;
        kf_defer_own(&files->deferred, sweep);
    }
}

/* Agents need every user's files, and the private socket has only one user. */
static bool is_user(const struct kf_call *call)
{
    return call->key && call->role != KF_ROLE_AGENT;
}

/* To such a caller the blob is not there, so that a hash tells nothing of others' files. */
static bool is_hidden(const struct kf_call *call, struct kf_hash blob)
{
    return is_user(call) && !kf_store_may_read(call->core->store, blob, call->name);
}

static int not_there(struct kf_error *err)
{
    return kf_fail(
        err, -ENOENT,
        "the coordinator no longer has it (see files_quota_gb), or it is another user's");
}

bool kf_is_sound_blob(struct kf_file_service *files, struct kf_hash blob, int fd, bool lately)
{
    if (kf_blobs_check(files->blobs, blob, fd, lately))
        return true;
    files->core->counters.damaged_files++;
    kf_log(KF_LOG_ERROR, "the file " KF_BLOB_FOLDER "/%s was damaged, and is removed",
           kf_hash_hex(blob).text);
    return false;
}

int kf_read_sound_blob(struct kf_file_service *files, struct kf_hash blob, int64_t *ret_size,
                       struct kf_error *err)
{
    int fd = kf_blobs_read(files->blobs, blob, ret_size, err);
    if (fd < 0 || kf_is_sound_blob(files, blob, fd, true))
        return fd == -ENOENT ? not_there(err) : fd;
    kf_close(&fd);
    return kf_fail(err, -ENOENT,
                   "the coordinator's copy was damaged, and is removed; a workspace's file comes "
                   "back with the next `kfleet push` or --dir");
}

/* It also finds one that was removed by hand, and marks it as used on disk. */
static bool has_sound_blob(struct kf_file_service *files, struct kf_hash blob)
{
    int fd = kf_read_sound_blob(files, blob, &(int64_t){0}, NULL);
    bool sound = fd >= 0;
    kf_close(&fd);
    return sound;
}

static int get(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    struct kf_chunk *chunk = call->body;
    int fd = kf_read_sound_blob(files, chunk->blob, &chunk->size, err);
    int rc = KF_MIN(fd, 0);
    if (rc == 0 && (chunk->offset < 0 || chunk->offset > chunk->size))
        rc = kf_fail(err, -EINVAL, "the offset lies outside the blob");
    if (rc == 0 &&
        kf_read_at(call->arena, fd, chunk->offset,
                   KF_MIN((size_t)(chunk->size - chunk->offset), KF_BLOB_CHUNK), &chunk->data) < 0)
        rc = kf_fail(err, -EIO, "cannot read the blob %s", kf_hash_hex(chunk->blob).text);
    kf_close(&fd);
    return rc;
}

static int on_blob_get(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    /* An admin reads them all for a backup. */
    if (call->role != KF_ROLE_ADMIN && is_hidden(call, ((struct kf_chunk *)call->body)->blob))
        return not_there(err);
    return kf_defer(&files->deferred, call, &kf_chunk_table, get, NULL, err);
}

/* The chunk's upload, or else a free place, or else NULL. */
static struct kf_upload **find_place(struct kf_file_service *files, const char *caller,
                                     const struct kf_chunk *chunk)
{
    struct kf_upload **vacant = NULL;
    for (size_t i = 0; i < KF_COUNT(files->uploads); i++) {
        const struct kf_upload *upload = files->uploads[i];
        if (!upload)
            vacant = &files->uploads[i];
        else if (kf_hash_equal(upload->new.blob, chunk->blob) && upload->new.size == chunk->size &&
                 strcmp(upload->caller, caller) == 0)
            return &files->uploads[i];
    }
    return vacant;
}

static int receive(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    struct kf_chunk *chunk = call->body;
    struct kf_bytes data = chunk->data;
    sweep(call, NULL);
    chunk->data = (struct kf_bytes){0};
    struct kf_upload **place = find_place(files, call->name, chunk);
    if (!place)
        return kf_fail(err, -EBUSY, "the coordinator is taking too many files at once");
    struct kf_upload *upload = *place;
    int rc = 0;
    if (!upload) {
        upload = *place = kf_alloc(sizeof *upload);
        upload->caller = kf_strdup(call->name);
        rc = kf_new_blob_open(&upload->new, files->blobs, chunk->blob, chunk->size, err);
    }
    if (rc == 0 && chunk->offset == upload->new.written)
        rc = kf_new_blob_add(&upload->new, data, err);
    chunk->offset = upload->new.written;
    upload->written_ms = kf_now_ms();
    if (rc < 0 || chunk->offset == chunk->size)
        upload_free(place);
    return rc;
}

static int receive_if_new(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    struct kf_chunk *chunk = call->body;
    if (!has_sound_blob(files, chunk->blob))
        return receive(call, err);
    *chunk = (struct kf_chunk){chunk->blob, chunk->size, chunk->size, {0}};
    return 0;
}

static void note_holder(const struct kf_call *call)
{
    const struct kf_chunk *chunk = call->body;
    if (chunk->offset == chunk->size)
        kf_store_add_holder(call->core->store, chunk->blob, call->name);
}

static int on_blob_put(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    const struct kf_chunk *chunk = call->body;
    if (chunk->size > (int64_t)KF_MAX_BLOB)
        return kf_fail(err, -E2BIG, "a file is past the limit of 2 GiB");
    if (chunk->offset < 0 || chunk->size < chunk->offset ||
        (int64_t)chunk->data.size > chunk->size - chunk->offset)
        return kf_fail(err, -EINVAL, "the chunk lies outside its blob");
    kf_workspaces_review(files);
    kf_blobs_set_quota(files->blobs, call->core->inventory->blob_quota);
    files->sweep_ms = kf_now_ms() + 2 * (int64_t)ABANDONED_MS;
    return kf_defer(&files->deferred, call, &kf_chunk_table,
                    is_hidden(call, chunk->blob) ? receive : receive_if_new,
                    is_user(call) ? note_holder : NULL, err);
}

/* With `hidden` emptied, it is the reply's kf_blob_list. */
struct inquiry {
    struct kf_hashes blobs, hidden;
};
static const struct kf_field inquiry_fields[] = {{KF_FIELD(inquiry, blobs)},
                                                 {KF_FIELD(inquiry, hidden)}};
static KF_TABLE(inquiry);

static int keep_missing(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    (void)err;
    struct inquiry *inquiry = call->body;
    struct kf_hashes *list = &inquiry->blobs;
    size_t missing = 0;
    KF_EACH (blob, *list)
        if (!has_sound_blob(files, *blob))
            list->items[missing++] = *blob;
    list->count = missing;
    KF_EACH (blob, inquiry->hidden)
        *KF_PUSH(call->arena, list) = *blob;
    inquiry->hidden.count = 0;
    return 0;
}

static int on_blobs_missing(const struct kf_call *call, struct kf_error *err)
{
    struct kf_file_service *files = call->service;
    struct inquiry inquiry = {0};
    KF_EACH (blob, ((struct kf_blob_list *)call->body)->blobs) {
        struct kf_hashes *list = is_hidden(call, *blob) ? &inquiry.hidden : &inquiry.blobs;
        *KF_PUSH(call->arena, list) = *blob;
    }
    struct kf_call sorted = *call;
    sorted.body = &inquiry;
    return kf_defer(&files->deferred, &sorted, &inquiry_table, keep_missing, NULL, err);
}

const kf_handler_table kf_file_handlers = {
    [KF_MSG_BLOB_GET] = {on_blob_get, &kf_chunk_table, KF_BY_READER | KF_BY_AGENT, true},
    [KF_MSG_BLOB_PUT] = {on_blob_put, &kf_chunk_table, KF_BY_SUBMITTER | KF_BY_AGENT},
    [KF_MSG_BLOBS_MISSING] = {on_blobs_missing, &kf_blob_list_table, KF_BY_SUBMITTER | KF_BY_AGENT,
                              true},
    [KF_MSG_BACKUP] = {kf_on_backup, &kf_piece_table, KF_BY_ADMIN, true},
};
