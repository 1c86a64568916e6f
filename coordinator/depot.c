#include "coordinator/depot.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/stream.h"

enum { ABANDONED_MS = 60000 };

/* By caller too, so that one's bad data never spoils another's upload. */
struct kf_upload {
    char *caller;
    struct kf_new_blob new;
    int64_t fed_ms;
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

int kf_depot_open(struct kf_server *server, struct kf_error *err)
{
    struct kf_depot *depot = server->depot = kf_alloc(sizeof *depot);
    depot->held_in_doubt = true;
    int rc = kf_blobs_open(
        kf_arena_printf(&server->scratch, "%s/" KF_BLOB_FOLDER, server->inventory->folder),
        server->inventory->blob_quota, true, &depot->blobs, err);
    return rc < 0 ? rc : kf_errands_open(&depot->errands, server, depot, err);
}

void kf_depot_close(struct kf_server *server)
{
    struct kf_depot *depot = server->depot;
    if (!depot)
        return;
    kf_errands_close(&depot->errands);
    for (size_t i = 0; i < KF_COUNT(depot->uploads); i++)
        upload_free(&depot->uploads[i]);
    kf_workspaces_release(depot);
    kf_blobs_close(depot->blobs);
    free(depot);
    server->depot = NULL;
}

static int sweep(void *context, struct kf_arena *arena, const char *caller, void *body,
                 struct kf_error *err)
{
    (void)arena, (void)caller, (void)body, (void)err;
    struct kf_depot *depot = context;
    for (size_t i = 0; i < KF_COUNT(depot->uploads); i++)
        if (depot->uploads[i] && kf_now_ms() - depot->uploads[i]->fed_ms >= ABANDONED_MS)
            upload_free(&depot->uploads[i]);
    return 0;
}

void kf_depot_tend(struct kf_server *server)
{
    struct kf_depot *depot = server->depot;
    if (depot->sweep_ms && kf_now_ms() >= depot->sweep_ms) {
        depot->sweep_ms = 0;
        kf_errands_post_own(&depot->errands, sweep);
    }
}

static int get(void *context, struct kf_arena *arena, const char *caller, void *body,
               struct kf_error *err)
{
    (void)caller;
    struct kf_chunk *chunk = body;
    int fd = kf_blobs_read(((struct kf_depot *)context)->blobs, chunk->blob, &chunk->size, err);
    int rc = KF_MIN(fd, 0);
    if (rc == 0 && (chunk->offset < 0 || chunk->offset > chunk->size))
        rc = kf_fail(err, -EINVAL, "the offset lies outside the blob");
    if (rc == 0 &&
        kf_read_at(arena, fd, chunk->offset,
                   KF_MIN((size_t)(chunk->size - chunk->offset), KF_BLOB_CHUNK), &chunk->data) < 0)
        rc = kf_fail(err, -EIO, "cannot read the blob %s", kf_hash_hex(chunk->blob).text);
    kf_close(&fd);
    return rc;
}

int kf_on_blob_get(const struct kf_call *call, struct kf_error *err)
{
    return kf_errands_post(&call->server->depot->errands, call, &kf_chunk_table, get, err);
}

/* The chunk's upload, or else a free place, or else NULL. */
static struct kf_upload **find_place(struct kf_depot *depot, const char *caller,
                                     const struct kf_chunk *chunk)
{
    struct kf_upload **vacant = NULL;
    for (size_t i = 0; i < KF_COUNT(depot->uploads); i++) {
        const struct kf_upload *upload = depot->uploads[i];
        if (!upload)
            vacant = &depot->uploads[i];
        else if (kf_hash_equal(upload->new.blob, chunk->blob) && upload->new.size == chunk->size &&
                 strcmp(upload->caller, caller) == 0)
            return &depot->uploads[i];
    }
    return vacant;
}

static int put(void *context, struct kf_arena *arena, const char *caller, void *body,
               struct kf_error *err)
{
    struct kf_depot *depot = context;
    struct kf_chunk *chunk = body;
    struct kf_bytes data = chunk->data;
    sweep(depot, arena, NULL, NULL, NULL);
    chunk->data = (struct kf_bytes){0};
    if (kf_blobs_use(depot->blobs, chunk->blob)) {
        chunk->offset = chunk->size;
        return 0;
    }
    struct kf_upload **place = find_place(depot, caller, chunk);
    if (!place)
        return kf_fail(err, -EBUSY, "the coordinator is taking too many files at once");
    struct kf_upload *upload = *place;
    int rc = 0;
    if (!upload) {
        upload = *place = kf_alloc(sizeof *upload);
        upload->caller = kf_strdup(caller);
        rc = kf_new_blob_open(&upload->new, depot->blobs, chunk->blob, chunk->size, err);
    }
    if (rc == 0 && chunk->offset == upload->new.written)
        rc = kf_new_blob_add(&upload->new, data, err);
    chunk->offset = upload->new.written;
    upload->fed_ms = kf_now_ms();
    if (rc < 0 || chunk->offset == chunk->size)
        upload_free(place);
    return rc;
}

int kf_on_blob_put(const struct kf_call *call, struct kf_error *err)
{
    struct kf_depot *depot = call->server->depot;
    const struct kf_chunk *chunk = call->body;
    if (chunk->size > (int64_t)KF_MAX_BLOB)
        return kf_fail(err, -E2BIG, "a file is past the limit of 2 GiB");
    if (chunk->offset < 0 || chunk->size < chunk->offset ||
        (int64_t)chunk->data.size > chunk->size - chunk->offset)
        return kf_fail(err, -EINVAL, "the chunk lies outside its blob");
    kf_workspaces_review(call->server);
    kf_blobs_set_quota(depot->blobs, call->server->inventory->blob_quota);
    depot->sweep_ms = kf_now_ms() + 2 * (int64_t)ABANDONED_MS;
    return kf_errands_post(&depot->errands, call, &kf_chunk_table, put, err);
}

static int keep_missing(void *context, struct kf_arena *arena, const char *caller, void *body,
                        struct kf_error *err)
{
    (void)arena, (void)caller, (void)err;
    struct kf_hashes *list = &((struct kf_blob_list *)body)->blobs;
    size_t missing = 0;
    KF_EACH (blob, *list) {
        /* Opening it finds one that was removed by hand, and marks it as used on disk. */
        int fd = kf_blobs_read(((struct kf_depot *)context)->blobs, *blob, &(int64_t){0}, NULL);
        if (fd < 0)
            list->items[missing++] = *blob;
        kf_close(&fd);
    }
    list->count = missing;
    return 0;
}

int kf_on_blobs_missing(const struct kf_call *call, struct kf_error *err)
{
    return kf_errands_post(&call->server->depot->errands, call, &kf_blob_list_table, keep_missing,
                           err);
}
