#include "agent/spool.h"

#include "common/file.h"
#include "common/log.h"
#include "common/map.h"
#include "common/ring.h"
#include "proto/messages/message.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_IN_MEMORY (64 * KF_MIB)
/* Compacting copies all that is live while the loop waits, so it is put off while that is much. */
#define QUICK_COPY (8 * KF_MIB)
#define LEAST_WASTE KF_MIB

/* On disk each entry is this and then `size` bytes. A size of 0 drops the token. */
struct header {
    struct kf_hash checksum; /* of all that follows it in the entry */
    struct kf_hash token;
    uint64_t size;
};

struct entry {
    struct kf_ring ring;
    struct kf_hash token;
    size_t size;     /* with its header */
    off_t offset;    /* in the file, unless it is unwritten */
    char *unwritten; /* the whole entry */
};

struct kf_spool {
    char *path;
    int fd;
    size_t quota, file_size, live_size, memory_size;
    struct kf_map by_token;
    struct kf_ring entries;
    bool failing;
    struct kf_error problem;
};

static struct kf_hash checksum_of(const char *entry, size_t size)
{
    return kf_hash_of(entry + sizeof(struct kf_hash), size - sizeof(struct kf_hash));
}

static char *encode(struct kf_hash token, struct kf_bytes data)
{
    struct header *header = kf_realloc(NULL, sizeof *header + data.size);
    header->token = token;
    header->size = data.size;
    if (data.size)
        memcpy(header + 1, data.data, data.size);
    header->checksum = checksum_of((char *)header, sizeof *header + data.size);
    return (char *)header;
}

static void mark_written(struct kf_spool *spool, struct entry *entry, size_t offset)
{
    spool->memory_size -= entry->unwritten ? entry->size : 0;
    free(entry->unwritten);
    entry->unwritten = NULL;
    entry->offset = (off_t)offset;
}

static bool remove_entry(struct kf_spool *spool, struct kf_hash token)
{
    struct entry *entry = kf_map_get(&spool->by_token, &token, sizeof token);
    if (!entry)
        return false;
    kf_map_remove(&spool->by_token, &token, sizeof token);
    kf_ring_remove(&entry->ring);
    mark_written(spool, entry, 0);
    spool->live_size -= entry->size;
    free(entry);
    return true;
}

static struct entry *add_entry(struct kf_spool *spool, struct kf_hash token, size_t size)
{
    struct entry *entry = kf_alloc(sizeof *entry);
    *entry = (struct entry){.token = token, .size = size, .offset = (off_t)spool->file_size};
    kf_map_put(&spool->by_token, &entry->token, sizeof token, entry);
    kf_ring_push_back(&spool->entries, &entry->ring);
    spool->live_size += size;
    return entry;
}

static void note_failure(struct kf_spool *spool, int rc)
{
    spool->failing = true;
    kf_error_set(&spool->problem, "cannot write %s: %s; results wait in memory", spool->path,
                 strerror(-rc));
}

/* After a failure nothing more is appended, since it would lie behind a torn entry. */
static bool append(struct kf_spool *spool, const char *entry, size_t size)
{
    int rc = spool->failing ? 0 : kf_write_all(spool->fd, entry, size);
    if (rc < 0)
        note_failure(spool, rc);
    if (!spool->failing)
        spool->file_size += size;
    return !spool->failing;
}

/* NULL if it cannot be read. */
static const char *read_entry(const struct kf_spool *spool, struct kf_arena *arena,
                              const struct entry *entry)
{
    if (entry->unwritten)
        return kf_arena_copy(arena, entry->unwritten, entry->size);
    char *bytes = kf_arena_alloc(arena, entry->size);
    return pread(spool->fd, bytes, entry->size, entry->offset) == (ssize_t)entry->size ? bytes
                                                                                       : NULL;
}

static int copy_entries(const struct kf_spool *spool, int fd)
{
    struct kf_arena arena = {0};
    int rc = 0;
    KF_RING_EACH (entry, &spool->entries, struct entry, ring) {
        const char *bytes = read_entry(spool, &arena, entry);
        if ((rc = bytes ? kf_write_all(fd, bytes, entry->size) : -EIO) < 0)
            break;
        kf_arena_reset(&arena);
    }
    kf_arena_done(&arena);
    return rc;
}

static void compact(struct kf_spool *spool)
{
    struct kf_buf name = {0};
    kf_buf_printf(&name, "%s.new", spool->path);
    const char *temporary = kf_buf_text(&name);
    /* With nothing to keep, the old file's room is given back first: the disk may be full. */
    if (spool->live_size == spool->memory_size) {
        unlink(spool->path);
        kf_close(&spool->fd);
    }
    int fd = open(temporary, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    int rc = fd < 0 ? kf_negative(-errno) : copy_entries(spool, fd);
    /* Nothing may have been written yet, so only this shows that the disk takes data again. */
    char *filler = encode((struct kf_hash){{0}}, (struct kf_bytes){0});
    if (rc == 0)
        rc = kf_write_all(fd, filler, sizeof(struct header));
    free(filler);
    if (rc == 0 && rename(temporary, spool->path) < 0)
        rc = kf_negative(-errno);
    if (rc < 0) {
        note_failure(spool, rc);
        unlink(temporary);
        kf_close(&fd);
    } else {
        kf_close(&spool->fd);
        spool->fd = fd;
        spool->failing = false;
        size_t offset = 0;
        KF_RING_EACH (entry, &spool->entries, struct entry, ring) {
            mark_written(spool, entry, offset);
            offset += entry->size;
        }
        spool->file_size = offset + sizeof(struct header);
    }
    kf_buf_done(&name);
}

/* Whether a sound entry with this header starts at the offset. */
static bool is_entry(const struct kf_spool *spool, size_t offset, const struct header *header,
                     struct kf_buf *buf)
{
    if (header->size > KF_MAX_MESSAGE)
        return false;
    size_t size = sizeof *header + header->size;
    char *bytes = kf_buf_reserve(buf, size);
    return pread(spool->fd, bytes, size, (off_t)offset) == (ssize_t)size &&
           kf_hash_equal(header->checksum, checksum_of(bytes, size));
}

/* Binary output is full of what could be a size, and checking each such place would take hours. */
static bool looks_like_checksum(struct kf_hash hash)
{
    size_t zeros = 0;
    for (size_t i = 0; i < sizeof hash.bytes; i++)
        zeros += !hash.bytes[i];
    return zeros < 6;
}

/* Where the first sound entry after `offset` starts, or 0. A damaged entry's size may be wrong, so
 * every place is tried. */
static size_t find_next_entry(const struct kf_spool *spool, size_t offset, struct kf_buf *buf)
{
    char window[16 * KF_KIB];
    struct header header;
    ssize_t got;
    for (offset++; (got = pread(spool->fd, window, sizeof window, (off_t)offset)) >=
                   (ssize_t)sizeof header;) {
        for (size_t at = 0; at + sizeof header <= (size_t)got; at++, offset++) {
            memcpy(&header, window + at, sizeof header);
            if (looks_like_checksum(header.checksum) && is_entry(spool, offset, &header, buf))
                return offset;
        }
    }
    return 0;
}

static void name_damage(const struct kf_spool *spool, size_t offset, struct kf_hash token)
{
    kf_log(KF_LOG_WARNING,
           "the entry at byte %zu of %s, for attempt %s, is damaged or cut short; its job runs "
           "again if need be",
           offset, spool->path, kf_hash_hex(token).text);
}

/* Gives whether there is damage between the entries. */
static bool load(struct kf_spool *spool)
{
    struct kf_buf buf = {0};
    struct header header;
    bool damaged = false;
    while (pread(spool->fd, &header, sizeof header, (off_t)spool->file_size) == sizeof header) {
        size_t next = spool->file_size + sizeof header + header.size;
        if (is_entry(spool, spool->file_size, &header, &buf)) {
            remove_entry(spool, header.token);
            if (header.size)
                add_entry(spool, header.token, sizeof header + header.size);
        } else {
            name_damage(spool, spool->file_size, header.token);
            if (!(next = find_next_entry(spool, spool->file_size, &buf)))
                break;
            damaged = true;
        }
        spool->file_size = next;
    }
    kf_buf_done(&buf);
    return damaged;
}

struct kf_spool *kf_spool_open(const char *path, size_t quota)
{
    struct kf_spool *spool = kf_alloc(sizeof *spool);
    spool->path = kf_strdup(path);
    spool->quota = quota;
    spool->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool damaged = spool->fd >= 0 && load(spool);
    if (spool->fd < 0 || ftruncate(spool->fd, (off_t)spool->file_size) < 0)
        note_failure(spool, -errno);
    else if (damaged)
        compact(spool);
    return spool;
}

void kf_spool_close(struct kf_spool *spool)
{
    kf_spool_recover(spool);
    KF_RING_EACH (entry, &spool->entries, struct entry, ring)
        remove_entry(spool, entry->token);
    kf_map_done(&spool->by_token);
    kf_close(&spool->fd);
    free(spool->path);
    free(spool);
}

void kf_spool_put(struct kf_spool *spool, struct kf_hash token, struct kf_bytes data)
{
    remove_entry(spool, token);
    struct entry *entry = add_entry(spool, token, sizeof(struct header) + data.size);
    char *bytes = encode(token, data);
    if (append(spool, bytes, entry->size)) {
        free(bytes);
        return;
    }
    entry->unwritten = bytes;
    spool->memory_size += entry->size;
}

void kf_spool_drop(struct kf_spool *spool, struct kf_hash token)
{
    if (!remove_entry(spool, token))
        return;
    char *bytes = encode(token, (struct kf_bytes){0});
    if (append(spool, bytes, sizeof(struct header))) {
        size_t waste = spool->file_size - spool->live_size;
        if (waste > KF_MAX(spool->live_size, KF_MIN(LEAST_WASTE, spool->quota)) &&
            (spool->live_size < QUICK_COPY || waste > spool->quota))
            compact(spool);
    }
    free(bytes);
}

struct kf_bytes kf_spool_get(const struct kf_spool *spool, struct kf_arena *arena,
                             struct kf_hash token)
{
    const struct entry *entry = kf_map_get(&spool->by_token, &token, sizeof token);
    const char *bytes = entry ? read_entry(spool, arena, entry) : NULL;
    if (!bytes)
        return (struct kf_bytes){0};
    if (memcmp(bytes, checksum_of(bytes, entry->size).bytes, sizeof(struct kf_hash)) != 0) {
        name_damage(spool, (size_t)entry->offset, token);
        return (struct kf_bytes){0};
    }
    return (struct kf_bytes){bytes + sizeof(struct header), entry->size - sizeof(struct header)};
}

struct kf_hashes kf_spool_tokens(const struct kf_spool *spool, struct kf_arena *arena)
{
    struct kf_hashes tokens = {0};
    KF_RING_EACH (entry, &spool->entries, struct entry, ring)
        *KF_PUSH(arena, &tokens) = entry->token;
    return tokens;
}

bool kf_spool_full(const struct kf_spool *spool)
{
    return spool->live_size >= spool->quota || spool->memory_size >= MAX_IN_MEMORY;
}

const char *kf_spool_problem(const struct kf_spool *spool)
{
    return spool->failing ? spool->problem.text : NULL;
}

void kf_spool_recover(struct kf_spool *spool)
{
    if (spool->failing)
        compact(spool);
}
