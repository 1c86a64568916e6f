#include "lib/blobs/blob_client.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/map.h"
#include "common/stream.h"

#include <fcntl.h>

enum { MOST_RESTARTS = 20, QUICK_MS = 1000, SLOW_MS = 10000 };
#define LEAST_CHUNK (KF_BLOB_CHUNK / 16)

/* The coordinator drops an upload whose next chunk takes a minute, so slow links get small ones. */
static size_t next_chunk_size(size_t size, int64_t took_ms)
{
    if (took_ms > SLOW_MS)
        return LEAST_CHUNK;
    return took_ms < QUICK_MS ? KF_MIN(4 * size, KF_BLOB_CHUNK) : size;
}

/* The content is in `fd`, or if that is -1, at `data`. */
static int put(struct kf_blob_client *client, struct kf_hash blob, int64_t size, int fd,
               const char *data, struct kf_error *err)
{
    struct kf_arena arena = {0};
    int64_t offset = 0;
    int rc = 0, restarts = 0;
    size_t most = LEAST_CHUNK;
    do {
        size_t length = KF_MIN((size_t)(size - offset), most);
        int64_t started_ms = kf_now_ms();
        struct kf_chunk chunk = {blob, offset, size, {fd < 0 ? data + offset : NULL, length}};
        kf_arena_reset(&arena);
        if (fd >= 0 && kf_read_at(&arena, fd, offset, length, &chunk.data) < 0)
            rc = kf_fail(err, -EINVAL, "it changed while it was sent");
        else
            rc = client->call(client->context, &arena, KF_MSG_BLOB_PUT, &kf_chunk_table, &chunk,
                              err);
        /* A coordinator that has restarted asks for the blob from its start. */
        restarts += chunk.offset <= offset;
        if (rc == 0 && (chunk.offset < 0 || chunk.offset > size || restarts > MOST_RESTARTS))
            rc = kf_fail(err, -EIO, "the coordinator keeps losing its place in the file");
        offset = chunk.offset;
        most = next_chunk_size(most, kf_now_ms() - started_ms);
    } while (rc == 0 && offset < size);
    kf_arena_done(&arena);
    return rc;
}

static int put_file(struct kf_blob_client *client, const struct kf_local_file *local,
                    struct kf_error *err)
{
    int fd = open(local->source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return kf_fail_errno(err, "cannot read %s", local->source);
    int rc = put(client, local->file.blob, local->file.size, fd, "", err);
    kf_close(&fd);
    if (rc < 0)
        return kf_wrap(err, rc, "cannot send %.300s", local->file.path);
    client->sent_files++;
    client->sent_bytes += local->file.size;
    return 0;
}

int kf_blob_client_send(struct kf_blob_client *client, const struct kf_upload_set *set,
                        struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_map by_blob = {0};
    struct kf_blob_list list = {0};
    KF_EACH (local, *set) {
        const struct kf_hash *blob = &local->file.blob;
        if (kf_file_has_blob(&local->file) && !kf_map_get(&by_blob, blob, sizeof *blob)) {
            kf_map_put(&by_blob, blob, sizeof *blob, local);
            *KF_PUSH(&arena, &list.blobs) = *blob;
        }
    }
    int rc = list.blobs.count ? client->call(client->context, &arena, KF_MSG_BLOBS_MISSING,
                                             &kf_blob_list_table, &list, err)
                              : 0;
    for (size_t i = 0; rc == 0 && i < list.blobs.count; i++) {
        const struct kf_local_file *local =
            kf_map_get(&by_blob, &list.blobs.items[i], sizeof(struct kf_hash));
        rc = local ? put_file(client, local, err) : 0;
    }
    kf_map_done(&by_blob);
    kf_arena_done(&arena);
    return rc;
}

int kf_blob_client_send_bytes(struct kf_blob_client *client, struct kf_bytes data,
                              struct kf_error *err)
{
    return put(client, kf_hash_of(data.data, data.size), (int64_t)data.size, -1, data.data, err);
}

int kf_blob_client_read(struct kf_blob_client *client, struct kf_hash blob, kf_chunk_taker *take,
                        void *context, struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_hasher *hasher = kf_hasher_new();
    struct kf_chunk chunk;
    int64_t offset = 0;
    int rc;
    do {
        chunk = (struct kf_chunk){.blob = blob, .offset = offset};
        kf_arena_reset(&arena);
        rc = client->call(client->context, &arena, KF_MSG_BLOB_GET, &kf_chunk_table, &chunk, err);
        if (rc == 0)
            rc = take(context, &chunk, err);
        kf_hasher_add(hasher, chunk.data);
        offset += (int64_t)chunk.data.size;
    } while (rc == 0 && chunk.data.size && offset < chunk.size);
    kf_arena_done(&arena);
    if (!kf_hash_equal(kf_hasher_end(&hasher), blob) && rc == 0)
        return kf_fail(err, -EBADMSG,
                       "the coordinator's copy is damaged; remove " KF_BLOB_FOLDER "/%s there",
                       kf_hash_hex(blob).text);
    return rc;
}

struct file_sink {
    int fd;
    int64_t limit;
};

static int write_chunk(void *context, const struct kf_chunk *chunk, struct kf_error *err)
{
    const struct file_sink *sink = context;
    if (chunk->size > sink->limit)
        return kf_fail(err, -E2BIG, "it is larger than it was said to be");
    return kf_write_all(sink->fd, chunk->data.data, chunk->data.size) < 0
               ? kf_fail_errno(err, "cannot write it")
               : 0;
}

int kf_blob_client_fetch(struct kf_blob_client *client, struct kf_hash blob, int64_t limit, int fd,
                         struct kf_error *err)
{
    return kf_blob_client_read(client, blob, write_chunk, &(struct file_sink){fd, limit}, err);
}
