#include "agent/process/leftovers.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_MS = 3000, PAUSE_MS = 5 };

static bool is_zombie(int64_t pid)
{
    struct kf_arena arena = {0};
    const char *status =
        kf_file_read_small(&arena, kf_arena_printf(&arena, "/proc/%lld/status", (long long)pid));
    bool zombie = !status || strstr(status, "\nState:\tZ");
    kf_arena_done(&arena);
    return zombie;
}

/* Gives how many were alive. */
static size_t kill_marked(rlim_t mark)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return 0;
    size_t count = 0;
    int64_t pid;
    struct rlimit limit;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (kf_parse_int(entry->d_name, &pid) && pid != getpid() &&
            prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &limit) == 0 && limit.rlim_cur == mark &&
            kill((pid_t)pid, SIGKILL) == 0)
            count += !is_zombie(pid);
    closedir(proc);
    return count;
}

void kf_leftovers_kill(int lock_fd)
{
    struct stat file;
    struct rlimit limit;
    if (fstat(lock_fd, &file) < 0 || getrlimit(RLIMIT_LOCKS, &limit) < 0)
        return;
    const uint64_t identity[] = {file.st_dev, file.st_ino};
    uint64_t bits;
    memcpy(&bits, kf_hash_of(identity, sizeof identity).bytes, sizeof bits);
    limit.rlim_cur = bits >> 2 | UINT64_C(1) << 62;
    size_t found = 0;
    for (int64_t end = kf_now_ms() + PATIENCE_MS; kf_now_ms() < end && kill_marked(limit.rlim_cur);
         found++)
        kf_sleep_ms(PAUSE_MS);
    if (found)
        kf_log(KF_LOG_WARNING, "killed the processes that an earlier agent left behind");
    if (setrlimit(RLIMIT_LOCKS, &limit) < 0)
        kf_log(KF_LOG_WARNING, "the hard limit on file locks is not unlimited, so the next agent "
                               "cannot find the processes that this one may leave");
}
