#include "lib/client/client.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "common/yaml.h"
#include "lib/client/embedded.h"
#include "lib/client/home.h"
#include "proto/messages/link.h"

#include <signal.h>
#include <sys/stat.h>

enum {
    FIRST_CONTACT_MS = 3000, /* a coordinator that was only just started gets this long */
    SILENCE_MS = 8000,
    PATIENCE_MS = 600000,
    POLL_MS = 200,
    LONGEST_STEP_MS = 1000,
    BROKEN_HANDSHAKES = 3,
};

static atomic_bool interrupted;

static void on_interrupt(int number)
{
    (void)number;
    interrupted = true;
}

void kf_client_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* Whoever names the inventory has the admin's key beside it. */
static const char *key_file_for(struct kf_arena *arena, const char *path)
{
    const struct kf_yaml *root;
    if (kf_yaml_load(arena, path, &root, NULL) < 0 || !kf_yaml_get(root, "listen"))
        return path;
    return kf_arena_printf(arena, "%s/admin.yaml", kf_path_folder(arena, path));
}

int kf_client_init(struct kf_client *client, struct kf_arena *arena, const char *config,
                   struct kf_error *err)
{
    double patience_s;
    *client = (struct kf_client){.arena = arena, .patience_ms = PATIENCE_MS};
    if (kf_parse_float(kf_text_or(getenv("KFLEET_PATIENCE_SECONDS"), ""), &patience_s))
        client->patience_ms = (int64_t)(KF_MAX(KF_MIN(patience_s, 1e9), 0) * KF_SECOND);
    if (!config && !*(config = kf_text_or(getenv("KFLEET_CONFIG"), "")))
        return kf_home_folder(arena, &client->home, err);
    client->config = config;
    struct stat info;
    if (stat(config, &info) == 0 && S_ISDIR(info.st_mode))
        return kf_fail(err, -EINVAL, "%s is a folder; name a key file in it, such as %s/admin.yaml",
                       config, config);
    return kf_credentials_load(arena, key_file_for(arena, config), &client->credentials, err);
}

struct kf_client kf_client_for_thread(const struct kf_client *like, struct kf_arena *arena,
                                      const atomic_bool *stop)
{
    return (struct kf_client){.arena = arena,
                              .config = like->config,
                              .home = like->home,
                              .credentials = like->credentials,
                              .patience_ms = like->patience_ms,
                              .stop = stop,
                              .answered = like->answered};
}

void kf_client_done(struct kf_client *client)
{
    kf_link_close(client->link, 0);
    client->link = NULL;
}

static int transmit(struct kf_client *client, struct kf_error *err)
{
    int rc = 0;
    if (!client->link || client->link_spent) {
        if (!client->config && (rc = kf_embedded_start(client->arena, client->home,
                                                       &client->credentials.address, err)) < 0)
            return rc;
        if (kf_link_reopen(&client->credentials, &client->link, err) < 0)
            return -ENOTCONN;
        client->link_spent = false;
    }
    kf_link_discard(client->link);
    rc = kf_link_send(client->link, client->type, ++client->id, client->table, client->body, err);
    return rc == -EAGAIN ? 0 : rc; /* the receive will find out why */
}

int kf_client_send(struct kf_client *client, enum kf_message_type type,
                   const struct kf_table *table, const void *body, struct kf_error *err)
{
    client->type = type;
    client->table = table;
    client->body = body;
    return transmit(client, err);
}

/* The time since the coordinator last showed life. */
struct outage {
    int64_t lasted_ms, counted_ms;
    int broken_handshakes;
};

/* Gives the time since the last call. While this process was suspended, the silence was its own. */
static int64_t count_wait(struct outage *outage)
{
    int64_t now = kf_now_ms(), waited_ms = KF_MIN(now - outage->counted_ms, LONGEST_STEP_MS);
    outage->counted_ms = now;
    outage->lasted_ms += waited_ms;
    return waited_ms;
}

static int await_answer(struct kf_client *client, struct kf_arena *arena, struct outage *outage,
                        struct kf_message *ret, struct kf_error *err)
{
    for (int64_t silent_ms = 0; silent_ms < SILENCE_MS;) {
        if (client->stop ? *client->stop : atomic_exchange(&interrupted, false))
            return kf_fail(err, -EINTR, "interrupted");
        int64_t moved_ms = kf_link_moved_ms(client->link);
        int rc = kf_link_receive(client->link, arena, POLL_MS, ret, err);
        silent_ms += count_wait(outage);
        if (kf_link_moved_ms(client->link) != moved_ms) {
            client->answered = true;
            silent_ms = outage->lasted_ms = 0;
        }
        if (rc == 0 && (ret->id == client->id || (ret->known == KF_MSG_ERROR && !ret->id)))
            return 0;
        if (rc < 0 && rc != -EAGAIN && rc != -EINTR)
            return rc;
    }
    return kf_fail(err, -ETIMEDOUT, "the coordinator at %s does not answer",
                   client->credentials.address);
}

/* Whether to try again after a failure of the link. */
static bool worth_retrying(struct kf_client *client, struct outage *outage, int rc)
{
    int64_t lasted_ms = outage->lasted_ms;
    outage->broken_handshakes = rc == -ECONNABORTED ? outage->broken_handshakes + 1 : 0;
    if (rc == -EACCES || rc == -EPROTO || rc == -EPROTONOSUPPORT)
        return false;
    if (client->answered)
        return lasted_ms < client->patience_ms;
    return outage->broken_handshakes < BROKEN_HANDSHAKES &&
           lasted_ms < (client->config ? FIRST_CONTACT_MS : 3 * SILENCE_MS);
}

int kf_client_receive(struct kf_client *client, struct kf_arena *arena,
                      const struct kf_table *table, void *reply, struct kf_error *err)
{
    struct outage outage = {.counted_ms = kf_now_ms()};
    int64_t busy_ms = 0; /* since when it is busy, which parts that move do not change */
    for (int64_t pause_ms = 10;; pause_ms = KF_MIN(2 * pause_ms, 250)) {
        struct kf_message message;
        int rc = await_answer(client, arena, &outage, &message, err);
        if (rc == -EINTR)
            return rc;
        /* With no id, this refuses the connection and not the request. */
        if (rc == 0 && !message.id && kf_message_refusal(arena, &message, err) == -E2BIG)
            rc = -ECONNREFUSED;
        if (rc < 0) {
            client->link_spent = true;
            if (!worth_retrying(client, &outage, rc))
                return -ENOTCONN;
        } else {
            client->answered = true;
            if (message.known != KF_MSG_ERROR)
                return table ? kf_message_body(arena, &message, table, reply, err) : 0;
            rc = kf_message_refusal(arena, &message, err);
            busy_ms = busy_ms ? busy_ms : kf_now_ms();
            if (rc != -EBUSY || kf_now_ms() - busy_ms > client->patience_ms)
                return rc == -EACCES ? -ENOTCONN : rc;
        }
        if (client->on_delay && client->answered)
            client->on_delay(client->context, err->text);
        kf_sleep_ms(pause_ms);
        if ((rc = transmit(client, err)) < 0)
            return rc;
    }
}

int kf_client_call(struct kf_client *client, struct kf_arena *arena, enum kf_message_type type,
                   const struct kf_table *table, const void *body,
                   const struct kf_table *reply_table, void *reply, struct kf_error *err)
{
    int rc = kf_client_send(client, type, table, body, err);
    return rc < 0 ? rc : kf_client_receive(client, arena, reply_table, reply, err);
}

static int call_for_blob(void *client, struct kf_arena *arena, enum kf_message_type type,
                         const struct kf_table *table, void *body, struct kf_error *err)
{
    return kf_client_call(client, arena, type, table, body, table, body, err);
}

struct kf_blob_client kf_client_blob_client(struct kf_client *client)
{
    return (struct kf_blob_client){.call = call_for_blob, .context = client};
}
