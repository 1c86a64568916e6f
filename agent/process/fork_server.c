#include "agent/process/fork_server.h"

#include "agent/process/children.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "lib/host/python.h"
#include "proto/codec/json_codec.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

struct greeting {
    bool ready;
    const char *error;
};
static const struct kf_field greeting_fields[] = {{KF_FIELD(greeting, ready)},
                                                  {KF_FIELD(greeting, error)}};
static KF_TABLE(greeting);

struct fork_order {
    const char *device, *gpu_id, *pci_address;
    struct kf_strings variables, supervisor;
};
static const struct kf_field fork_order_fields[] = {
    {KF_FIELD(fork_order, device)},      {KF_FIELD(fork_order, gpu_id)},
    {KF_FIELD(fork_order, pci_address)}, {KF_FIELD(fork_order, variables)},
    {KF_FIELD(fork_order, supervisor)},
};
static KF_TABLE(fork_order);

struct process {
    struct kf_ring ring;
    struct kf_fork_server *server;
    const struct kf_gpu *gpu;         /* of its container */
    struct kf_supervisor *supervisor; /* of its container */
    pid_t pid;                        /* on the host */
    int64_t started_ms;
    bool ready;
    struct kf_fd_watch fd_watch;
    struct kf_capture capture;
    struct kf_transcript output;
};

static void stop(struct process *process)
{
    struct kf_fork_server *server = process->server;
    if (process->pid)
        kf_children_kill(server->host, process->pid);
    kf_supervisor_dismiss(server->host, &process->supervisor, NULL);
    kf_fd_watch_close(&process->fd_watch);
    kf_fd_watch_close(&process->capture.fd_watch);
    kf_transcript_done(&process->output);
    kf_ring_remove(&process->ring);
    free(process);
    if (kf_ring_empty(&server->processes)) {
        server->generation = 0;
        server->ready = false;
    }
}

void kf_fork_server_stop(struct kf_fork_server *server)
{
    KF_RING_EACH (process, &server->processes, struct process, ring)
        stop(process);
    kf_replace(&server->failure, NULL);
}

/* If another GPU's container works, the fault is not the stack's. */
static void give_up(struct process *process, const char *why)
{
    struct kf_fork_server *server = process->server;
    stop(process);
    if (server->ready) {
        kf_log(KF_LOG_WARNING, "%s", why);
        return;
    }
    kf_fork_server_stop(server);
    kf_replace(&server->failure, why);
}

static void poll_process(struct process *process)
{
    struct kf_arena arena = {0};
    const char *python = process->server->launcher->python;
    const struct kf_supervisor *supervisor = process->supervisor;
    char packet[4096];
    struct greeting greeting = {0};
    ssize_t size = recv(process->fd_watch.fd, packet, sizeof packet, 0);
    /* Dying with our request unread resets the socket, but what it said can still be read. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(process->fd_watch.fd, packet, sizeof packet, 0);
    if (size > 0)
        kf_json_parse(&arena, &greeting_table, (struct kf_bytes){packet, (size_t)size}, &greeting,
                      NULL);
    process->ready |= greeting.ready;
    process->server->ready |= greeting.ready;
    bool ended = size == 0 || (supervisor && supervisor->ended);
    if (greeting.error) {
        give_up(process, greeting.error);
    } else if (ended && process->ready) {
        kf_log(KF_LOG_WARNING, "the fork server of %s has died", python);
        stop(process);
    } else if (ended) {
        kf_capture_drain(&process->capture);
        const char *said = kf_transcript_last_line(&process->output, &arena);
        if (supervisor && supervisor->ending.start_error)
            said = kf_arena_printf(&arena, ": %s", strerror(supervisor->ending.start_error));
        give_up(process,
                supervisor && supervisor->ending.container_failed
                    ? kf_arena_printf(&arena, "the container failed%s", said)
                    : kf_arena_printf(&arena,
                                      "%s ended before it had imported PyTorch%s; check that "
                                      "`import torch` works in it",
                                      python, said));
    } else if (!process->ready && kf_now_ms() - process->started_ms > KF_START_LIMIT_MS) {
        give_up(process, kf_arena_printf(&arena, "%s did not import PyTorch within %d s", python,
                                         KF_START_LIMIT_MS / 1000));
    }
    kf_arena_done(&arena);
}

void kf_fork_server_poll(struct kf_fork_server *server)
{
    KF_RING_EACH (process, &server->processes, struct process, ring) {
        poll_process(process);
        if (!server->generation)
            return;
    }
}

static void on_readable(evutil_socket_t fd, short what, void *process)
{
    (void)fd, (void)what;
    poll_process(process);
}

static int start_on_host(struct process *process, struct kf_arena *arena, const char *zip,
                         int socket, int output, struct kf_error *err)
{
    /* For its supervisors: behind a wrapper it may find neither our path nor our process. */
    int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    struct kf_spawn spawn =
        kf_launch_python(arena, process->server->launcher, (const char *[]){zip, NULL});
    spawn.fds = (int[]){-1, output, output, socket, self};
    spawn.fd_count = 5;
    int rc = kf_children_spawn(process->server->host, &spawn, &process->pid, err);
    kf_close(&self);
    return rc;
}

static int start_in_image(struct process *process, struct kf_arena *arena, const char *zip,
                          int socket, int output, struct kf_error *err)
{
    const struct kf_launcher *launcher = process->server->launcher;
    const char *words[] = {launcher->python, zip, "contained"};
    const char *image = kf_arena_printf(arena, "KFLEET_IMAGE=%s", launcher->image->id);
    struct kf_invocation wanted = {
        {words, KF_COUNT(words), 0}, {&image, 1, 0}, "/", .gpu = process->gpu};
    struct kf_order order = kf_order_of(kf_launch(arena, launcher, wanted));
    int rc = kf_supervisor_start(process->server->host, (int[]){socket, output, output},
                                 &process->supervisor, err);
    return rc < 0 ? rc : kf_supervisor_order(process->supervisor, &order, err);
}

static struct process *start(struct kf_fork_server *server, const struct kf_gpu *gpu,
                             struct kf_arena *arena, struct kf_error *err)
{
    static int64_t generations;
    struct kf_agent_host *host = server->host;
    const char *zip = kf_worker_archive(arena, host->folder, err);
    int ends[2];
    if (!zip)
        return NULL;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        kf_fail_errno(err, "cannot make a socket");
        return NULL;
    }
    struct process *process = kf_alloc(sizeof *process);
    *process = (struct process){.server = server, .gpu = gpu, .started_ms = kf_now_ms()};
    kf_ring_push_back(&server->processes, &process->ring);
    kf_fd_watch_open(&process->fd_watch, host, ends[0], on_readable, process);
    process->capture.sink = &process->output;
    server->started_ms = process->started_ms;
    if (!server->generation) {
        server->started_wall_ms = kf_wall_ms();
        server->generation = ++generations;
    }
    int output = kf_capture_open(&process->capture, host, err), rc = output;
    if (rc >= 0)
        rc = (server->launcher->image ? start_in_image : start_on_host)(process, arena, zip,
                                                                        ends[1], output, err);
    kf_close(&output);
    close(ends[1]);
    kf_replace(&server->failure, NULL);
    if (rc < 0)
        stop(process);
    return rc < 0 ? NULL : process;
}

static struct process *process_for(struct kf_fork_server *server, const struct kf_gpu *gpu,
                                   struct kf_arena *arena, struct kf_error *err)
{
    kf_fork_server_poll(server);
    KF_RING_EACH (process, &server->processes, struct process, ring)
        if (!server->launcher->image || process->gpu == gpu)
            return process;
    return start(server, gpu, arena, err);
}

int kf_fork_server_fork(struct kf_fork_server *server, const struct kf_gpu *gpu, const int fds[3],
                        struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_buf packet = {0};
    struct fork_order order = {.device = gpu ? "gpu" : "cpu",
                               .gpu_id = gpu ? gpu->id : NULL,
                               .pci_address = gpu ? gpu->pci_address : NULL,
                               .supervisor = kf_launch_self(&arena, server->launcher)};
    if (!server->launcher->image)
        order.supervisor.items[0] = KF_WORKER_SUPERVISOR;
    *KF_PUSH(&arena, &order.supervisor) = "supervise";
    *KF_PUSH(&arena, &order.supervisor) = "worker";
    kf_launch_pin(&arena, server->launcher, gpu, &order.variables);
    kf_json_put_struct(&packet, &fork_order_table, &order);
    const struct process *process = process_for(server, gpu, &arena, err);
    int rc = process ? kf_send_three_fds(process->fd_watch.fd, kf_buf_bytes(&packet), fds) : -EIO;
    /* If the server has just died, the worker is seen to end and the server says why. */
    if (rc == -EPIPE || rc == -ECONNRESET)
        rc = 0;
    else if (rc < 0 && process)
        rc = kf_fail(err, rc, "cannot ask for a worker: %s", strerror(-rc));
    kf_buf_done(&packet);
    kf_arena_done(&arena);
    return rc;
}
