#include "proto/messages/link.h"

#include "common/clock.h"
#include "common/ring.h"
#include "proto/messages/parts.h"

#include <netdb.h>
#include <stdio.h>
#include <zmq.h>

/* The parts that are under way hold about a second of the link's time, or less. */
enum { PARTS_UNDER_WAY = 4, LEAST_PART = 4096, PERIOD_MS = 250 };

/* One direction of the link. */
struct direction {
    struct kf_ring frames; /* that wait behind a large message */
    struct kf_frame_part
        cut;             /* of that message, with the next offset; its size is 0 if there is none */
    struct kf_buf bytes; /* out: its frame. In: as much of its tail as has come */
    int unanswered;
    int64_t period;
    size_t moved[2]; /* bytes, in that period and in the one before */
};

struct waiting_frame {
    struct kf_ring link;
    struct kf_buf bytes;
};

struct kf_link {
    void *socket, *monitor;
    char *address;
    bool keyed;
    struct kf_buf frame;
    struct direction out, in;
    struct kf_buf head; /* of the large message that comes in */
    int64_t last_id, last_serial, moved_ms;
};

static void *context;

void *kf_zmq_context(void)
{
    if (!context) {
        context = zmq_ctx_new();
        zmq_ctx_set(context, ZMQ_MAX_SOCKETS, 16384);
    }
    return context;
}

void kf_zmq_done(void)
{
    while (context && zmq_ctx_term(context) < 0 && errno == EINTR)
        continue;
    context = NULL;
}

static void set_int(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

/* Only the monitor tells of a refused key: a send succeeds regardless. */
static int attach_monitor(struct kf_link *link, struct kf_hash identity)
{
    char name[64];
    snprintf(name, sizeof name, "inproc://%s", kf_hash_hex(identity).text);
    int events = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
                 ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                 ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;
    link->monitor = zmq_socket(kf_zmq_context(), ZMQ_PAIR);
    if (!link->monitor || zmq_socket_monitor(link->socket, name, events) < 0)
        return -1;
    set_int(link->monitor, ZMQ_LINGER, 0);
    return zmq_connect(link->monitor, name);
}

static bool resolves(const char *host, int family)
{
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = family}, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

/* ZeroMQ tries one address of a name, and with IPv6 on it prefers that kind, on which the
 * coordinator may not listen. The answer is kept, so that no reconnect waits for a name server. */
static bool needs_ipv6(const char *address)
{
    static _Thread_local char known[NI_MAXHOST];
    static _Thread_local bool answer;
    char host[NI_MAXHOST];
    if (strchr(address, '[') || sscanf(address, "tcp://%1024[^:]", host) != 1)
        return strchr(address, '[');
    if (strcmp(host, known) == 0)
        return answer;
    bool ipv6 = !resolves(host, AF_INET);
    if (ipv6 && !resolves(host, AF_INET6))
        return false;
    answer = ipv6;
    snprintf(known, sizeof known, "%s", host);
    return answer;
}

static int configure(struct kf_link *link, const struct kf_credentials *credentials)
{
    /* Routing ids are not authenticated, so each is used once and cannot be guessed. */
    struct kf_hash identity = kf_hash_random();
    identity.bytes[0] |= 1; /* ids that start with 0 are ZeroMQ's own */
    int64_t largest = KF_MAX_MESSAGE + 64;
    zmq_setsockopt(link->socket, ZMQ_ROUTING_ID, identity.bytes, sizeof identity.bytes);
    zmq_setsockopt(link->socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    set_int(link->socket, ZMQ_LINGER, 0);
    set_int(link->socket, ZMQ_SNDHWM, 16384); /* an agent's window of reports must fit */
    set_int(link->socket, ZMQ_IPV6, needs_ipv6(credentials->address));
    if (credentials->secret_key) {
        struct kf_key public = kf_key_public(credentials->secret_key);
        if (zmq_setsockopt(link->socket, ZMQ_CURVE_SERVERKEY, credentials->coordinator_key, 40) ||
            zmq_setsockopt(link->socket, ZMQ_CURVE_PUBLICKEY, public.text, 40) ||
            zmq_setsockopt(link->socket, ZMQ_CURVE_SECRETKEY, credentials->secret_key, 40))
            return -1;
    }
    return attach_monitor(link, identity);
}

int kf_link_open(const struct kf_credentials *credentials, struct kf_link **ret,
                 struct kf_error *err)
{
    if (!credentials->secret_key && strncmp(credentials->address, "ipc://", 6) != 0)
        return kf_fail(err, -EINVAL, "%s needs a key", credentials->address);
    struct kf_link *link = kf_alloc(sizeof *link);
    link->address = kf_strdup(credentials->address);
    link->keyed = credentials->secret_key;
    link->socket = zmq_socket(kf_zmq_context(), ZMQ_DEALER);
    if (!link->socket || configure(link, credentials) < 0 ||
        zmq_connect(link->socket, link->address) < 0) {
        kf_error_set(err, "cannot connect to %s: %s", link->address, zmq_strerror(errno));
        kf_link_close(link, 0);
        return -ECONNREFUSED;
    }
    *ret = link;
    return 0;
}

int kf_link_reopen(const struct kf_credentials *credentials, struct kf_link **link,
                   struct kf_error *err)
{
    struct kf_link *spent = *link;
    *link = NULL;
    int rc = kf_link_open(credentials, link, err);
    if (*link && spent) {
        (*link)->in.cut.name = spent->in.cut.name;
        (*link)->in.bytes = spent->in.bytes;
        spent->in.bytes = (struct kf_buf){0};
    }
    kf_link_close(spent, 0);
    return rc;
}

static void hold_frame(struct direction *direction, struct kf_bytes bytes)
{
    struct waiting_frame *frame = kf_alloc(sizeof *frame);
    kf_buf_add(&frame->bytes, bytes.data, bytes.size);
    kf_ring_push_back(&direction->frames, &frame->link);
}

/* Replaces *ret, unless no frame waits. */
static bool next_frame(struct direction *direction, struct kf_buf *ret)
{
    struct waiting_frame *frame = KF_RING_FIRST(&direction->frames, struct waiting_frame, link);
    if (!frame)
        return false;
    kf_buf_done(ret);
    *ret = frame->bytes;
    kf_ring_remove(&frame->link);
    free(frame);
    return true;
}

static void count_moved(struct direction *direction, size_t bytes)
{
    int64_t period = kf_now_ms() / PERIOD_MS;
    if (period != direction->period) {
        direction->moved[1] = period == direction->period + 1 ? direction->moved[0] : 0;
        direction->moved[0] = 0;
        direction->period = period;
    }
    direction->moved[0] += bytes;
}

/* The next part's length follows how much has lately got through. */
static size_t next_length(struct direction *direction)
{
    count_moved(direction, 0);
    size_t length = KF_MAX((direction->moved[0] + direction->moved[1]) / 2, LEAST_PART);
    return KF_MIN(KF_MIN(length, KF_MAX_PART),
                  (size_t)(direction->cut.size - direction->cut.offset));
}

static int send_frame(struct kf_link *link, const struct kf_buf *frame, struct kf_error *err)
{
    while (zmq_send(link->socket, frame->data, frame->size, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return kf_fail(err, -EAGAIN, "the coordinator at %s is not reading", link->address);
    return 0;
}

static int send_part(struct kf_link *link, struct direction *direction, enum kf_message_type type,
                     const struct kf_frame_part *part, struct kf_error *err)
{
    struct kf_buf frame = {0};
    kf_message_pack(&frame, type, 0, &kf_frame_part_table, part, NULL);
    int rc = send_frame(link, &frame, err);
    kf_buf_done(&frame);
    direction->unanswered++;
    return rc;
}

static int put_part(struct kf_link *link, struct kf_error *err)
{
    struct direction *out = &link->out;
    struct kf_frame_part part = out->cut;
    part.data = (struct kf_bytes){out->bytes.data + part.head.size + part.offset, next_length(out)};
    out->cut.offset += (int64_t)part.data.size;
    if (out->cut.offset < out->cut.size)
        part.head.size = 0;
    else
        out->cut.size = 0;
    return send_part(link, out, KF_MSG_PART_PUT, &part, err);
}

/* Sends what waits, until `most` parts are unanswered. */
static int send_waiting(struct kf_link *link, int most, struct kf_error *err)
{
    struct direction *out = &link->out;
    int rc = 0;
    while (rc == 0) {
        if (out->cut.size && out->unanswered >= most)
            break;
        if (out->cut.size) {
            rc = put_part(link, err);
        } else if (!next_frame(out, &out->bytes)) {
            kf_buf_done(&out->bytes);
            break;
        } else if (out->bytes.size <= KF_MAX_UNCUT) {
            rc = send_frame(link, &out->bytes, err);
        } else {
            out->cut = kf_part_cut(kf_buf_bytes(&out->bytes));
            out->cut.serial = ++link->last_serial;
        }
    }
    return rc;
}

void kf_link_discard(struct kf_link *link)
{
    while (next_frame(&link->out, &link->frame) || next_frame(&link->in, &link->frame))
        continue;
    link->out.cut.size = link->in.cut.size = 0;
}

bool kf_link_is_sending(const struct kf_link *link)
{
    return link->out.cut.size || link->out.unanswered;
}

int64_t kf_link_moved_ms(const struct kf_link *link)
{
    return link->moved_ms;
}

void kf_link_close(struct kf_link *link, int linger_ms)
{
    if (!link)
        return;
    if (linger_ms)
        send_waiting(link, INT32_MAX, NULL);
    kf_link_discard(link);
    if (link->socket) {
        zmq_socket_monitor(link->socket, NULL, 0);
        set_int(link->socket, ZMQ_LINGER, linger_ms);
        zmq_close(link->socket);
    }
    if (link->monitor)
        zmq_close(link->monitor);
    kf_buf_done(&link->frame);
    kf_buf_done(&link->out.bytes);
    kf_buf_done(&link->in.bytes);
    kf_buf_done(&link->head);
    free(link->address);
    free(link);
}

int kf_link_send(struct kf_link *link, enum kf_message_type type, int64_t id,
                 const struct kf_table *table, const void *body, struct kf_error *err)
{
    struct kf_message message = {.id = id, .known = type, .takes_parts = link->keyed};
    int rc = kf_message_pack_as(&link->frame, message, table, body, err);
    link->last_id = id ? id : link->last_id;
    if (rc == 0 && link->keyed && (link->out.cut.size || link->frame.size > KF_MAX_UNCUT)) {
        hold_frame(&link->out, kf_buf_bytes(&link->frame));
        rc = send_waiting(link, PARTS_UNDER_WAY, err);
    } else if (rc == 0) {
        rc = send_frame(link, &link->frame, err);
    }
    if (link->frame.capacity > 256 * KF_KIB)
        kf_buf_done(&link->frame);
    return rc;
}

static int explain_event(const struct kf_link *link, uint16_t event, struct kf_error *err)
{
    switch (event) {
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        return kf_fail(err, -EACCES,
                       "the coordinator at %s refused this key: it was revoked or never enrolled; "
                       "ask for a new one (kfleet enrol)",
                       link->address);
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
        return kf_fail(err, -ECONNABORTED,
                       "%s broke off the handshake; most likely coordinator_key is wrong, because "
                       "this key file is for another fleet",
                       link->address);
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
        return kf_fail(err, -EPROTO, "what listens at %s is not a kfleet coordinator",
                       link->address);
    case ZMQ_EVENT_DISCONNECTED:
        return kf_fail(err, -ECONNRESET, "lost the connection to the coordinator at %s",
                       link->address);
    default:
        return kf_fail(err, -ECONNREFUSED,
                       "cannot reach the coordinator at %s; check the address, and that it runs",
                       link->address);
    }
}

static int lost(const struct kf_link *link, struct kf_error *err)
{
    return kf_fail(err, -ECONNRESET,
                   "the coordinator at %s has lost a large message, or has no room for one",
                   link->address);
}

static int on_part_taken(struct kf_link *link, const struct kf_frame_part *part,
                         struct kf_error *err)
{
    struct direction *out = &link->out;
    out->unanswered--;
    if (part->lost)
        return lost(link, err);
    link->moved_ms = kf_now_ms();
    count_moved(out, (size_t)part->length);
    if (part->serial == out->cut.serial && part->offset <= out->cut.size)
        out->cut.offset = KF_MAX(out->cut.offset, part->offset);
    return send_waiting(link, PARTS_UNDER_WAY, err);
}

static int get_parts(struct kf_link *link, struct kf_error *err)
{
    struct direction *in = &link->in;
    int rc = 0;
    while (rc == 0 && in->unanswered < PARTS_UNDER_WAY && in->cut.offset < in->cut.size) {
        struct kf_frame_part part = {in->cut.serial, .offset = in->cut.offset,
                                     .length = (int64_t)next_length(in)};
        in->cut.offset += part.length;
        rc = send_part(link, in, KF_MSG_PART_GET, &part, err);
    }
    return rc;
}

/* The answer to an earlier request is of no use, so it is not fetched. */
static int on_offer(struct kf_link *link, int64_t id, const struct kf_frame_part *part,
                    struct kf_error *err)
{
    struct direction *in = &link->in;
    if (id && id != link->last_id)
        return 0;
    if (part->size > (int64_t)KF_MAX_MESSAGE)
        return lost(link, err);
    if (!kf_hash_equal(part->name, in->cut.name))
        kf_buf_clear(&in->bytes);
    kf_buf_clear(&link->head);
    kf_buf_add(&link->head, part->head.data, part->head.size);
    in->cut = (struct kf_frame_part){part->serial, part->name, part->size,
                                     .offset = (int64_t)in->bytes.size};
    return get_parts(link, err);
}

/* A message that is whole goes ahead of those that waited behind it. */
static int on_part_got(struct kf_link *link, const struct kf_frame_part *part, struct kf_error *err)
{
    struct direction *in = &link->in;
    in->unanswered--;
    if (!in->cut.size || part->serial != in->cut.serial)
        return get_parts(link, err);
    if (part->lost || part->offset != (int64_t)in->bytes.size)
        return lost(link, err);
    link->moved_ms = kf_now_ms();
    count_moved(in, part->data.size);
    kf_buf_add(&in->bytes, part->data.data, part->data.size);
    if ((int64_t)in->bytes.size < in->cut.size)
        return get_parts(link, err);
    struct waiting_frame *frame = kf_alloc(sizeof *frame);
    kf_buf_add(&link->head, in->bytes.data, in->bytes.size);
    frame->bytes = link->head;
    link->head = (struct kf_buf){0};
    kf_ring_push_front(&in->frames, &frame->link);
    kf_buf_done(&in->bytes);
    in->cut.size = 0;
    return 0;
}

/* Gives 1 if the frame was the link's own business, or has to wait. */
static int take_frame(struct kf_link *link, struct kf_arena *arena, struct kf_bytes frame,
                      struct kf_message *ret, struct kf_error *err)
{
    int rc = kf_message_unpack(arena, frame, ret, err);
    if (rc < 0)
        return rc == -EPROTONOSUPPORT ? rc : -EPROTO;
    bool is_answer = ret->known == KF_MSG_PART_PUT || ret->known == KF_MSG_PART_GET;
    /* An error with no id may be the answer to a part. */
    if (!is_answer && link->in.cut.size && (ret->known != KF_MSG_ERROR || ret->id)) {
        hold_frame(&link->in, frame);
        return 1;
    }
    if (!is_answer && ret->known != KF_MSG_PARTS)
        return 0;
    struct kf_arena scratch = {0};
    struct kf_frame_part part;
    if (kf_message_body(&scratch, ret, &kf_frame_part_table, &part, err) < 0)
        rc = -EPROTO;
    else if (ret->known == KF_MSG_PARTS)
        rc = on_offer(link, ret->id, &part, err);
    else
        rc = (ret->known == KF_MSG_PART_PUT ? on_part_taken : on_part_got)(link, &part, err);
    kf_arena_done(&scratch);
    return rc == -EAGAIN ? -ECONNRESET : rc < 0 ? rc : 1;
}

static int receive_now(struct kf_link *link, struct kf_arena *arena, struct kf_message *ret,
                       struct kf_error *err)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    struct kf_buf waited = {0};
    int rc = 1;
    while (rc > 0) {
        if (!link->in.cut.size && next_frame(&link->in, &waited)) {
            rc = take_frame(link, arena, kf_buf_bytes(&waited), ret, err);
        } else if (zmq_msg_recv(&frame, link->socket, ZMQ_DONTWAIT) >= 0) {
            struct kf_bytes bytes = {zmq_msg_data(&frame), zmq_msg_size(&frame)};
            rc = take_frame(link, arena, bytes, ret, err);
        } else if (zmq_msg_recv(&frame, link->monitor, ZMQ_DONTWAIT) >= 0) {
            uint16_t event = 0;
            memcpy(&event, zmq_msg_data(&frame), KF_MIN(sizeof event, zmq_msg_size(&frame)));
            zmq_msg_recv(&frame, link->monitor, ZMQ_DONTWAIT);
            rc = explain_event(link, event, err);
        } else {
            rc = -EAGAIN;
        }
    }
    kf_buf_done(&waited);
    zmq_msg_close(&frame);
    return rc;
}

int kf_link_receive(struct kf_link *link, struct kf_arena *arena, int timeout_ms,
                    struct kf_message *ret, struct kf_error *err)
{
    int64_t deadline = kf_now_ms() + timeout_ms;
    for (;;) {
        int rc = receive_now(link, arena, ret, err);
        if (rc != -EAGAIN)
            return rc;
        int64_t left = deadline - kf_now_ms();
        if (left <= 0)
            return -EAGAIN;
        zmq_pollitem_t items[] = {{link->socket, 0, ZMQ_POLLIN, 0},
                                  {link->monitor, 0, ZMQ_POLLIN, 0}};
        if (zmq_poll(items, 2, left) < 0)
            return kf_fail(err, -EINTR, "interrupted");
    }
}

void kf_link_fds(const struct kf_link *link, int ret[2])
{
    size_t size = sizeof ret[0];
    zmq_getsockopt(link->socket, ZMQ_FD, &ret[0], &size);
    zmq_getsockopt(link->monitor, ZMQ_FD, &ret[1], &size);
}
