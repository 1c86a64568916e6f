/* Runs scripts over either back end. The login shell sees one fixed command, which every shell
 * reads alike; the script follows as the first line of input. A random mark on each stream ends
 * whatever the login printed, and another carries the exit status, which the ssh program cannot
 * tell from a failure of its own. */
#include "common/clock.h"
#include "common/hash.h"
#include "common/text.h"
#include "lib/ssh/child.h"
#include "lib/ssh/link.h"

#define COMMAND "exec /bin/sh -c 'IFS= read -r line && eval \"$(printf %b \"$line\")\"'"
#define CHUNK (64 * KF_KIB)
#define START_MS (60 * KF_SECOND)
#define PARTING_MS (30 * KF_SECOND)

enum { SESSION_TRIES = 5, SESSION_PAUSE_MS = 100 };

struct kf_ssh {
    struct kf_arena arena;
    struct kf_ssh_config config;
    struct kf_ssh_link *link;
    bool lost;
};

struct stream {
    struct kf_buf text;
    bool marked, ended;
};

struct exchange {
    struct kf_ssh_link *link;
    struct kf_hex mark;
    int fd; /* of kf_ssh_join, or -1 */
    struct kf_buf input;
    size_t sent;
    bool input_complete, input_ended;
    struct stream out, err;
    int64_t deadline_ms;
};

int kf_ssh_open(const struct kf_ssh_options *options, struct kf_ssh **ret, struct kf_error *err)
{
    struct kf_ssh *ssh = kf_alloc(sizeof *ssh);
    int rc = kf_ssh_config_load(&ssh->arena, options, &ssh->config, err);
    if (rc == 0)
        rc = kf_link_by_library(&ssh->arena, &ssh->config, &ssh->link, err);
    if (rc == -ENOTSUP && ssh->config.has_program)
        rc = kf_link_by_program(&ssh->arena, &ssh->config, &ssh->link, err);
    else if (rc == -ENOTSUP)
        kf_error_prefix(err, "install openssh-client, whose ssh is needed for this");
    if (rc < 0) {
        kf_ssh_close(ssh);
        return kf_wrap(err, -ENOTCONN, "ssh to %s", options->destination);
    }
    *ret = ssh;
    return 0;
}

void kf_ssh_close(struct kf_ssh *ssh)
{
    if (!ssh)
        return;
    if (ssh->link)
        ssh->link->close(ssh->link);
    kf_arena_done(&ssh->arena);
    free(ssh);
}

static void queue_script(struct exchange *exchange, struct kf_arena *arena, const char *script)
{
    /* The outer shell outlives signals to the group, and its "Killed" goes nowhere. */
    const char *mark = exchange->mark.text;
    const char *framed =
        kf_arena_printf(arena,
                        "trap : HUP INT TERM; exec 3>&2 2>/dev/null; printf %s; printf %s >&3; "
                        "(exec /bin/sh -c %s 2>&3 3>&-); printf %s%%03d $? >&3",
                        mark, mark, kf_ssh_quote(arena, script), mark);
    for (const unsigned char *at = (const unsigned char *)framed; *at; at++) {
        if (*at == '\\' || *at < ' ' || *at > '~')
            kf_buf_printf(&exchange->input, "\\0%03o", *at);
        else
            kf_buf_putc(&exchange->input, (char)*at);
    }
    kf_buf_putc(&exchange->input, '\n');
}

static char *find_mark(const struct exchange *exchange, const struct kf_buf *text)
{
    return memmem(kf_buf_text(text), text->size, exchange->mark.text, strlen(exchange->mark.text));
}

static bool has_input(const struct exchange *exchange)
{
    return exchange->sent < exchange->input.size;
}

static bool wants_input(const struct exchange *exchange)
{
    /* Nothing is taken before the script has begun, so that a refused one can be tried again. */
    return exchange->out.marked && !exchange->input_complete && !has_input(exchange);
}

static bool owes_output(const struct exchange *exchange)
{
    return exchange->fd >= 0 && exchange->out.marked && exchange->out.text.size;
}

static void complete_input(struct exchange *exchange)
{
    exchange->input_complete = true;
    exchange->deadline_ms = KF_MIN(exchange->deadline_ms, kf_now_ms() + PARTING_MS);
}

/* Each of these four says whether it got anywhere. */
static bool take_input(struct exchange *exchange)
{
    if (!wants_input(exchange))
        return false;
    kf_buf_clear(&exchange->input);
    exchange->sent = 0;
    ssize_t count = kf_socket_read(exchange->fd, kf_buf_reserve(&exchange->input, CHUNK), CHUNK);
    if (count > 0)
        kf_buf_advance(&exchange->input, (size_t)count);
    else if (count != -EAGAIN)
        complete_input(exchange);
    return count != -EAGAIN;
}

static bool send_input(struct exchange *exchange)
{
    struct kf_ssh_link *link = exchange->link;
    if (!has_input(exchange)) {
        if (exchange->input_complete && !exchange->input_ended)
            link->end_input(link);
        exchange->input_ended = exchange->input_complete;
        return false;
    }
    size_t left = exchange->input.size - exchange->sent;
    ssize_t count = link->write(link, exchange->input.data + exchange->sent, left);
    if (count != -EAGAIN) /* a script need not read all of its input */
        exchange->sent += count < 0 ? left : (size_t)count;
    return count != -EAGAIN;
}

static bool receive(struct exchange *exchange, struct stream *stream)
{
    bool is_out = stream == &exchange->out;
    if (stream->ended || (is_out && owes_output(exchange)))
        return false;
    struct kf_buf *text = &stream->text;
    ssize_t count =
        exchange->link->read(exchange->link, is_out ? 1 : 2, kf_buf_reserve(text, CHUNK), CHUNK);
    if (count == -EAGAIN)
        return false;
    stream->ended = count <= 0;
    kf_buf_advance(text, (size_t)KF_MAX(count, 0));
    const char *mark = stream->marked ? NULL : find_mark(exchange, text);
    if (mark) {
        stream->marked = true;
        kf_buf_consume(text, (size_t)(mark - text->data) + strlen(exchange->mark.text));
        if (is_out && !exchange->input_complete)
            exchange->deadline_ms = INT64_MAX;
    }
    /* The start of the output is kept, and the end of the errors. */
    if (is_out && stream->marked)
        text->size = KF_MIN(text->size, KF_MIB);
    else if (text->size > 2 * KF_MIB)
        kf_buf_consume(text, text->size - KF_MIB - KF_KIB);
    return true;
}

static bool pass_output(struct exchange *exchange)
{
    if (!owes_output(exchange))
        return false;
    struct kf_buf *text = &exchange->out.text;
    ssize_t count = kf_socket_write(exchange->fd, text->data, text->size);
    if (count == -EAGAIN)
        return false;
    kf_buf_consume(text, count < 0 ? text->size : (size_t)count);
    if (count < 0)
        complete_input(exchange);
    return true;
}

static int pump(struct exchange *exchange, struct kf_error *err)
{
    while (!exchange->out.ended || !exchange->err.ended) {
        bool moved = take_input(exchange);
        moved |= send_input(exchange);
        moved |= receive(exchange, &exchange->out);
        moved |= receive(exchange, &exchange->err);
        moved |= pass_output(exchange);
        int64_t left = exchange->deadline_ms - kf_now_ms();
        if (left <= 0)
            return kf_fail(err, -ENOTCONN, "the command on the host did not finish in time");
        if (moved)
            continue;
        bool wanted[3] = {has_input(exchange), !exchange->out.ended && !owes_output(exchange),
                          !exchange->err.ended};
        short events =
            (short)((wants_input(exchange) ? POLLIN : 0) | (owes_output(exchange) ? POLLOUT : 0));
        struct pollfd other = {.fd = events ? exchange->fd : -1, .events = events};
        int rc =
            exchange->link->wait(exchange->link, wanted, other, (int)KF_MIN(left, START_MS), err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static int conclude(struct exchange *exchange, struct kf_arena *arena, struct kf_ssh_outcome *ret,
                    struct kf_error *err)
{
    const char *out = kf_buf_text(&exchange->out.text), *errors = kf_buf_text(&exchange->err.text);
    const char *mark = find_mark(exchange, &exchange->err.text);
    if (!exchange->err.marked && strstr(errors, "Session open refused"))
        return kf_fail(err, -EBUSY, "the host refuses to run commands");
    if (!exchange->err.marked && (*errors || *out))
        return kf_fail(err, -ENOTCONN, "the host did not run the command: %s",
                       kf_ssh_last_words(arena, *errors ? errors : out));
    if (!mark || strspn(mark + strlen(exchange->mark.text), "0123456789") < 3)
        return kf_fail(err, -ENOTCONN, "the connection was lost");
    const char *digits = kf_arena_copy(arena, mark + strlen(exchange->mark.text), 3);
    size_t size = KF_MIN((size_t)(mark - errors), KF_MIB);
    *ret = (struct kf_ssh_outcome){.status = (int)strtol(digits, NULL, 10),
                                   .out = kf_arena_copy(arena, out, exchange->out.text.size),
                                   .err = kf_arena_copy(arena, mark - size, size)};
    return 0;
}

static int attempt(struct kf_ssh *ssh, struct kf_arena *arena, const char *script,
                   struct kf_bytes input, int fd, int64_t timeout_ms, struct kf_ssh_outcome *ret,
                   struct kf_error *err)
{
    struct exchange exchange = {.link = ssh->link,
                                .mark = kf_hash_hex(kf_hash_random()),
                                .fd = fd,
                                .input_complete = fd < 0,
                                .deadline_ms = kf_now_ms() + timeout_ms};
    queue_script(&exchange, arena, script);
    if (input.size)
        kf_buf_add(&exchange.input, input.data, input.size);
    int rc = ssh->link->start(ssh->link, COMMAND, exchange.deadline_ms, err);
    if (rc == 0)
        rc = pump(&exchange, err);
    if (rc == 0)
        rc = conclude(&exchange, arena, ret, err);
    ssh->link->finish(ssh->link);
    kf_buf_done(&exchange.input);
    kf_buf_done(&exchange.out.text);
    kf_buf_done(&exchange.err.text);
    return rc;
}

static int converse(struct kf_ssh *ssh, struct kf_arena *arena, const char *script,
                    struct kf_bytes input, int fd, int64_t timeout_ms, struct kf_ssh_outcome *ret,
                    struct kf_error *err)
{
    if (ssh->lost)
        return kf_fail(err, -ENOTCONN, "the connection was lost");
    /* Under `MaxSessions 1`, sshd refuses a session that arrives with the end of the last one. */
    int rc = -EBUSY;
    for (int64_t tries = 0; rc == -EBUSY && tries < SESSION_TRIES; tries++) {
        kf_sleep_ms(tries * SESSION_PAUSE_MS);
        rc = attempt(ssh, arena, script, input, fd, timeout_ms, ret, err);
    }
    ssh->lost = rc < 0;
    return rc < 0 ? -ENOTCONN : 0;
}

int kf_ssh_run(struct kf_ssh *ssh, struct kf_arena *arena, const char *script,
               struct kf_bytes input, int64_t timeout_ms, struct kf_ssh_outcome *ret,
               struct kf_error *err)
{
    return converse(ssh, arena, script, input, -1, timeout_ms, ret, err);
}

int kf_ssh_join(struct kf_ssh *ssh, struct kf_arena *arena, const char *script, int fd,
                struct kf_ssh_outcome *ret, struct kf_error *err)
{
    return converse(ssh, arena, script, (struct kf_bytes){0}, fd, START_MS, ret, err);
}
