#include "coordinator/depot.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/stream.h"

enum { ABANDONED_MS = 60000, MOST_UPLOADS = 1024 };

/* By caller too, so that one's bad data never spoils another's upload. */
struct upload {
    struct kf_ring ring;
    char *caller;
    struct kf_new_blob new;
    int64_t fed_ms;
};

static void upload_free(struct upload *upload)
{
    kf_ring_remove(&upload->ring);
    kf_new_blob_close(&upload->new);
    free(upload->caller);
    free(upload);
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
    KF_RING_EACH (upload, &depot->uploads, struct upload, ring)
        upload_free(upload);
    kf_workspaces_release(depot);
    kf_blobs_close(depot->blobs);
    free(depot);
    server->depot = NULL;
}

static int sweep(void *context, struct kf_arena *arena, const char *caller, void *body,
                 struct kf_error *err)
{
    (void)arena, (void)caller, (void)body, (void)err;
    KF_RING_EACH (upload, &((struct kf_depot *)context)->uploads, struct upload, ring)
        if (kf_now_ms() - upload->fed_ms >= ABANDONED_MS)
            upload_free(upload);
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

static int find_upload(struct kf_depot *depot, const char *caller, const struct kf_chunk *chunk,
                       struct upload **ret, struct kf_error *err)
{
    size_t count = 0;
    KF_RING_EACH (upload, &depot->uploads, struct upload, ring) {
        if (kf_hash_equal(upload->new.blob, chunk->blob) && upload->new.size == chunk->size &&
            strcmp(upload->caller, caller) == 0)
            return *ret = upload, 0;
        count++;
    }
    if (count >= MOST_UPLOADS)
        return kf_fail(err, -EBUSY, "the coordinator is taking too many files at once");
    struct upload *upload = *ret = kf_alloc(sizeof *upload);
    upload->caller = kf_strdup(caller);
    kf_ring_push_back(&depot->uploads, &upload->ring);
    return kf_new_blob_open(&upload->new, depot->blobs, chunk->blob, chunk->size, err);
}

static int put(void *context, struct kf_arena *arena, const char *caller, void *body,
               struct kf_error *err)
{
    struct kf_depot *depot = context;
    struct kf_chunk *chunk = body;
    struct kf_bytes data = chunk->data;
    struct upload *upload = NULL;
    sweep(depot, arena, NULL, NULL, NULL);
    chunk->data = (struct kf_bytes){0};
    if (kf_blobs_use(depot->blobs, chunk->blob)) {
        chunk->offset = chunk->size;
        return 0;
    }
    int rc = find_upload(depot, caller, chunk, &upload, err);
    if (!upload)
        return rc;
    if (rc == 0 && chunk->offset == upload->new.written)
        rc = kf_new_blob_add(&upload->new, data, err);
    chunk->offset = upload->new.written;
    upload->fed_ms = kf_now_ms();
    if (rc < 0 || chunk->offset == chunk->size)
        upload_free(upload);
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
