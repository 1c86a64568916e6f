#include "agent/stacks/fingerprint.h"

#include "agent/devices/gpus.h"
#include "common/clock.h"
#include "common/file.h"

#include <sys/stat.h>

/* Kept for a second: the agent asks after every job. */
static struct kf_hash machine(void)
{
    static struct kf_hash known;
    static int64_t expires_ms;
    if (kf_now_ms() < expires_ms)
        return known;
    struct kf_arena arena = {0};
    struct kf_strings facts = {0};
    *KF_PUSH(&arena, &facts) = KF_VERSION;
    const char *cpu = kf_file_read_small(&arena, "/sys/devices/system/cpu/modalias");
    /* Only the model: the feature flags that follow it come and go with the kernel. */
    const char *flags = cpu ? strstr(cpu, ":feature:") : NULL;
    if (flags)
        *KF_PUSH(&arena, &facts) = kf_arena_copy(&arena, cpu, (size_t)(flags - cpu));
    for (const struct kf_vendor *const *vendor = kf_vendors; *vendor; vendor++)
        (*vendor)->identify(&arena, &facts);
    const char *text = kf_strings_join(&arena, &facts, "\n");
    known = kf_hash_of(text, strlen(text));
    expires_ms = kf_now_ms() + KF_SECOND;
    kf_arena_done(&arena);
    return known;
}

struct kf_hash kf_fingerprint(const struct kf_strings *paths)
{
    struct kf_buf facts = {0};
    kf_buf_add(&facts, machine().bytes, sizeof(struct kf_hash));
    KF_EACH (path, *paths) {
        struct stat info;
        if (stat(*path, &info) < 0)
            info = (struct stat){0};
        /* Not the device's number, which can change at a reboot. */
        int64_t marks[] = {(int64_t)info.st_ino, info.st_size,        info.st_mtim.tv_sec,
                           info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
        kf_buf_add(&facts, marks, sizeof marks);
    }
    struct kf_hash hash = kf_hash_of(facts.data, facts.size);
    kf_buf_done(&facts);
    return hash;
}

static bool changed_since(const struct stat *info, int64_t wall_ms)
{
    /* Some file systems keep whole seconds, and none reads the clock exactly. */
    int64_t slack_ms = info->st_ctim.tv_nsec ? 20 : 2 * KF_SECOND;
    return info->st_ctim.tv_sec * KF_SECOND + info->st_ctim.tv_nsec / 1000000 + slack_ms >= wall_ms;
}

/* A missing path is as old as the nearest folder that it could have been removed from. A link on
 * the way counts too, since it may have been turned to older files. */
static bool path_older_than(struct kf_arena *arena, const char *path, int64_t wall_ms)
{
    bool found = false;
    for (; path[0] == '/' && path[1]; path = kf_path_folder(arena, path)) {
        struct stat info;
        if (!found && stat(path, &info) == 0) {
            found = true;
            if (changed_since(&info, wall_ms))
                return false;
        }
        if (lstat(path, &info) == 0 && S_ISLNK(info.st_mode) && changed_since(&info, wall_ms))
            return false;
    }
    return true;
}

bool kf_paths_older_than(const struct kf_strings *paths, int64_t wall_ms)
{
    struct kf_arena arena = {0};
    bool older = true;
    KF_EACH (path, *paths)
        older = older && path_older_than(&arena, *path, wall_ms);
    kf_arena_done(&arena);
    return older;
}
