/* Requests to a coordinator: a fleet's, or the embedded one, which is started when needed. */
#pragma once

#include "lib/blobs/blob_client.h"
#include "proto/messages/credentials.h"

#include <stdatomic.h>

struct kf_client {
    struct kf_arena *arena;
    const char *config; /* NULL: embedded, with its state in `home` */
    const char *home;
    bool foreign_home; /* `home` is not this user's own, so its store is never migrated */
    struct kf_credentials credentials;
    /* How long a coordinator that has answered before may stay away. */
    int64_t patience_ms;
    /* This is told why an answer is slow to come. It may be NULL. */
    void (*on_delay)(void *context, const char *why);
    void *context;
    /* This connects a remote agent, unless it is connected. It is NULL if there is none. */
    int (*connect_remote)(void *context, struct kf_error *err);
    void *remote_context;

    /* Private. */
    const atomic_bool *stop;
    struct kf_link *link;
    bool answered, link_spent;
    int64_t id;
    enum kf_message_type type;
    const struct kf_table *table;
    const void *body;
};

/* `config` is a fleet's key file. If it is NULL, KFLEET_CONFIG names one, or this machine serves.
 */
int kf_client_init(struct kf_client *client, struct kf_arena *arena, const char *config,
                   struct kf_error *err);
/* Gives a second client of the same coordinator. Its receives give -EINTR on `stop`, not on Ctrl-C.
 */
struct kf_client kf_client_for_thread(const struct kf_client *like, struct kf_arena *arena,
                                      const atomic_bool *stop);
void kf_client_done(struct kf_client *client);

/* A client has one request at a time. It is repeated after a lost connection, so `body` must last
 * until the reply. Either table may be NULL. -ENOTCONN: unreachable, or refused. -EINTR: see below.
 */
int kf_client_send(struct kf_client *client, enum kf_message_type type,
                   const struct kf_table *table, const void *body, struct kf_error *err);
int kf_client_receive(struct kf_client *client, struct kf_arena *arena,
                      const struct kf_table *table, void *reply, struct kf_error *err);
/* Sends and receives, for bodies whose tables follow from their struct names. */
#define KF_CALL(client, arena, type, request_struct, request, reply_struct, reply, err)            \
    kf_client_call(client, arena, type, &request_struct##_table,                                   \
                   (const struct request_struct *){request}, &reply_struct##_table,                \
                   (struct reply_struct *){reply}, err)
int kf_client_call(struct kf_client *client, struct kf_arena *arena, enum kf_message_type type,
                   const struct kf_table *table, const void *body,
                   const struct kf_table *reply_table, void *reply, struct kf_error *err);

struct kf_blob_client kf_client_blob_client(struct kf_client *client);

static inline int kf_client_connect_remote(struct kf_client *client, struct kf_error *err)
{
    return client->connect_remote ? client->connect_remote(client->remote_context, err) : 0;
}

/* From now on the first Ctrl-C or SIGTERM makes a receive give -EINTR, once; the second kills. */
void kf_client_catch_interrupts(void);
