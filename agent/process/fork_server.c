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

void kf_fork_server_stop(struct kf_fork_server *server)
{
    if (server->generation)
        kf_children_kill(server->host, server->pid);
    kf_fd_watch_close(&server->fd_watch);
    kf_fd_watch_close(&server->capture.fd_watch);
    kf_transcript_done(&server->output);
    kf_replace(&server->failure, NULL);
    server->generation = 0;
    server->ready = false;
}

static void give_up(struct kf_fork_server *server, const char *why)
{
    kf_fork_server_stop(server);
    kf_replace(&server->failure, why);
}

void kf_fork_server_poll(struct kf_fork_server *server)
{
    if (!server->generation)
        return;
    struct kf_arena arena = {0};
    const char *python = server->launcher->python;
    char packet[4096];
    struct greeting greeting = {0};
    ssize_t size = recv(server->fd_watch.fd, packet, sizeof packet, 0);
    /* Dying with our request unread resets the socket, but what it said can still be read. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(server->fd_watch.fd, packet, sizeof packet, 0);
    if (size > 0)
        kf_json_parse(&arena, &greeting_table, (struct kf_bytes){packet, (size_t)size}, &greeting,
                      NULL);
    server->ready |= greeting.ready;
    if (greeting.error) {
        give_up(server, greeting.error);
    } else if (size == 0 && server->ready) {
        kf_log(KF_LOG_WARNING, "the fork server of %s has died", python);
        kf_fork_server_stop(server);
    } else if (size == 0) {
        kf_capture_drain(&server->capture);
        give_up(server, kf_arena_printf(&arena,
                                        "%s ended before it had imported PyTorch%s; check that "
                                        "`import torch` works in it",
                                        python, kf_transcript_last_line(&server->output, &arena)));
    } else if (!server->ready && kf_now_ms() - server->started_ms > KF_START_LIMIT_MS) {
        give_up(server, kf_arena_printf(&arena, "%s did not import PyTorch within %d s", python,
                                        KF_START_LIMIT_MS / 1000));
    }
    kf_arena_done(&arena);
}

static void on_readable(evutil_socket_t fd, short what, void *server)
{
    (void)fd, (void)what;
    kf_fork_server_poll(server);
}

static int start(struct kf_fork_server *server, struct kf_arena *arena, struct kf_error *err)
{
    static int64_t generations;
    struct kf_agent_host *host = server->host;
    const char *zip = kf_worker_archive(arena, host->folder, err);
    int ends[2], rc;
    if (!zip)
        return -EIO;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return kf_fail_errno(err, "cannot make a socket");
    kf_fd_watch_open(&server->fd_watch, host, ends[0], on_readable, server);
    server->capture.sink = &server->output;
    server->started_ms = kf_now_ms();
    server->started_wall_ms = kf_wall_ms();
    int output = rc = kf_capture_open(&server->capture, host, err);
    /* For its supervisors: in a container it may find neither our path nor our process. */
    int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    struct kf_spawn spawn = kf_launch_python(arena, server->launcher, (const char *[]){zip, NULL});
    spawn.fds = (int[]){-1, output, output, ends[1], self};
    spawn.fd_count = 5;
    if (rc >= 0)
        rc = kf_children_spawn(host, &spawn, &server->pid, err);
    kf_close(&self);
    kf_close(&output);
    close(ends[1]);
    if (rc < 0)
        kf_fork_server_stop(server);
    else
        server->generation = ++generations;
    kf_replace(&server->failure, NULL);
    return rc;
}

static int send_with_fds(int socket, struct kf_buf *data, const int fds[3], struct kf_error *err)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(3 * sizeof(int))];
    } control = {.room = {0}};
    control.header.cmsg_len = CMSG_LEN(3 * sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.room + CMSG_LEN(0), fds, 3 * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){data->data, data->size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    /* If the server has just died, the worker is seen to end and the server says why. */
    if (sendmsg(socket, &message, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
        return kf_fail_errno(err, "cannot ask for a worker");
    return 0;
}

int kf_fork_server_fork(struct kf_fork_server *server, const struct kf_gpu *gpu, const int fds[3],
                        struct kf_error *err)
{
    struct kf_arena arena = {0};
    struct kf_buf packet = {0};
    const char *supervisor[] = {KF_WORKER_SUPERVISOR, "supervise", "worker"};
    struct fork_order order = {.device = gpu ? "gpu" : "cpu",
                               .gpu_id = gpu ? gpu->id : NULL,
                               .pci_address = gpu ? gpu->pci_address : NULL,
                               .supervisor = {supervisor, KF_COUNT(supervisor), 0}};
    kf_gpu_pin(&arena, gpu, &order.variables);
    kf_json_put_struct(&packet, &fork_order_table, &order);
    kf_fork_server_poll(server);
    int rc = server->generation ? 0 : start(server, &arena, err);
    if (rc == 0)
        rc = send_with_fds(server->fd_watch.fd, &packet, fds, err);
    kf_buf_done(&packet);
    kf_arena_done(&arena);
    return rc;
}
