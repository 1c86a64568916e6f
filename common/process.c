#include "common/process.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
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

static bool read_to_end(int fd, int64_t deadline_ms, struct kf_buf *buf)
{
    for (int64_t left; (left = deadline_ms - kf_now_ms()) > 0 && buf->size < 16 * KF_MIB;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        ssize_t got = read(fd, kf_buf_reserve(buf, 4 * KF_KIB), 4 * KF_KIB);
        if (got == 0)
            return true;
        if (got > 0)
            kf_buf_advance(buf, (size_t)got);
    }
    return false;
}

int kf_spawn_and_read(struct kf_arena *arena, const struct kf_spawn *spawn, int timeout_ms,
                      struct kf_bytes *ret, struct kf_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return kf_fail_errno(err, "cannot run %s", spawn->argv[0]);
    struct kf_spawn piped = *spawn;
    piped.fds = (int[]){-1, ends[1]};
    piped.fd_count = 2;
    piped.new_session = true;
    pid_t pid;
    int rc = kf_spawn(&piped, &pid, err);
    close(ends[1]);
    int64_t deadline_ms = kf_now_ms() + timeout_ms;
    struct kf_buf output = {0};
    bool ended = rc == 0 && read_to_end(ends[0], deadline_ms, &output);
    close(ends[0]);
    *ret = kf_buf_finish(&output, arena);
    if (rc < 0)
        return rc;
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        ended = ended && kf_now_ms() < deadline_ms;
        if (!ended)
            kill(-pid, SIGKILL);
        kf_sleep_ms(1);
    }
    if (!ended)
        return kf_fail(err, -ETIMEDOUT, "%s did not finish in time", spawn->argv[0]);
    return status ? kf_fail(err, -EIO, "%s failed", spawn->argv[0]) : 0;
}

static int64_t parent_of(int64_t pid)
{
    char path[48], line[160];
    snprintf(path, sizeof path, "/proc/%lld/stat", (long long)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, line, sizeof line - 1);
    kf_close(&fd);
    line[KF_MAX(length, 0)] = '\0';
    const char *name_end = strrchr(line, ')'); /* "PID (NAME) S PARENT": a name may hold anything */
    return name_end && strlen(name_end) > 4 ? strtoll(name_end + 4, NULL, 10) : -1;
}

struct kf_ints kf_own_children(struct kf_arena *arena)
{
    struct kf_ints children = {0};
    DIR *proc = opendir("/proc");
    if (!proc)
        return children;
    int64_t self = getpid(), pid;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (kf_parse_int(entry->d_name, &pid) && parent_of(pid) == self)
            *KF_PUSH(arena, &children) = pid;
    closedir(proc);
    return children;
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

int kf_send_three_fds(int socket, struct kf_bytes data, const int fds[3])
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(3 * sizeof(int))];
    } control = {.room = {0}};
    control.header.cmsg_len = CMSG_LEN(3 * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.room + CMSG_LEN(0), fds, 3 * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data.data, data.size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}
