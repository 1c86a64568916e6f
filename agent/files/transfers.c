#include "agent/files/transfers.h"

#include "agent/process/children.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/pattern.h"
#include "common/stream.h"
#include "common/text.h"
#include "lib/blobs/blobs.h"
#include "lib/blobs/tree.h"
#include "proto/messages/link.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    POLL_MS = 100,
    SILENCE_MS = 30000,
    LONGEST_PAUSE_MS = 500,
    TROUBLE_MS = 600000, /* that a coordinator whose disk fails gets to recover */
};

struct kf_transfers {
    struct kf_ring abandoned;
    pthread_mutex_t opening;
    struct kf_blobs *cache; /* opened by the first transfer that needs it */
    /* By a blob's first byte, so that slots which need the same one fetch it once. */
    pthread_mutex_t fetching[256];
};

void kf_transfers_open(struct kf_agent_host *host)
{
    struct kf_transfers *transfers = host->transfers = kf_alloc(sizeof *transfers);
    pthread_mutex_init(&transfers->opening, NULL);
    for (size_t i = 0; i < KF_COUNT(transfers->fetching); i++)
        pthread_mutex_init(&transfers->fetching[i], NULL);
}

static void end_thread(struct kf_transfer *transfer)
{
    if (transfer->work_queue) {
        event_free(transfer->event);
        kf_work_queue_close(transfer->work_queue);
    }
    transfer->work_queue = NULL;
}

static void transfer_free(struct kf_transfer *transfer)
{
    end_thread(transfer);
    if (transfer->folder)
        kf_children_discard(transfer->host, transfer->folder);
    kf_ring_remove(&transfer->ring);
    kf_arena_done(&transfer->arena);
    free(transfer);
}

void kf_transfers_advance(struct kf_agent_host *host)
{
    KF_RING_EACH (transfer, &host->transfers->abandoned, struct kf_transfer, ring)
        if (kf_transfer_done(transfer))
            transfer_free(transfer);
}

void kf_transfers_close(struct kf_agent_host *host)
{
    KF_RING_EACH (transfer, &host->transfers->abandoned, struct kf_transfer, ring)
        transfer_free(transfer);
    kf_blobs_close(host->transfers->cache);
    free(host->transfers);
}

/* Fails only if the link does. */
static int exchange(struct kf_transfer *transfer, struct kf_arena *arena, enum kf_message_type type,
                    const struct kf_table *table, const void *body, struct kf_message *ret)
{
    const struct kf_credentials *credentials = &transfer->host->options->credentials;
    int rc = transfer->link ? 0 : kf_link_open(credentials, &transfer->link, NULL);
    if (rc < 0 || (rc = kf_link_send(transfer->link, type, ++transfer->id, table, body, NULL)) < 0)
        return rc;
    for (int64_t end = kf_now_ms() + SILENCE_MS; !transfer->cancelled && kf_now_ms() < end;) {
        rc = kf_link_receive(transfer->link, arena, POLL_MS, ret, NULL);
        if (rc == 0 ? ret->id == transfer->id : rc != -EAGAIN)
            return rc;
        end = KF_MAX(end, kf_link_moved_ms(transfer->link) + SILENCE_MS);
    }
    return -ETIMEDOUT;
}

static void close_link(struct kf_transfer *transfer)
{
    kf_link_close(transfer->link, 0);
    transfer->link = NULL;
}

/* It never gives up on the link: if that is beyond repair, the session ends the agent. */
static int call(void *context, struct kf_arena *arena, enum kf_message_type type,
                const struct kf_table *table, void *body, struct kf_error *err)
{
    struct kf_transfer *transfer = context;
    int64_t since_ms = kf_now_ms();
    for (int64_t pause = 10; !transfer->cancelled; pause = KF_MIN(2 * pause, LONGEST_PAUSE_MS)) {
        struct kf_message message;
        if (exchange(transfer, arena, type, table, body, &message) != 0) {
            kf_link_reopen(&transfer->host->options->credentials, &transfer->link, NULL);
        } else if (message.known != KF_MSG_ERROR) {
            return kf_message_body(arena, &message, table, body, err);
        } else {
            int rc = kf_message_refusal(arena, &message, err);
            if (rc != -EBUSY && (rc != -EIO || kf_now_ms() - since_ms > TROUBLE_MS))
                return rc;
        }
        kf_sleep_ms(pause);
    }
    return kf_fail(err, -ECANCELED, "the job was given up");
}

struct kf_transfer *kf_transfer_new(struct kf_agent_host *host)
{
    struct kf_transfer *transfer = kf_alloc(sizeof *transfer);
    transfer->host = host;
    transfer->blob_client = (struct kf_blob_client){.call = call, .context = transfer};
    return transfer;
}

static void run_on_thread(struct kf_work_item *work_item)
{
    struct kf_transfer *transfer = KF_CONTAINER(work_item, struct kf_transfer, work_item);
    transfer->rc = transfer->run(transfer);
    close_link(transfer);
}

static void on_done(evutil_socket_t fd, short what, void *transfer)
{
    (void)fd, (void)what;
    ((struct kf_transfer *)transfer)->done = true;
}

void kf_transfer_start(struct kf_transfer *transfer, int (*run)(struct kf_transfer *transfer))
{
    transfer->run = run;
    transfer->work_item.run = run_on_thread;
    if ((transfer->rc = kf_work_queue_open(&transfer->work_queue, &transfer->err)) < 0)
        return;
    transfer->event = event_new(transfer->host->base, kf_work_queue_fd(transfer->work_queue),
                                EV_READ, on_done, transfer);
    event_add(transfer->event, NULL);
    kf_work_queue_post(transfer->work_queue, &transfer->work_item);
}

bool kf_transfer_done(struct kf_transfer *transfer)
{
    if (transfer->done)
        end_thread(transfer);
    return !transfer->work_queue;
}

void kf_transfer_abandon(struct kf_transfer **transfer)
{
    if (!*transfer)
        return;
    (*transfer)->cancelled = true;
    if (kf_transfer_done(*transfer))
        transfer_free(*transfer);
    else
        kf_ring_push_back(&(*transfer)->host->transfers->abandoned, &(*transfer)->ring);
    *transfer = NULL;
}

#define DEFAULT_QUOTA ((int64_t)(10240 * KF_MIB))

/* NULL if it cannot be opened: then every file is fetched. */
static struct kf_blobs *cache_of(const struct kf_agent_host *host, struct kf_arena *arena)
{
    struct kf_transfers *transfers = host->transfers;
    int64_t quota = host->options->workspace_quota;
    pthread_mutex_lock(&transfers->opening);
    if (!transfers->cache)
        kf_blobs_open(kf_arena_printf(arena, "%s/" KF_BLOB_FOLDER, host->folder),
                      quota > 0 ? quota : DEFAULT_QUOTA, false, &transfers->cache, NULL);
    struct kf_blobs *cache = transfers->cache;
    pthread_mutex_unlock(&transfers->opening);
    return cache;
}

static void shrink_cache(const struct kf_agent_host *host, int64_t until_ms)
{
    struct kf_arena arena = {0};
    struct kf_blobs *cache = cache_of(host, &arena);
    struct kf_hashes blobs = cache ? kf_blobs_list(cache, &arena) : (struct kf_hashes){0};
    KF_EACH (blob, blobs) {
        kf_blobs_drop(cache, *blob);
        if (kf_now_ms() >= until_ms)
            break;
    }
    kf_arena_done(&arena);
}

void kf_transfers_shrink_cache(struct kf_agent_host *host)
{
    shrink_cache(host, kf_now_ms() + 20);
}

/* The cache is not synced, and jobs can reach it, so each copy is checked. */
static bool copy_cached(struct kf_blobs *cache, const struct kf_file *file, int fd)
{
    int64_t size = 0;
    struct kf_hash hash;
    int from = cache ? kf_blobs_read(cache, file->blob, &size, NULL) : -1;
    if (from < 0)
        return false;
    int rc = size <= file->size ? kf_pump(from, fd, size, &hash) : -EFBIG;
    bool sound = rc == 0 && kf_hash_equal(hash, file->blob);
    close(from);
    if (!sound && !kf_is_lack_of_room(rc))
        kf_log(KF_LOG_WARNING, "the cached " KF_BLOB_FOLDER "/%s is damaged; fetching it again",
               kf_hash_hex(file->blob).text);
    if (!sound && ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0)
        kf_blobs_drop(cache, file->blob);
    return sound;
}

/* A file that the cache will not take is fetched again next time. */
static void remember(struct kf_blobs *cache, struct kf_hash blob, int fd)
{
    struct kf_arena arena = {0};
    struct kf_new_blob new;
    struct kf_bytes piece;
    int rc = kf_new_blob_open(&new, cache, blob, lseek(fd, 0, SEEK_CUR), NULL);
    for (; rc == 0 && new.fd >= 0; kf_arena_reset(&arena)) {
        size_t length = KF_MIN((size_t)(new.size - new.written), KF_BLOB_CHUNK);
        if ((rc = kf_read_at(&arena, fd, new.written, length, &piece)) == 0)
            rc = kf_new_blob_add(&new, piece, NULL);
    }
    kf_new_blob_close(&new);
    kf_arena_done(&arena);
}

static int obtain(void *context, const struct kf_file *file, int fd, struct kf_error *err)
{
    struct kf_transfer *transfer = context;
    struct kf_blobs *cache = transfer->uncached ? NULL : cache_of(transfer->host, &transfer->arena);
    if (transfer->cancelled)
        return kf_fail(err, -ECANCELED, "the job was given up");
    if (copy_cached(cache, file, fd))
        return 0;
    pthread_mutex_t *mutex = &transfer->host->transfers->fetching[file->blob.bytes[0]];
    int rc = 0;
    pthread_mutex_lock(mutex);
    if (!copy_cached(cache, file, fd) &&
        (rc = kf_blob_client_fetch(&transfer->blob_client, file->blob, file->size, fd, err)) == 0 &&
        cache)
        remember(cache, file->blob, fd);
    pthread_mutex_unlock(mutex);
    return rc;
}

int kf_unpack_workspace(struct kf_transfer *transfer)
{
    struct kf_error *err = &transfer->err;
    struct kf_file list = {.blob = transfer->workspace, .size = KF_MAX_MANIFEST};
    struct kf_manifest manifest = {0};
    int fd = memfd_create("manifest", MFD_CLOEXEC);
    int rc = fd < 0 ? kf_fail_errno(err, "cannot make a file") : obtain(transfer, &list, fd, err);
    if (rc == 0)
        rc = kf_manifest_read(&transfer->arena, fd, &manifest, err);
    kf_close(&fd);
    if (rc < 0)
        return rc;
    rc = kf_tree_write(transfer->folder, &manifest.files, obtain, transfer, err);
    if (kf_is_lack_of_room(rc)) {
        kf_remove_tree(transfer->folder);
        shrink_cache(transfer->host, INT64_MAX);
        transfer->uncached = true;
        rc = kf_tree_write(transfer->folder, &manifest.files, obtain, transfer, err);
    }
    /* At once, so that a test of the disk does not count this job's own files against it. */
    if (rc < 0)
        kf_remove_tree(transfer->folder);
    return rc;
}

/* Their list must fit in a result, beside the job's output. */
enum { MOST_ARTIFACTS = 10000 };

struct search {
    struct kf_transfer *transfer;
    struct kf_upload_set upload_set;
    struct kf_map seen; /* by path, since globs may overlap */
    int64_t bytes;
    size_t lost;

    const struct kf_artifact_glob *wanted;
    const char *pattern, *inside; /* the latter for what a matching folder holds */
    bool matched, overflowed;
};

/* The job fails for the first file that does not arrive, and the others go on. */
static void lose(struct search *search, struct kf_file *file, const char *why)
{
    struct kf_transfer *transfer = search->transfer;
    *file = (struct kf_file){file->path, .skipped = kf_arena_strdup(&transfer->arena, why)};
    if (!search->lost++)
        kf_error_set(&transfer->err, "%.300s: %s", file->path, why);
}

static enum kf_selection leave_out(struct search *search, const char *path, const char *why)
{
    struct kf_arena *arena = &search->transfer->arena;
    struct kf_file *file = &KF_PUSH(arena, &search->upload_set)->file;
    struct kf_buf shown = {0};
    kf_buf_put_printable(&shown, path, strlen(path), "");
    file->path = kf_buf_finish(&shown, arena).data;
    lose(search, file, why);
    return KF_LEAVE_OUT;
}

/* Why the file or folder cannot be sent, or NULL. */
static const char *why_unfit(struct search *search, const char *source)
{
    struct stat info;
    if (lstat(source, &info) < 0 ||
        ((S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) && access(source, R_OK) < 0))
        return strerrordesc_np(errno);
    int64_t size = S_ISREG(info.st_mode) ? info.st_size : 0;
    if (size > (int64_t)KF_MAX_WORKSPACE - search->bytes)
        return "with it the job's files are past the limit of 2 GiB";
    search->bytes += size;
    return NULL;
}

static enum kf_selection choose(void *context, const char *path, bool is_folder)
{
    (void)is_folder;
    struct search *search = context;
    struct kf_arena *arena = &search->transfer->arena;
    if (search->transfer->cancelled || search->overflowed)
        return KF_LEAVE_OUT;
    if (!kf_pattern_matches(search->pattern, path) && !kf_pattern_matches(search->inside, path))
        return KF_LOOK_INSIDE;
    search->matched = true;
    char *source = kf_arena_printf(arena, "%s/%s", search->wanted->folder, path);
    if (kf_map_get_text(&search->seen, source))
        return KF_LEAVE_OUT;
    kf_map_put_text(&search->seen, source, source);
    if ((search->overflowed = search->upload_set.count >= MOST_ARTIFACTS))
        return leave_out(search, path,
                         "with it and those after it, there are more files than the limit of "
                         "10,000; fetch an archive");
    const char *why = why_unfit(search, source);
    return why ? leave_out(search, path, why) : KF_TAKE;
}

/* Without empty and . parts, which no path has. */
static const char *tidy(struct kf_arena *arena, const char *glob)
{
    struct kf_strings parts = {0};
    while (*(glob += strspn(glob, "/"))) {
        const char *part = kf_arena_copy(arena, glob, strcspn(glob, "/"));
        if (!kf_text_equal(part, "."))
            *KF_PUSH(arena, &parts) = part;
        glob += strlen(part);
    }
    return parts.count ? kf_strings_join(arena, &parts, "/") : "*";
}

static void add_matches(struct search *search, const struct kf_artifact_glob *wanted)
{
    struct kf_arena *arena = &search->transfer->arena;
    struct kf_error err;
    search->wanted = wanted;
    search->pattern = tidy(arena, wanted->glob);
    search->inside = kf_arena_printf(arena, "%s/**", search->pattern);
    search->matched = false;
    if (kf_upload_set_add(arena, &search->upload_set, wanted->folder, "", choose, search, &err) < 0)
        leave_out(search, wanted->glob, err.text);
    else if (!search->matched && !search->overflowed)
        KF_PUSH(arena, &search->upload_set)->file =
            (struct kf_file){.path = wanted->glob, .skipped = "no file matches it"};
}

/* After a refusal, this finds out which files the coordinator will not take. */
static int send_singly(struct search *search, struct kf_files *files, struct kf_error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        struct kf_upload_set one = {.items = &search->upload_set.items[i], .count = 1};
        int rc = kf_blob_client_send(&search->transfer->blob_client, &one, err);
        if (rc == -E2BIG || rc == -EINVAL)
            lose(search, &files->items[i], err->text);
        else if (rc < 0)
            return rc;
    }
    return 0;
}

/* Under a small quota, the later files may have evicted the earlier ones. */
static int find_evicted(struct search *search, struct kf_files *files, struct kf_error *err)
{
    struct kf_transfer *transfer = search->transfer;
    struct kf_blob_list list = {0};
    KF_EACH (file, *files)
        if (kf_file_has_blob(file))
            *KF_PUSH(&transfer->arena, &list.blobs) = file->blob;
    if (list.blobs.count < 2)
        return 0;
    int rc =
        call(transfer, &transfer->arena, KF_MSG_BLOBS_MISSING, &kf_blob_list_table, &list, err);
    for (size_t i = 0; rc == 0 && i < list.blobs.count; i++)
        KF_EACH (file, *files)
            if (kf_file_has_blob(file) && kf_hash_equal(file->blob, list.blobs.items[i]))
                lose(search, file,
                     "the coordinator has no room for it beside the job's other files; raise "
                     "files_quota_gb in the inventory");
    return rc;
}

int kf_collect_artifacts(struct kf_transfer *transfer)
{
    struct search search = {.transfer = transfer};
    struct kf_files files;
    struct kf_error err;
    KF_EACH (wanted, transfer->globs)
        add_matches(&search, wanted);
    kf_map_done(&search.seen);
    int rc = kf_upload_set_seal(&transfer->arena, &search.upload_set, &files, &err);
    if (rc == 0) {
        rc = kf_blob_client_send(&transfer->blob_client, &search.upload_set, &err);
        if (rc == -E2BIG || rc == -EINVAL)
            rc = send_singly(&search, &files, &err);
    }
    if (rc < 0 || (rc = find_evicted(&search, &files, &err)) < 0)
        return kf_fail(&transfer->err, rc, "its files: %s", err.text);
    transfer->files = files;
    if (search.lost > 1)
        return kf_wrap(&transfer->err, -EIO, "%zu files", search.lost);
    return search.lost ? -EIO : 0;
}
