#include "agent/process/children.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SWEEP_MS = 50, CLOSE_MS = 3000 };

struct known_child {
    struct kf_ring ring;
    pid_t pid;
    bool ours;      /* as opposed to there before the agent began */
    char *removing; /* the folder that it was started to remove, if any */
};

struct kf_children {
    struct kf_ring known, dismissed;
    struct kf_ring killed_removers; /* whose work is taken up again */
    struct event *on_child;
    int64_t sweep_ms;
};

static struct known_child *find(const struct kf_children *children, pid_t pid)
{
    KF_RING_EACH (child, &children->known, struct known_child, ring)
        if (child->pid == pid)
            return child;
    return NULL;
}

static void remember(struct kf_children *children, pid_t pid, bool ours)
{
    struct known_child *child = kf_alloc(sizeof *child);
    *child = (struct known_child){.pid = pid, .ours = ours};
    kf_ring_push_back(&children->known, &child->ring);
}

static void forget(struct known_child *child)
{
    kf_ring_remove(&child->ring);
    free(child->removing);
    free(child);
}

static void reap(evutil_socket_t signal_number, short what, void *context)
{
    struct kf_children *children = context;
    int status;
    (void)signal_number, (void)what;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        struct known_child *child = find(children, pid);
        if (WIFSTOPPED(status)) {
            /* Jobs would wait for ever on a supervisor or a fork server that is stopped. */
            if (child && child->ours)
                kill(pid, SIGCONT);
        } else if (child && child->removing && WIFSIGNALED(status)) {
            kf_ring_remove(&child->ring);
            kf_ring_push_back(&children->killed_removers, &child->ring);
        } else if (child) {
            forget(child);
        }
    }
}

void kf_children_open(struct kf_agent_host *host)
{
    struct kf_children *children = host->children = kf_alloc(sizeof *children);
    prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
    struct kf_ints earlier = kf_own_children(&host->arena);
    KF_EACH (pid, earlier)
        remember(children, (pid_t)*pid, false);
    children->on_child = evsignal_new(host->base, SIGCHLD, reap, children);
    event_add(children->on_child, NULL);
}

/* A worker's supervisor becomes our child when its fork server stops. */
static bool is_supervisor(struct kf_arena *arena, int64_t pid)
{
    const char *path = kf_arena_printf(arena, "/proc/%lld/cmdline", (long long)pid);
    return kf_text_equal(kf_file_read_small(arena, path), KF_WORKER_SUPERVISOR);
}

/* Gives how many it found; with `all`, our own children count too, though they are left alone. */
static size_t kill_orphans(struct kf_children *children, bool all)
{
    struct kf_arena arena = {0};
    reap(SIGCHLD, 0, children);
    struct kf_ints pids = kf_own_children(&arena);
    size_t count = 0;
    KF_EACH (pid, pids) {
        const struct known_child *known = find(children, (pid_t)*pid);
        bool orphan = !known && !is_supervisor(&arena, *pid);
        if (orphan)
            kill((pid_t)*pid, SIGKILL);
        count += orphan || (all && (!known || known->ours));
    }
    kf_arena_done(&arena);
    return count;
}

static void release(struct kf_supervisor *supervisor)
{
    kf_ring_remove(&supervisor->ring);
    kf_fd_watch_close(&supervisor->fd_watch);
    free(supervisor);
}

void kf_children_advance(struct kf_agent_host *host)
{
    struct kf_children *children = host->children;
    bool orphans = false;
    KF_RING_EACH (supervisor, &children->dismissed, struct kf_supervisor, ring) {
        if (!supervisor->busy)
            release(supervisor);
        else
            orphans |= kf_supervisor_gone(supervisor);
    }
    if (!orphans) {
        children->sweep_ms = 0;
        return;
    }
    /* Not at once: a dying process closes its socket before it hands over its children. */
    int64_t now = kf_now_ms();
    bool due = children->sweep_ms && now >= children->sweep_ms;
    if (due && !kill_orphans(children, false))
        KF_RING_EACH (supervisor, &children->dismissed, struct kf_supervisor, ring)
            if (kf_supervisor_gone(supervisor))
                release(supervisor);
    if (due || !children->sweep_ms)
        children->sweep_ms = now + SWEEP_MS;
    kf_wake_at(host, children->sweep_ms);
}

void kf_children_close(struct kf_agent_host *host)
{
    struct kf_children *children = host->children;
    KF_RING_EACH (supervisor, &children->dismissed, struct kf_supervisor, ring)
        release(supervisor);
    for (int64_t end = kf_now_ms() + CLOSE_MS; kill_orphans(children, true) && kf_now_ms() < end;)
        kf_sleep_ms(5);
    KF_RING_EACH (child, &children->known, struct known_child, ring)
        forget(child);
    KF_RING_EACH (child, &children->killed_removers, struct known_child, ring)
        forget(child);
    event_free(children->on_child);
    free(children);
    host->children = NULL;
}

int kf_children_spawn(struct kf_agent_host *host, struct kf_spawn *spawn, pid_t *ret,
                      struct kf_error *err)
{
    spawn->new_session = true;
    spawn->folder = "/";
    int rc = kf_spawn(spawn, ret, err);
    if (rc == 0)
        remember(host->children, *ret, true);
    return rc;
}

void kf_children_kill(struct kf_agent_host *host, pid_t pid)
{
    if (find(host->children, pid))
        kill(-pid, SIGKILL);
}

/* /proc/self/exe is this very program, even after the file has been replaced. */
static int spawn_self(struct kf_agent_host *host, const char *mode, const char *argument,
                      const int *fds, size_t fd_count, pid_t *ret, struct kf_error *err)
{
    char *argv[] = {"kfleet", "supervise", (char *)mode, (char *)argument, NULL};
    struct kf_spawn spawn = {
        .path = "/proc/self/exe", .argv = argv, .fds = fds, .fd_count = fd_count};
    return kf_children_spawn(host, &spawn, ret, err);
}

static void start_remover(struct kf_agent_host *host, const char *path)
{
    pid_t pid;
    if (spawn_self(host, "remove", path, NULL, 0, &pid, NULL) < 0)
        kf_remove_tree(path);
    else
        find(host->children, pid)->removing = kf_strdup(path);
}

void kf_children_tick(struct kf_agent_host *host)
{
    KF_RING_EACH (child, &host->children->killed_removers, struct known_child, ring) {
        start_remover(host, child->removing);
        forget(child);
    }
}

void kf_children_discard(struct kf_agent_host *host, const char *path)
{
    struct kf_arena arena = {0};
    const char *trash = kf_arena_printf(&arena, "%s/trash", host->folder);
    const char *aside = kf_arena_printf(&arena, "%s/%s", trash, kf_hash_hex(kf_hash_random()).text);
    if (kf_make_folders(trash, 0700, NULL) < 0 || rename(path, aside) < 0)
        kf_remove_tree(path);
    else
        start_remover(host, aside);
    kf_arena_done(&arena);
}

static void on_packet(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct kf_supervisor *supervisor = context;
    ssize_t got = recv(fd, &supervisor->ending, sizeof supervisor->ending, 0);
    if (got == sizeof supervisor->ending) {
        supervisor->ended = true;
        supervisor->busy = false;
    } else if (got >= 0 || (errno != EAGAIN && errno != EINTR)) {
        kf_fd_watch_close(&supervisor->fd_watch);
    }
}

int kf_supervisor_open(struct kf_agent_host *host, struct kf_supervisor **ret, int *ret_fd,
                       struct kf_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return kf_fail_errno(err, "cannot make a socket");
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){KF_MAX_ORDER / 2}, sizeof(int));
    *ret = kf_alloc(sizeof **ret);
    kf_fd_watch_open(&(*ret)->fd_watch, host, ends[0], on_packet, *ret);
    *ret_fd = ends[1];
    return 0;
}

int kf_supervisor_start(struct kf_agent_host *host, const int streams[3],
                        struct kf_supervisor **ret, struct kf_error *err)
{
    int fds[] = {streams[0], streams[1], streams[2], -1};
    int rc = kf_supervisor_open(host, ret, &fds[KF_SUPERVISOR_FD], err);
    if (rc == 0)
        rc = spawn_self(host, "commands", NULL, fds, KF_COUNT(fds), &(pid_t){0}, err);
    kf_close(&fds[KF_SUPERVISOR_FD]);
    if (rc < 0)
        kf_supervisor_dismiss(host, ret, NULL);
    return rc;
}

int kf_supervisor_order(struct kf_supervisor *supervisor, const struct kf_order *order,
                        struct kf_error *err)
{
    struct kf_buf packet = {0};
    kf_pack_into(&packet, &kf_order_table, order);
    int rc = 0;
    if (send(supervisor->fd_watch.fd, packet.data, packet.size, MSG_NOSIGNAL) < 0)
        rc = kf_fail_errno(err, "cannot pass the command to its supervisor");
    kf_buf_done(&packet);
    supervisor->busy = rc == 0;
    supervisor->ended = false;
    return rc;
}

void kf_supervisor_signal(struct kf_supervisor *supervisor, int number)
{
    if (!kf_supervisor_gone(supervisor))
        send(supervisor->fd_watch.fd, &(unsigned char){(unsigned char)number}, 1, MSG_NOSIGNAL);
}

void kf_supervisor_dismiss(struct kf_agent_host *host, struct kf_supervisor **supervisor,
                           const void *owner)
{
    struct kf_supervisor *leaving = *supervisor;
    if (!leaving)
        return;
    *supervisor = NULL;
    if (!kf_supervisor_gone(leaving))
        shutdown(leaving->fd_watch.fd, SHUT_WR);
    leaving->owner = owner;
    kf_ring_push_back(&host->children->dismissed, &leaving->ring);
    kf_wake_at(host, 0);
}

bool kf_children_remain(const struct kf_agent_host *host, const void *owner)
{
    KF_RING_EACH (supervisor, &host->children->dismissed, struct kf_supervisor, ring)
        if (supervisor->owner == owner && supervisor->busy)
            return true;
    return false;
}

const char *kf_process_end_describe(struct kf_arena *arena, const struct kf_process_end *ending)
{
    if (!WIFSIGNALED(ending->status))
        return kf_arena_printf(arena, "exited with status %d", WEXITSTATUS(ending->status));
    int number = WTERMSIG(ending->status);
    const char *name = sigabbrev_np(number);
    if (!name)
        return kf_arena_printf(arena, "was killed by signal %d", number);
    return kf_arena_printf(arena, "was killed by SIG%s (%s)", name,
                           number == SIGKILL ? "perhaps for lack of memory" : sigdescr_np(number));
}
