#include "common/process.h"

#include "common/file.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <unistd.h>

static void arrange_fds(posix_spawn_file_actions_t *actions, const struct kf_spawn *spawn)
{
    int count = (int)KF_MAX(spawn->fd_count, 3), spare = count;
    for (size_t i = 0; i < spawn->fd_count; i++)
        spare = KF_MAX(spare, spawn->fds[i] + 1);
    /* Each goes by way of a spare number, since its place may be another's source. */
    for (int i = 0; i < (int)spawn->fd_count; i++)
        if (spawn->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spawn->fds[i], spare + i);
    for (int i = 0; i < count; i++) {
        if (i < (int)spawn->fd_count && spawn->fds[i] >= 0)
            posix_spawn_file_actions_adddup2(actions, spare + i, i);
        else
            posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(actions, count);
}

int kf_spawn(const struct kf_spawn *spawn, pid_t *ret, struct kf_error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    arrange_fds(&actions, spawn);
    if (spawn->folder)
        posix_spawn_file_actions_addchdir_np(&actions, spawn->folder);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  (spawn->new_session ? POSIX_SPAWN_SETSID : 0)));

    const char *path = spawn->path ? spawn->path : spawn->argv[0];
    int failure = posix_spawnp(ret, path, &actions, &attributes, spawn->argv,
                               spawn->envp ? spawn->envp : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? kf_fail_errno(err, "cannot run %s", path) : 0;
}

const char *kf_own_path(struct kf_arena *arena)
{
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    return length > 0 ? kf_arena_copy(arena, path, (size_t)length) : NULL;
}

void kf_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
