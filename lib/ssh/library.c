/* The back end that uses libssh2. */
#include "common/clock.h"
#include "common/text.h"
#include "lib/ssh/identity.h"
#include "lib/ssh/known_hosts.h"
#include "lib/ssh/link.h"
#include "lib/ssh/refusal.h"

#include <string.h>

/* libssh2 sends keep-alives no more often. */
enum { SHORTEST_ALIVE_SECONDS = 2 };

struct library {
    struct kf_ssh_link link;
    const struct kf_ssh_config *config;
    struct kf_transport transport;
    LIBSSH2_CHANNEL *channel;
    bool owes_eof;
    int64_t probe_ms, unanswered; /* keep-alives: when the next is due, and how many are out */
};

static void plan_probe(struct library *library, int64_t unanswered)
{
    int64_t seconds = KF_MAX(library->config->alive_seconds, SHORTEST_ALIVE_SECONDS);
    library->probe_ms = kf_now_ms() + seconds * KF_SECOND;
    library->unanswered = unanswered;
}

static int free_channel(struct library *library)
{
    int rc = library->channel ? libssh2_channel_free(library->channel) : 0;
    if (rc != LIBSSH2_ERROR_EAGAIN)
        library->channel = NULL;
    return rc;
}

static int open_channel(struct library *library)
{
    library->channel = libssh2_channel_open_session(library->transport.session);
    return library->channel ? 0 : libssh2_session_last_errno(library->transport.session);
}

static int start(struct kf_ssh_link *link, const char *command, int64_t deadline_ms,
                 struct kf_error *err)
{
    struct library *library = (struct library *)link;
    struct kf_transport *transport = &library->transport;
    const struct kf_ssh_config *config = library->config;
    int64_t silence_ms = config->alive_seconds * (config->alive_count + 1) * KF_SECOND;
    transport->deadline_ms =
        KF_MIN(deadline_ms, kf_now_ms() + KF_MAX(config->connect_ms, silence_ms));
    int rc;
    do
        rc = free_channel(library);
    while (kf_transport_retry(transport, rc));
    while (rc == 0 && kf_transport_retry(transport, rc = open_channel(library)))
        rc = 0;
    while (rc == 0 &&
           kf_transport_retry(transport, rc = libssh2_channel_exec(library->channel, command)))
        rc = 0;
    library->owes_eof = false;
    plan_probe(library, 0);
    if (rc == LIBSSH2_ERROR_CHANNEL_FAILURE || rc == LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED)
        return kf_fail(err, -EBUSY, "the host refuses to run commands");
    if (rc == LIBSSH2_ERROR_EAGAIN)
        return kf_fail(err, -ENOTCONN, "the host did not start the command in time");
    return rc < 0 ? kf_fail(err, -ENOTCONN, "the connection was lost") : 0;
}

static ssize_t read_stream(struct kf_ssh_link *link, int stream, void *data, size_t size)
{
    ssize_t count = libssh2_channel_read_ex(((struct library *)link)->channel,
                                            stream == 2 ? SSH_EXTENDED_DATA_STDERR : 0, data, size);
    if (count < 0)
        return count == LIBSSH2_ERROR_EAGAIN ? -EAGAIN : -ECONNRESET;
    return count;
}

static ssize_t write_input(struct kf_ssh_link *link, const void *data, size_t size)
{
    struct library *library = (struct library *)link;
    if (library->transport.unsent.size)
        return -EAGAIN;
    ssize_t count = libssh2_channel_write(library->channel, data, size);
    if (count <= 0)
        return count == 0 || count == LIBSSH2_ERROR_EAGAIN ? -EAGAIN : -EPIPE;
    return count;
}

static void end_input(struct kf_ssh_link *link)
{
    struct library *library = (struct library *)link;
    library->owes_eof = libssh2_channel_send_eof(library->channel) == LIBSSH2_ERROR_EAGAIN;
}

static int wait_for(struct kf_ssh_link *link, const bool wanted[3], struct pollfd other,
                    int timeout_ms, struct kf_error *err)
{
    struct library *library = (struct library *)link;
    if (!wanted[1] && !wanted[2]) { /* the command has ended, and its output waits for a reader */
        poll(&other, 1, timeout_ms);
        return 0;
    }
    if (library->owes_eof)
        end_input(link);
    int64_t left = KF_MAX(library->probe_ms - kf_now_ms(), 0);
    if (kf_transport_wait(&library->transport, other, KF_MIN(left, timeout_ms))) {
        plan_probe(library, 0);
    } else if (left == 0) {
        if (library->unanswered >= library->config->alive_count)
            return kf_fail(err, -ENOTCONN, "the connection was lost: the host stopped answering");
        libssh2_keepalive_send(library->transport.session, NULL);
        plan_probe(library, library->unanswered + 1);
    }
    return 0;
}

/* If the host has not closed the channel yet, the next start waits for that. */
static void finish(struct kf_ssh_link *link)
{
    free_channel((struct library *)link);
}

static void close_link(struct kf_ssh_link *link)
{
    struct kf_transport *transport = &((struct library *)link)->transport;
    if (transport->session && libssh2_userauth_authenticated(transport->session))
        libssh2_session_disconnect(transport->session, "done");
    kf_transport_close(transport);
}

static int check_settings(struct kf_arena *arena, const struct kf_ssh_config *config,
                          struct kf_error *err)
{
    static const char *const unsupported[] = {
        "certificatefile", "revokedhostkeys", "knownhostscommand", "verifyhostkeydns",
        "checkhostip",     "bindaddress",     "bindinterface",     "proxyusefdpass"};
    for (size_t i = 0; i < KF_COUNT(unsupported); i++) {
        const char *value = kf_ssh_setting(config, unsupported[i]);
        bool on = value != NULL;
        if (value)
            kf_parse_bool(value, &on);
        if (on)
            return kf_fail(err, -ENOTSUP, "the setting %s", unsupported[i]);
    }
    if (kf_ssh_setting(config, "proxycommand") && !config->proxy)
        return kf_fail(err, -ENOTSUP, "this ProxyCommand");
    const char *methods = kf_ssh_setting(config, "preferredauthentications");
    struct kf_strings preferred = kf_strings_split(arena, kf_text_or(methods, "publickey"), ',');
    if (!kf_ssh_setting_on(config, "pubkeyauthentication") ||
        !kf_strings_contain(&preferred, "publickey"))
        return kf_fail(err, -ENOTSUP, "a login without a key");
    return 0;
}

/* Names that libssh2 lacks are dropped here: 1.10 does it with an overlapping memcpy. */
static int prefer(struct kf_arena *arena, LIBSSH2_SESSION *session, int method, const char *names)
{
    struct kf_strings wanted = kf_strings_split(arena, names, ','), supported = {0}, both = {0};
    int count = libssh2_session_supported_algs(session, method, &supported.items);
    if (count <= 0)
        return -1;
    supported.count = (size_t)count;
    KF_EACH (name, wanted)
        if (kf_strings_contain(&supported, *name))
            *KF_PUSH(arena, &both) = *name;
    libssh2_free(session, (void *)supported.items);
    return libssh2_session_method_pref(session, method, kf_strings_join(arena, &both, ","));
}

/* By itself libssh2 would also agree to SHA-1 and RC4. */
static bool choose_algorithms(struct kf_arena *arena, const struct library *library,
                              const char *key_types)
{
    static const struct {
        int method;
        const char *keyword;
    } choices[] = {{LIBSSH2_METHOD_KEX, "kexalgorithms"},
                   {LIBSSH2_METHOD_CRYPT_CS, "ciphers"},
                   {LIBSSH2_METHOD_CRYPT_SC, "ciphers"},
                   {LIBSSH2_METHOD_MAC_CS, "macs"},
                   {LIBSSH2_METHOD_MAC_SC, "macs"}};
    LIBSSH2_SESSION *session = library->transport.session;
    int rc = prefer(arena, session, LIBSSH2_METHOD_HOSTKEY, key_types);
    for (size_t i = 0; rc == 0 && i < KF_COUNT(choices); i++) {
        const char *names = kf_text_or(kf_ssh_setting(library->config, choices[i].keyword), "");
        rc = prefer(arena, session, choices[i].method, names);
    }
    return rc == 0;
}

static int shake_hands(struct kf_arena *arena, struct library *library,
                       const struct kf_known_host *known, struct kf_error *err)
{
    const struct kf_ssh_config *config = library->config;
    struct kf_transport *transport = &library->transport;
    if (!choose_algorithms(arena, library, known->key_types))
        return kf_fail(err, -ENOTSUP, "the configured algorithms");
    transport->deadline_ms = kf_now_ms() + (config->proxy ? config->login_ms : config->connect_ms);
    int rc;
    do
        rc = libssh2_session_handshake(transport->session, transport->fd);
    while (kf_transport_retry(transport, rc));
    if (rc == LIBSSH2_ERROR_EAGAIN)
        return kf_ssh_refuse(err, KF_REFUSAL_SILENT, "while exchanging keys");
    if (rc < 0 && !transport->received) {
        const char *complaint = kf_child_complaint(arena, &transport->proxy);
        rc = kf_ssh_refuse_as_told(arena, *complaint ? complaint : "the host hung up", err);
        return config->proxy ? kf_wrap(err, rc, "on the way there") : rc;
    }
    struct kf_bytes key = {0};
    key.data = rc < 0 ? NULL : libssh2_session_hostkey(transport->session, &key.size, NULL);
    if (!key.data)
        return kf_fail(err, -ENOTSUP, "this host's key type or algorithms");
    return kf_known_host_check(arena, config, known, key, err);
}

int kf_link_by_library(struct kf_arena *arena, const struct kf_ssh_config *config,
                       struct kf_ssh_link **ret, struct kf_error *err)
{
    struct kf_known_host known = {0};
    int rc = check_settings(arena, config, err);
    if (rc == 0)
        rc = kf_known_host_load(arena, config, &known, err);
    if (rc < 0)
        return rc;
    struct kf_identities identities = kf_identities_find(arena, config);
    if (!identities.count)
        return kf_fail(err, -ENOTSUP, "a login without an ed25519 or ECDSA key");

    struct library *library = KF_NEW(arena, struct library);
    library->link = (struct kf_ssh_link){start,    read_stream, write_input, end_input,
                                         wait_for, finish,      close_link};
    library->config = config;
    rc = kf_transport_open(arena, config, &library->transport, err);
    if (rc == 0)
        rc = shake_hands(arena, library, &known, err);
    if (rc == 0)
        rc = kf_identities_log_in(arena, config, &identities, &library->transport, err);
    if (rc < 0) {
        close_link(&library->link);
        return rc;
    }
    libssh2_keepalive_config(library->transport.session, 1, SHORTEST_ALIVE_SECONDS);
    *ret = &library->link;
    return 0;
}
