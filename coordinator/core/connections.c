#include "coordinator/core/connections.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/map.h"
#include "common/ring.h"
#include "proto/messages/link.h"

#include <arpa/inet.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <zmq.h>

enum {
    SPARE_DESCRIPTORS = 256,
    FRAME_OVERHEAD = 42, /* CURVE's and ZMTP's, at most */
    SWEEP_MS = 20,
    SWEPT_EACH_MS = 20, /* connections, which keeps the sweeps to a few percent of a core */
    WARN_MS = 60000,
};

struct connection {
    int fd;
    uint64_t delivered;
    struct kf_ring in_all, in_unproven; /* the oldest first */
};

struct kf_connections {
    void *router, *monitor;
    int timer;
    bool timer_set;
    struct kf_map by_fd;
    struct kf_ring all, unproven;
    size_t proven;
    int64_t warn_ms;
};

struct kf_connections *kf_connections_open(void *router)
{
    struct kf_connections *connections = kf_alloc(sizeof *connections);
    *connections = (struct kf_connections){
        router, zmq_socket(kf_zmq_context(), ZMQ_PAIR),
        .timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)};
    const char *name = "inproc://connections";
    int zero = 0; /* as a high-water mark it is none, so ZeroMQ's thread never waits for ours */
    if (connections->monitor && connections->timer >= 0 &&
        !zmq_setsockopt(connections->monitor, ZMQ_RCVHWM, &zero, sizeof zero) &&
        !zmq_setsockopt(connections->monitor, ZMQ_LINGER, &zero, sizeof zero) &&
        !zmq_socket_monitor(router, name, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) &&
        !zmq_connect(connections->monitor, name))
        return connections;
    int cause = errno;
    kf_connections_close(connections);
    errno = cause;
    return NULL;
}

static void forget(struct kf_connections *connections, struct connection *connection)
{
    connections->proven -= !connection->in_unproven.next;
    kf_map_remove(&connections->by_fd, &connection->fd, sizeof connection->fd);
    kf_ring_remove(&connection->in_all);
    kf_ring_remove(&connection->in_unproven);
    free(connection);
}

void kf_connections_close(struct kf_connections *connections)
{
    if (!connections)
        return;
    zmq_socket_monitor(connections->router, NULL, 0);
    zmq_close(connections->monitor);
    kf_close(&connections->timer);
    KF_RING_EACH (connection, &connections->all, struct connection, in_all)
        forget(connections, connection);
    kf_map_done(&connections->by_fd);
    free(connections);
}

void kf_connections_fds(const struct kf_connections *connections, int ret[2])
{
    zmq_getsockopt(connections->monitor, ZMQ_FD, &ret[0], &(size_t){sizeof ret[0]});
    ret[1] = connections->timer;
}

/* The descriptor is ZeroMQ's, which closes it when it reads the end. */
static void cut(struct kf_connections *connections, struct connection *connection)
{
    shutdown(connection->fd, SHUT_RDWR);
    forget(connections, connection);
}

static size_t file_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static size_t most_connections(void)
{
    size_t limit = file_limit();
    return limit - KF_MIN(limit / 2, SPARE_DESCRIPTORS);
}

static void warn_of_limit(struct kf_connections *connections, const char *what)
{
    if (kf_now_ms() < connections->warn_ms)
        return;
    connections->warn_ms = kf_now_ms() + WARN_MS;
    kf_log(KF_LOG_WARNING, "too many connections for the limit of %zu open files; %s", file_limit(),
           what);
}

/* An event is its number in two bytes and its descriptor in four, and then a frame of text. */
static void read_events(struct kf_connections *connections)
{
    for (char event[6]; zmq_recv(connections->monitor, event, sizeof event, ZMQ_DONTWAIT) >= 0;) {
        uint16_t number;
        int fd;
        memcpy(&number, event, sizeof number);
        memcpy(&fd, event + sizeof number, sizeof fd);
        zmq_recv(connections->monitor, event, 0, ZMQ_DONTWAIT);
        struct connection *connection = kf_map_get(&connections->by_fd, &fd, sizeof fd);
        if (connection)
            forget(connections, connection);
        if (number != ZMQ_EVENT_ACCEPTED)
            continue;
        connection = kf_alloc(sizeof *connection);
        connection->fd = fd;
        kf_map_put(&connections->by_fd, &connection->fd, sizeof fd, connection);
        kf_ring_push_back(&connections->all, &connection->in_all);
        kf_ring_push_back(&connections->unproven, &connection->in_unproven);
    }
    size_t most = most_connections();
    KF_RING_EACH (oldest, &connections->unproven, struct connection, in_unproven) {
        if (connections->by_fd.count <= most)
            break;
        warn_of_limit(connections, "closing those that have shown no key");
        cut(connections, oldest);
    }
    if (connections->by_fd.count && !connections->timer_set) {
        long ms = SWEEP_MS + (long)connections->by_fd.count / SWEPT_EACH_MS;
        struct itimerspec next = {.it_value = {ms / 1000, ms % 1000 * 1000000}};
        connections->timer_set = timerfd_settime(connections->timer, 0, &next, NULL) == 0;
    }
}

static bool holds_too_much(const struct kf_connections *connections, struct connection *connection)
{
    struct tcp_info info = {0};
    if (getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return false;
    connection->delivered = KF_MIN(connection->delivered, info.tcpi_bytes_received);
    uint64_t held = info.tcpi_bytes_received - connection->delivered, most = 2 * KF_MAX_MESSAGE;
    int unread = 0, events = 0;
    if (held <= most || ioctl(connection->fd, FIONREAD, &unread) < 0)
        return false;
    /* While whole messages wait for us, some of them may be this connection's. */
    if (zmq_getsockopt(connections->router, ZMQ_EVENTS, &events, &(size_t){sizeof events}) < 0 ||
        events & ZMQ_POLLIN)
        most += (KF_QUEUED_MESSAGES + 1) * KF_MAX_MESSAGE;
    return held > most + (uint64_t)unread;
}

static void refuse_frames(struct kf_connections *connections, struct connection *connection)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    char origin[NI_MAXHOST] = "?";
    if (getpeername(connection->fd, (struct sockaddr *)&peer, &size) == 0)
        getnameinfo((struct sockaddr *)&peer, size, origin, sizeof origin, NULL, 0, NI_NUMERICHOST);
    kf_log(KF_LOG_WARNING,
           "refused a message from %s, and closed its connection: its frames are past the limit "
           "of 4 MiB",
           origin);
    cut(connections, connection);
}

void kf_connections_check(struct kf_connections *connections)
{
    uint64_t expiries;
    bool due = read(connections->timer, &expiries, sizeof expiries) > 0;
    connections->timer_set &= !due;
    read_events(connections);
    if (due)
        KF_RING_EACH (connection, &connections->all, struct connection, in_all)
            if (holds_too_much(connections, connection))
                refuse_frames(connections, connection);
}

int kf_connections_count(struct kf_connections *connections, int fd, size_t size,
                         struct kf_error *err)
{
    if (!kf_map_get(&connections->by_fd, &fd, sizeof fd))
        read_events(connections);
    struct connection *connection = kf_map_get(&connections->by_fd, &fd, sizeof fd);
    if (!connection)
        return 0;
    connection->delivered += size + FRAME_OVERHEAD;
    if (!connection->in_unproven.next)
        return 0;
    size_t most = most_connections();
    if (connections->proven >= most - KF_MIN(most / 4, SPARE_DESCRIPTORS)) {
        warn_of_limit(connections, "refusing new ones, until that limit is raised");
        return kf_fail(err, -E2BIG,
                       "the coordinator has all the connections that its limit of %zu open files "
                       "allows; raise it (LimitNOFILE, ulimit -n)",
                       file_limit());
    }
    kf_ring_remove(&connection->in_unproven);
    connections->proven++;
    return 0;
}
