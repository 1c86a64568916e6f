#include "coordinator/core/listener.h"

#include "common/file.h"
#include "common/text.h"
#include "coordinator/core/connections.h"
#include "coordinator/core/part_store.h"
#include "proto/messages/link.h"

#include <netdb.h>
#include <sys/epoll.h>
#include <zmq.h>

enum {
    ENFORCE_DOMAIN = 93, /* ZMQ_ZAP_ENFORCE_DOMAIN, whose name is draft-only */
    MOST_QUEUED_BYTES = 16 * KF_MIB,
    ZAP_FRAMES = 7,
    KEEP_IN_MS = 600000, /* a part of a message waits this long for its sender to come back */
    KEEP_OUT_MS = 60000,
};

/* What a connection to the private socket is known by, in place of a key. A message that names
 * nobody is then never taken for the owner's. */
static const char owner[] = "owner";

struct held {
    struct kf_bytes peer, frame;
    enum kf_message_type type;
    int64_t id;
    bool in_parts;
};

struct kf_listener {
    void *router, *zap;
    bool keyed; /* it has no private socket */
    kf_admits *admits;
    void *context;
    struct kf_connections *connections; /* NULL unless it is keyed */
    int events;                         /* an epoll descriptor, for kf_listener_admit */
    struct kf_part_store parts_in, parts_out;
    zmq_msg_t incoming;
    struct kf_buf frame;
    struct kf_arena arena;
    struct {
        KF_LIST(struct held);
    } outbox;
    size_t queued_bytes;
};

static int set_int(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value);
}

/* Without a handler bound first and the domain enforced, CURVE would admit any key. */
static int screen_connections(struct kf_listener *listener)
{
    return zmq_bind(listener->zap, "inproc://zeromq.zap.01") ||
           zmq_setsockopt(listener->router, ZMQ_ZAP_DOMAIN, "kfleet", 6) ||
           set_int(listener->router, ENFORCE_DOMAIN, 1);
}

static int require_keys(struct kf_listener *listener, const struct kf_key *secret)
{
    return set_int(listener->router, ZMQ_CURVE_SERVER, 1) ||
           zmq_setsockopt(listener->router, ZMQ_CURVE_SECRETKEY, secret->text, 40);
}

/* ZeroMQ binds to addresses and interfaces, but not to host names. */
static int bind_by_name(void *socket, const char *address)
{
    struct kf_arena arena = {0};
    const char *host = address + strlen("tcp://"), *port = strrchr(address, ':');
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found = NULL;
    char number[NI_MAXHOST];
    int rc = -1;
    host = kf_arena_copy(&arena, host, (size_t)(port - host));
    bool ipv6 = getaddrinfo(host, NULL, &wanted, &found) != 0;
    wanted.ai_family = AF_INET6;
    if ((ipv6 && (getaddrinfo(host, NULL, &wanted, &found) || set_int(socket, ZMQ_IPV6, 1))) ||
        getnameinfo(found->ai_addr, found->ai_addrlen, number, sizeof number, NULL, 0,
                    NI_NUMERICHOST))
        errno = EADDRNOTAVAIL;
    else
        rc = zmq_bind(socket,
                      kf_arena_printf(&arena, ipv6 ? "tcp://[%s]%s" : "tcp://%s%s", number, port));
    if (found)
        freeaddrinfo(found);
    kf_arena_done(&arena);
    return rc;
}

static int watch_connections(struct kf_listener *listener)
{
    int fds[3] = {-1, -1, -1};
    zmq_getsockopt(listener->zap, ZMQ_FD, &fds[0], &(size_t){sizeof fds[0]});
    if (listener->keyed && !(listener->connections = kf_connections_open(listener->router)))
        return -1;
    if (listener->keyed)
        kf_connections_fds(listener->connections, fds + 1);
    for (size_t i = 0; i < KF_COUNT(fds) && fds[i] >= 0; i++)
        if (epoll_ctl(listener->events, EPOLL_CTL_ADD, fds[i],
                      &(struct epoll_event){.events = EPOLLIN}) < 0)
            return -1;
    return 0;
}

static int bind_router(struct kf_listener *listener, const char *address,
                       const struct kf_key *secret)
{
    void *router = listener->router;
    int64_t largest = KF_MAX_MESSAGE + 64 * KF_KIB; /* a little over is refused in words */
    if (!router || !listener->zap || set_int(listener->zap, ZMQ_LINGER, 0) ||
        set_int(router, ZMQ_LINGER, 200) || set_int(router, ZMQ_ROUTER_MANDATORY, 1) ||
        set_int(router, ZMQ_SNDHWM, KF_QUEUED_MESSAGES) ||
        set_int(router, ZMQ_RCVHWM, KF_QUEUED_MESSAGES) || set_int(router, ZMQ_BACKLOG, 4096) ||
        set_int(router, ZMQ_TCP_KEEPALIVE, 1) || set_int(router, ZMQ_TCP_KEEPALIVE_IDLE, 120) ||
        set_int(router, ZMQ_IPV6, strchr(address, '[') != NULL) ||
        zmq_setsockopt(router, ZMQ_MAXMSGSIZE, &largest, sizeof largest) ||
        screen_connections(listener) || watch_connections(listener) ||
        (secret && require_keys(listener, secret)))
        return -1;
    int rc = zmq_bind(router, address);
    return rc < 0 && errno == ENODEV && secret ? bind_by_name(router, address) : rc;
}

int kf_listener_open(const char *address, const struct kf_key *secret, kf_admits *admits,
                     void *context, struct kf_listener **ret, struct kf_error *err)
{
    if (!secret && !kf_text_starts(address, "ipc://"))
        return kf_fail(err, -EINVAL, "%s needs a key", address);
    struct kf_listener *listener = kf_alloc(sizeof *listener);
    *listener = (struct kf_listener){zmq_socket(kf_zmq_context(), ZMQ_ROUTER),
                                     zmq_socket(kf_zmq_context(), ZMQ_REP),
                                     secret,
                                     admits,
                                     .context = context,
                                     .events = epoll_create1(EPOLL_CLOEXEC)};
    zmq_msg_init(&listener->incoming);
    if (bind_router(listener, address, secret) < 0) {
        kf_error_set(err, "cannot listen on %s: %s", address, zmq_strerror(errno));
        kf_listener_close(listener);
        return -EADDRINUSE;
    }
    *ret = listener;
    return 0;
}

/* ZeroMQ gives each endpoint the options that stood when it was bound. */
int kf_listener_add_keyed(struct kf_listener *listener, const char *address,
                          const struct kf_key *secret, struct kf_error *err)
{
    if (require_keys(listener, secret) || zmq_bind(listener->router, address) < 0)
        return kf_fail(err, -EADDRINUSE, "cannot listen on %s: %s", address, zmq_strerror(errno));
    return 0;
}

void kf_listener_close(struct kf_listener *listener)
{
    if (!listener)
        return;
    zmq_msg_close(&listener->incoming);
    kf_connections_close(listener->connections);
    kf_close(&listener->events);
    kf_part_store_done(&listener->parts_in);
    kf_part_store_done(&listener->parts_out);
    zmq_close(listener->router);
    zmq_close(listener->zap);
    kf_buf_done(&listener->frame);
    kf_arena_done(&listener->arena);
    free(listener);
}

void kf_listener_fds(const struct kf_listener *listener, int ret[2])
{
    size_t size = sizeof ret[0];
    zmq_getsockopt(listener->router, ZMQ_FD, &ret[0], &size);
    ret[1] = listener->events;
}

bool kf_listener_busy(const struct kf_listener *listener)
{
    int events = 0;
    size_t size = sizeof events;
    return zmq_getsockopt(listener->router, ZMQ_EVENTS, &events, &size) < 0 || events & ZMQ_POLLIN;
}

/* RFC 27: version, request id, domain, address, identity, mechanism, key. */
void kf_listener_admit(struct kf_listener *listener)
{
    if (listener->connections)
        kf_connections_check(listener->connections);
    for (;;) {
        char frames[ZAP_FRAMES + 1][64] = {{0}}, key[41] = "";
        int sizes[ZAP_FRAMES + 1] = {0}, count = 0;
        for (int more = 1; more; count += count < ZAP_FRAMES) {
            size_t size = sizeof more;
            sizes[count] = zmq_recv(listener->zap, frames[count], 63, ZMQ_DONTWAIT);
            if (sizes[count] < 0)
                return;
            zmq_getsockopt(listener->zap, ZMQ_RCVMORE, &more, &size);
        }
        bool admitted = strcmp(frames[5], "CURVE") == 0 && sizes[6] == 32 &&
                        zmq_z85_encode(key, (const uint8_t *)frames[6], 32) &&
                        listener->admits(listener->context, key, frames[3]);
        if (!listener->keyed && strcmp(frames[5], "NULL") == 0) {
            memcpy(key, owner, sizeof owner);
            admitted = true;
        }
        zmq_send(listener->zap, "1.0", 3, ZMQ_SNDMORE);
        zmq_send(listener->zap, frames[1], (size_t)KF_MIN(sizes[1], 63), ZMQ_SNDMORE);
        zmq_send(listener->zap, admitted ? "200" : "400", 3, ZMQ_SNDMORE);
        zmq_send(listener->zap, "", 0, ZMQ_SNDMORE);
        zmq_send(listener->zap, key, admitted ? strlen(key) : 0, ZMQ_SNDMORE);
        zmq_send(listener->zap, "", 0, 0);
    }
}

bool kf_listener_receive(struct kf_listener *listener, struct kf_arrival *ret)
{
    zmq_msg_t *incoming = &listener->incoming;
    int size = zmq_recv(listener->router, ret->peer.id, sizeof ret->peer.id, ZMQ_DONTWAIT);
    if (size < 0)
        return false;
    ret->peer.size = (unsigned char)size;
    ret->peer.takes_parts = false;
    ret->peer.place = (struct kf_hash){{0}};
    ret->refused = 0;
    int frames = 0;
    for (bool more = true; more && zmq_msg_recv(incoming, listener->router, ZMQ_DONTWAIT) >= 0;) {
        frames++;
        more = zmq_msg_more(incoming);
        if (listener->connections)
            ret->refused =
                kf_connections_count(listener->connections, zmq_msg_get(incoming, ZMQ_SRCFD),
                                     zmq_msg_size(incoming), &ret->why);
    }
    ret->frame =
        (struct kf_bytes){zmq_msg_data(incoming), frames == 1 ? zmq_msg_size(incoming) : 0};
    /* Only a payload frame carries these. */
    const char *user = kf_text_or(zmq_msg_gets(incoming, "User-Id"), "");
    ret->public_key = !listener->keyed && strcmp(user, owner) == 0 ? NULL : user;
    ret->origin = listener->keyed ? kf_text_or(zmq_msg_gets(incoming, "Peer-Address"), "?") : "ipc";
    return true;
}

int kf_listener_queue(struct kf_listener *listener, const struct kf_peer *peer,
                      enum kf_message_type type, int64_t id, const struct kf_table *table,
                      const void *body, struct kf_error *err)
{
    struct kf_buf *frame = &listener->frame;
    int rc = kf_message_pack(frame, type, id, table, body, err);
    if (rc < 0)
        return rc;
    *KF_PUSH(&listener->arena, &listener->outbox) = (struct held){
        {kf_arena_copy(&listener->arena, peer->id, peer->size), peer->size},
        {kf_arena_copy(&listener->arena, frame->data, frame->size), frame->size},
        type,
        id,
        peer->takes_parts && frame->size > KF_MAX_UNCUT,
    };
    listener->queued_bytes += frame->size;
    return 0;
}

bool kf_listener_is_full(const struct kf_listener *listener)
{
    return listener->queued_bytes > MOST_QUEUED_BYTES;
}

static int send_now(struct kf_listener *listener, struct kf_bytes peer, struct kf_bytes frame)
{
    while (zmq_send(listener->router, peer.data, peer.size, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return kf_negative(-errno);
    while (zmq_send(listener->router, frame.data, frame.size, ZMQ_DONTWAIT) < 0 && errno == EINTR)
        continue;
    return 0;
}

struct kf_bytes kf_listener_take_part(struct kf_listener *listener, struct kf_arena *arena,
                                      const struct kf_arrival *arrival, enum kf_message_type type,
                                      struct kf_frame_part *part)
{
    const char *key = kf_text_or(arrival->public_key, owner);
    struct kf_bytes peer = {arrival->peer.id, arrival->peer.size}, whole = {0};
    if (type == KF_MSG_PART_PUT)
        whole = kf_part_store_put(&listener->parts_in, arena, (struct kf_bytes){key, strlen(key)},
                                  part);
    else
        kf_part_store_get(&listener->parts_out, arena, peer, part);
    kf_message_pack(&listener->frame, type, 0, &kf_frame_part_table, part, NULL);
    send_now(listener, peer, kf_buf_bytes(&listener->frame));
    return whole;
}

static void empty_outbox(struct kf_listener *listener)
{
    memset(&listener->outbox, 0, sizeof listener->outbox);
    listener->queued_bytes = 0;
    kf_arena_reset(&listener->arena);
}

void kf_listener_flush(struct kf_listener *listener)
{
    kf_part_store_expire(&listener->parts_in, KEEP_IN_MS);
    kf_part_store_expire(&listener->parts_out, KEEP_OUT_MS);
    KF_EACH (held, listener->outbox) {
        struct kf_frame_part offer;
        if (held->in_parts &&
            kf_part_store_offer(&listener->parts_out, held->peer, held->frame, &offer) &&
            kf_message_pack(&listener->frame, KF_MSG_PARTS, held->id, &kf_frame_part_table, &offer,
                            NULL) == 0)
            held->frame = kf_buf_bytes(&listener->frame);
        send_now(listener, held->peer, held->frame);
    }
    empty_outbox(listener);
}

void kf_listener_fail(struct kf_listener *listener, const struct kf_refusal *refusal)
{
    KF_EACH (held, listener->outbox)
        if ((held->type == KF_MSG_REPLY || held->type == KF_MSG_ERROR) &&
            kf_message_pack(&listener->frame, KF_MSG_ERROR, held->id, &kf_refusal_table, refusal,
                            NULL) == 0)
            send_now(listener, held->peer, kf_buf_bytes(&listener->frame));
    empty_outbox(listener);
}

bool kf_listener_reaches(struct kf_listener *listener, const struct kf_peer *peer)
{
    kf_message_pack(&listener->frame, KF_MSG_PING, 0, NULL, NULL, NULL);
    return peer->size && send_now(listener, (struct kf_bytes){peer->id, peer->size},
                                  kf_buf_bytes(&listener->frame)) != -EHOSTUNREACH;
}
