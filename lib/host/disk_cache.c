#include "lib/host/disk_cache.h"

#include "common/file.h"
#include "proto/codec/pack.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ENTRIES = 512 };
/* An entry starts with a byte that msgpack never uses, and a checksum. Those of 0.1.0 do not. */
enum { MARK = 0xc1, HEAD = 1 + sizeof(struct kf_hash) };

static const char *path_of(struct kf_arena *arena, const struct kf_disk_cache_entry *entry)
{
    return kf_arena_printf(arena, "%s/%s/%s", entry->folder, entry->subfolder,
                           kf_hash_hex(entry->key).text);
}

bool kf_disk_cache_load(struct kf_arena *arena, const struct kf_disk_cache_entry *entry, void *ret)
{
    struct kf_bytes packed;
    if (kf_file_read(arena, path_of(arena, entry), 16 * KF_MIB, &packed, NULL) < 0)
        return false;
    const unsigned char *bytes = packed.data;
    if (packed.size > HEAD && bytes[0] == MARK) {
        packed = (struct kf_bytes){bytes + HEAD, packed.size - HEAD};
        if (memcmp(kf_hash_of(packed.data, packed.size).bytes, bytes + 1, HEAD - 1) != 0)
            return false;
    }
    return kf_unpack(arena, entry->table, packed, KF_REFUSE_UNKNOWN, ret, NULL) == 0;
}

static void make_room(const char *subfolder)
{
    DIR *folder = opendir(subfolder);
    if (!folder)
        return;
    char *oldest = NULL;
    time_t oldest_time = 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;
        if (fstatat(dirfd(folder), entry->d_name, &info, 0) < 0 || !S_ISREG(info.st_mode))
            continue;
        if (!count++ || info.st_mtime < oldest_time) {
            kf_replace(&oldest, entry->d_name);
            oldest_time = info.st_mtime;
        }
    }
    if (oldest && count >= MAX_ENTRIES)
        unlinkat(dirfd(folder), oldest, 0);
    free(oldest);
    closedir(folder);
}

void kf_disk_cache_save(const struct kf_disk_cache_entry *entry, const void *record)
{
    struct kf_arena arena = {0};
    const char *path = path_of(&arena, entry), *subfolder = kf_path_folder(&arena, path);
    if (kf_make_folders(subfolder, 0700, NULL) == 0) {
        make_room(subfolder);
        struct kf_bytes packed = kf_pack(&arena, entry->table, record);
        struct kf_buf whole = {0};
        kf_buf_putc(&whole, (char)MARK);
        kf_buf_add(&whole, kf_hash_of(packed.data, packed.size).bytes, HEAD - 1);
        kf_buf_add(&whole, packed.data, packed.size);
        kf_file_write(path, kf_buf_finish(&whole, &arena), 0600, NULL);
    }
    kf_arena_done(&arena);
}

void kf_disk_cache_remove(const struct kf_disk_cache_entry *entry)
{
    struct kf_arena arena = {0};
    unlink(path_of(&arena, entry));
    kf_arena_done(&arena);
}

struct kf_hash kf_hash_strings(const struct kf_strings *list)
{
    struct kf_buf joined = {0};
    KF_EACH (text, *list)
        kf_buf_add(&joined, *text, strlen(*text) + 1);
    struct kf_hash hash = kf_hash_of(kf_buf_text(&joined), joined.size);
    kf_buf_done(&joined);
    return hash;
}
