/* The coordinator's socket: who may connect, what comes in, and what is held back to go out. */
#pragma once

#include "proto/messages/credentials.h"
#include "proto/messages/parts.h"

/* One connection. It says where a reply goes, never who sent the request. */
struct kf_peer {
    unsigned char size;
    unsigned char id[255];
    bool takes_parts;
    struct kf_hash place; /* from the hello of an agent that is connected by it */
};

struct kf_arrival {
    struct kf_peer peer;
    const char *public_key; /* NULL on the private ipc socket */
    const char *origin;     /* an IP address, for the log */
    struct kf_bytes frame;  /* good until the next receive; empty if there were several frames */
    int refused;            /* a negative errno if there is no room for its connection */
    struct kf_error why;
};

typedef bool kf_admits(void *context, const char *public_key, const char *origin);

struct kf_listener;

/* With no secret key the address must be ipc, in a folder that only this user can enter. */
int kf_listener_open(const char *address, const struct kf_key *secret, kf_admits *admits,
                     void *context, struct kf_listener **ret, struct kf_error *err);
/* Gives a listener that has no key a second address, where connections need one. */
int kf_listener_add_keyed(struct kf_listener *listener, const char *address,
                          const struct kf_key *secret, struct kf_error *err);
/* Takes NULL. */
void kf_listener_close(struct kf_listener *listener);

/* They signal only changes, so ask kf_listener_busy before waiting on them. */
void kf_listener_fds(const struct kf_listener *listener, int ret[2]);
bool kf_listener_busy(const struct kf_listener *listener);
/* Answers waiting handshakes, and closes connections that cost too much. */
void kf_listener_admit(struct kf_listener *listener);
bool kf_listener_receive(struct kf_listener *listener, struct kf_arrival *ret);

/* Answers a part_put or a part_get at once. Gives the message that it completes, or nothing. */
struct kf_bytes kf_listener_take_part(struct kf_listener *listener, struct kf_arena *arena,
                                      const struct kf_arrival *arrival, enum kf_message_type type,
                                      struct kf_frame_part *part);

/* Holds the message until the flush. */
int kf_listener_queue(struct kf_listener *listener, const struct kf_peer *peer,
                      enum kf_message_type type, int64_t id, const struct kf_table *table,
                      const void *body, struct kf_error *err);
/* While it is, read and answer nothing more before the flush. */
bool kf_listener_is_full(const struct kf_listener *listener);
/* What a peer is too slow to take is dropped: the protocol repeats it. */
void kf_listener_flush(struct kf_listener *listener);
/* Sends no held message. Each reply among them becomes this error. */
void kf_listener_fail(struct kf_listener *listener, const struct kf_refusal *refusal);
/* Whether the connection still stands. */
bool kf_listener_reaches(struct kf_listener *listener, const struct kf_peer *peer);
