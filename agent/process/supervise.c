/* The supervisor process. As a subreaper it inherits every orphan of its job, so it need only kill
 * its own children until it has none. */
#include "agent/process/supervise.h"

#include "agent/process/container.h"
#include "common/file.h"
#include "common/process.h"
#include "common/text.h"
#include "common/variables.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const struct kf_field kf_container_fields[] = {{KF_FIELD(kf_container, run)},
                                                      {KF_FIELD(kf_container, remove)},
                                                      {KF_FIELD(kf_container, socket)}};
static KF_TABLE(kf_container);

static const struct kf_field kf_order_fields[] = {
    {KF_FIELD(kf_order, command), .flags = KF_REQUIRED},
    {KF_FIELD(kf_order, variables)},
    {KF_FIELD(kf_order, folder)},
    {KF_FIELD(kf_order, joined)},
    {KF_FIELD(kf_order, inherits)},
    {KF_FIELD_STRUCT(kf_order, container, kf_container)},
};
KF_TABLE(kf_order);

struct kf_order kf_order_of(struct kf_invocation launch)
{
    return (struct kf_order){launch.words, launch.variables, launch.folder,
                             .container = launch.container};
}

enum { GRACE_MS = 1000 }; /* between a job's SIGTERM and the agent's own, at most */

struct child {
    pid_t pid; /* 0 once it has been reaped */
    double started_ms;
    struct kf_process_end ending;
};

double kf_precise_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Gives whether any child is left. */
static bool reap(struct child *child)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid != child->pid)
            continue;
        child->pid = 0;
        child->ending.status = status;
        child->ending.wall_ms = kf_precise_ms() - child->started_ms;
    }
    return pid == 0;
}

/* Sleeps until a child ends or `fd` (-1: none) is readable, and gives whether it is. */
static bool await(int signals, int fd, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = signals, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    struct signalfd_siginfo info;
    if (poll(fds, 2, timeout_ms) > 0 && fds[0].revents && read(signals, &info, sizeof info) < 0)
        return false;
    return fds[1].revents;
}

static void kill_children(void)
{
    struct kf_arena arena = {0};
    struct kf_ints children = kf_own_children(&arena);
    KF_EACH (pid, children) {
        /* A whole group at once catches those that fork faster than /proc can be read. */
        pid_t group = getpgid((pid_t)*pid);
        if (group > 1 && getsid((pid_t)*pid) != getsid(0))
            kill(-group, SIGKILL);
        kill((pid_t)*pid, SIGKILL);
    }
    kf_arena_done(&arena);
}

/* False if the agent has dismissed us instead. */
static bool pass_on_signal(pid_t pid)
{
    unsigned char number;
    if (recv(KF_SUPERVISOR_FD, &number, 1, 0) != 1)
        return false;
    if (kill(-pid, number) < 0)
        kill(pid, number);
    return true;
}

static void kill_until_none_is_left(int signals, struct child *child)
{
    for (int pause_ms = 1; reap(child); pause_ms = KF_MIN(2 * pause_ms, 500)) {
        kill_children();
        await(signals, -1, pause_ms);
    }
}

static void kill_all(int signals)
{
    kill_until_none_is_left(signals, &(struct child){0});
}

/* Whether the job died of SIGTERM, or we got one too, as when a machine shuts down. */
static bool was_terminated(int status)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    return sigtimedwait(&term, NULL, &(struct timespec){0}) == SIGTERM ||
           (WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) == SIGTERM;
}

static void wait_and_kill(int signals, struct child *child)
{
    bool left = child->pid != 0, dismissed = false;
    while (left && !dismissed && (left = reap(child)) && child->pid)
        dismissed = await(signals, KF_SUPERVISOR_FD, -1) && !pass_on_signal(child->pid);
    if (left)
        kill_until_none_is_left(signals, child);
    /* The agent's SIGTERM may be about to come, and then it dismisses us and gives the job back. */
    if (was_terminated(child->ending.status))
        poll(&(struct pollfd){.fd = KF_SUPERVISOR_FD, .events = POLLRDHUP}, 1, GRACE_MS);
    send(KF_SUPERVISOR_FD, &child->ending, sizeof child->ending, MSG_NOSIGNAL);
}

static int exec_command(char **argv, char **envp, const struct kf_order *order)
{
    const char *folder = order->folder;
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_PDEATHSIG, (long)SIGKILL); /* in case the agent is killed along with us */
    if (order->joined && dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
        return errno;
    if (setsid() >= 0 && (!folder || chdir(folder) == 0) && !sigprocmask(SIG_SETMASK, &none, NULL))
        execvpe(argv[0], argv, envp);
    return errno;
}

/* posix_spawn would reset 64 signals for each job. This process has one thread, no handler and
 * nothing ignored, and only its three streams stay open across an exec. */
static int launch(char **argv, char **envp, const struct kf_order *order, pid_t *ret)
{
    static volatile int failure;
    failure = 0;
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0) {
        failure = exec_command(argv, envp, order);
        _exit(127);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (pid < 0)
        return -errno;
    if (failure)
        waitpid(pid, NULL, 0);
    *ret = pid;
    return -failure;
}

static int start(struct kf_arena *arena, struct kf_bytes packet, int signals, struct child *child)
{
    struct kf_order order;
    if (kf_unpack(arena, &kf_order_table, packet, KF_REFUSE_UNKNOWN, &order, NULL) < 0)
        return -EINVAL;
    if (order.container.socket) {
        child->ending = kf_container_run(arena, order, signals, kill_all);
        return 0;
    }
    for (char **entry = environ; order.inherits && *entry; entry++)
        if (!kf_variables_get(&order.variables, *entry))
            *KF_PUSH(arena, &order.variables) = kf_arena_strdup(arena, *entry);
    /* The program is looked for on our PATH, not the one that it is given. */
    setenv("PATH", kf_text_or(kf_variables_get(&order.variables, "PATH"), ""), 1);
    return launch(kf_strings_vector(arena, &order.command),
                  kf_strings_vector(arena, &order.variables), &order, &child->pid);
}

static void run_commands(int signals)
{
    static char packet[KF_MAX_ORDER];
    struct kf_arena arena = {0};
    fcntl(KF_SUPERVISOR_FD, F_SETFD, FD_CLOEXEC);
    for (ssize_t size; (size = recv(KF_SUPERVISOR_FD, packet, sizeof packet, 0)) > 0;) {
        struct child child = {0};
        /* The last job may have left the pipes, which all share, non-blocking. */
        ioctl(STDOUT_FILENO, FIONBIO, &(int){0});
        ioctl(STDERR_FILENO, FIONBIO, &(int){0});
        child.started_ms = kf_precise_ms();
        int rc = start(&arena, (struct kf_bytes){packet, (size_t)size}, signals, &child);
        if (rc < 0)
            child = (struct child){.ending.start_error = -rc};
        wait_and_kill(signals, &child);
        kf_arena_reset(&arena);
    }
    kf_arena_done(&arena);
}

static int print_sha256(const char *path)
{
    static unsigned char chunk[256 * KF_KIB];
    unsigned char digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof digest + 1];
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    int fd = open(path, O_RDONLY);
    ssize_t got = -1;
    while (fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0)
        crypto_hash_sha256_update(&state, chunk, (size_t)got);
    if (got < 0)
        perror(path);
    kf_close(&fd);
    crypto_hash_sha256_final(&state, digest);
    return got < 0 || puts(sodium_bin2hex(hex, sizeof hex, digest, sizeof digest)) < 0;
}

/* Any other failure may not be a job's too, since a stack can bring its own libcuda. */
static int test_cuda(void)
{
    enum { SYSTEM_NOT_READY = 802 };
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library ? dlsym(library, "cuInit") : NULL;
    int (*init)(unsigned flags);
    memcpy(&init, &symbol, sizeof init);
    return symbol && init(0) == SYSTEM_NOT_READY ? KF_EXIT_CUDA_NOT_READY : 0;
}

/* If we are stopped, the kernel continues us as soon as the agent speaks, dismisses us or dies. */
static void continue_on_input(void)
{
    fcntl(KF_SUPERVISOR_FD, F_SETOWN, getpid());
    fcntl(KF_SUPERVISOR_FD, F_SETSIG, SIGCONT);
    ioctl(KF_SUPERVISOR_FD, FIOASYNC, &(int){1});
}

/* Only the agent ends a supervisor: a signal meant for a job must not set that job free. */
static int take_signals(void)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int kf_supervise_main(int argc, char **argv)
{
    prctl(PR_SET_NAME, "kfleet"); /* rather than "exe" */
    if (argc == 2 && kf_text_equal(argv[0], "remove"))
        return kf_remove_tree(argv[1]) < 0;
    if (argc == 2 && kf_text_equal(argv[0], "sha256"))
        return print_sha256(argv[1]);
    if (argc == 2 && kf_text_equal(argv[0], "survey"))
        _exit(kf_container_survey(argv[1]) < 0);
    bool inside = argc == 3 && kf_text_equal(argv[0], "inside");
    if (inside && kf_container_enter(argv[1], argv[2]) < 0)
        _exit(1);
    if (argc == 1 && kf_text_equal(argv[0], "cuda"))
        return test_cuda();
    int64_t pid = 0;
    bool worker = argc == 2 && kf_text_equal(argv[0], "worker") && kf_parse_int(argv[1], &pid);
    if (!worker && !inside && !(argc == 1 && kf_text_equal(argv[0], "commands"))) {
        fputs("kfleet: only the agent starts `supervise`\n", stderr);
        return 2;
    }
    int signals = take_signals();
    if (signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L) < 0) {
        perror("kfleet: cannot supervise");
        return 1;
    }
    continue_on_input();
    if (worker)
        wait_and_kill(signals, &(struct child){.pid = (pid_t)pid});
    else
        run_commands(signals);
    /* A SIGCONT would cancel the stop that the leak checker waits for as we exit. */
    ioctl(KF_SUPERVISOR_FD, FIOASYNC, &(int){0});
    close(signals);
    return 0;
}
