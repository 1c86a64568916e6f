/* A client's or an agent's connection to the coordinator. Messages arrive in order. With a key,
 * large ones travel in parts (see parts.h), which move only while kf_link_receive is called. */
#pragma once

#include "proto/messages/credentials.h"

struct kf_link;

/* Returns at once and connects in the background. Messages sent meanwhile wait for it. */
int kf_link_open(const struct kf_credentials *credentials, struct kf_link **ret,
                 struct kf_error *err);
/* Replaces *link, which may be NULL, and keeps what it had of a large message. After a failure
 * *link is NULL. */
int kf_link_reopen(const struct kf_credentials *credentials, struct kf_link **link,
                   struct kf_error *err);
/* Waits up to linger_ms for what was sent to leave. Takes NULL. */
void kf_link_close(struct kf_link *link, int linger_ms);

/* Never blocks: -EAGAIN if too much is queued. */
int kf_link_send(struct kf_link *link, enum kf_message_type type, int64_t id,
                 const struct kf_table *table, const void *body, struct kf_error *err);

/* Gives up the large messages that are on their way, and the messages that wait behind them. */
void kf_link_discard(struct kf_link *link);
/* Whether a large message is still being sent. */
bool kf_link_is_sending(const struct kf_link *link);
/* When a part last got through, in either direction; 0 if none has. That is a sign of life. */
int64_t kf_link_moved_ms(const struct kf_link *link);

/* -EAGAIN: nothing came in time. -EINTR: a signal did.
 * After the rest the link is spent; open another.
 * -ECONNREFUSED: nothing listens. -ECONNRESET: the connection or a large message was lost.
 * -ECONNABORTED: the handshake broke off; if that repeats, the coordinator's key is wrong.
 * -EACCES: our key is refused. -EPROTO, -EPROTONOSUPPORT: the peer speaks something else. */
int kf_link_receive(struct kf_link *link, struct kf_arena *arena, int timeout_ms,
                    struct kf_message *ret, struct kf_error *err);

/* For an event loop. They signal only changes: when either is readable, and after every send, call
 * kf_link_receive with no time-out until it gives -EAGAIN. */
void kf_link_fds(const struct kf_link *link, int ret[2]);

/* The process's one ZeroMQ context. */
void *kf_zmq_context(void);
/* Before exit, once every socket is closed: waits out their lingering. */
void kf_zmq_done(void);
