#include "agent/session.h"

#include "agent/followed.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "proto/messages/link.h"
#include "proto/messages/parts.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_BACK_OFF_MS = 50,
    LAST_BACK_OFF_MS = 2000,
    USUAL_HEARTBEAT_MS = 2000,
    SILENT_HEARTBEATS = 3,
    /* When a whole fleet connects at once, handshakes queue up. To start again would lengthen the
     * queue, so each hello that goes unanswered doubles the wait for the next. */
    MOST_DOUBLINGS = 2,
    BUSY_HEARTBEATS = 5,
    /* A proxy whose far end is down breaks off handshakes too, so a key that has worked gets
     * minutes before it is taken to be wrong. */
    MAX_ABORTS = 5,
    MAX_ABORTS_ONCE_WELCOMED = 150,
    MESSAGES_A_TURN = 64,
    LINGER_MS = 1000,
    GATHER_MS = 15, /* between updates while no slot has run out of work */
};
/* A larger report has an update to itself, which is then the same in every session but for its
 * first bytes. So the link goes on with it after a reconnect. */
#define SMALL_REPORTS (3 * KF_MAX_UNCUT / 4)

struct kf_session {
    struct kf_agent_host *host;
    struct kf_slots *slots;
    struct kf_arena arena; /* of one message */
    struct kf_link *link;  /* NULL until retry_ms */
    struct event *events[2];
    bool readable; /* the link may hold a message */

    struct kf_followed followed;

    struct kf_hash boot, executable, place;
    int64_t number, sent_seq, received_seq;
    bool welcomed, ever_welcomed, winding_down;
    int64_t started_ms, heartbeat_ms, heard_ms, beat_ms, retry_ms, back_off_ms, sent_ms;
    int64_t busy_since_ms; /* 0 unless the last answer was that the key is in use */
    int aborts, unanswered_hellos;
    struct kf_error logged; /* the last trouble, which is not logged twice running */
};

static struct kf_hash own_hash(void)
{
    struct kf_arena arena = {0};
    struct kf_bytes bytes;
    struct kf_hash hash = {{0}};
    if (kf_file_read(&arena, "/proc/self/exe", 1024 * KF_MIB, &bytes, NULL) == 0)
        hash = kf_hash_of(bytes.data, bytes.size);
    kf_arena_done(&arena);
    return hash;
}

/* Zero if it cannot be told. A copy of the folder, or of the machine, is another place. */
static struct kf_hash own_place(struct kf_arena *arena, const char *folder)
{
    struct stat info;
    const char *boot = kf_file_read_small(arena, "/proc/sys/kernel/random/boot_id");
    if (!boot || stat(folder, &info) < 0)
        return (struct kf_hash){{0}};
    const char *text = kf_arena_printf(arena, "%s %llu %llu", boot, (unsigned long long)info.st_dev,
                                       (unsigned long long)info.st_ino);
    return kf_hash_of(text, strlen(text));
}

struct kf_session *kf_session_new(struct kf_slots *slots)
{
    struct kf_session *session = kf_alloc(sizeof *session);
    session->host = slots->host;
    session->slots = slots;
    session->boot = kf_hash_random();
    if (slots->host->options->credentials.secret_key) { /* only these are deployed or cloned */
        session->executable = own_hash();
        session->place = own_place(&session->arena, slots->host->folder);
    }
    session->started_ms = kf_now_ms();
    session->heartbeat_ms = USUAL_HEARTBEAT_MS;
    session->back_off_ms = FIRST_BACK_OFF_MS;
    return session;
}

static void disconnect(struct kf_session *session, int linger_ms)
{
    for (size_t i = 0; session->link && i < KF_COUNT(session->events); i++)
        event_free(session->events[i]);
    kf_link_close(session->link, linger_ms);
    session->link = NULL;
    session->welcomed = false;
}

static void retry_later(struct kf_session *session, const struct kf_error *why)
{
    if (strcmp(why->text, session->logged.text) != 0)
        kf_log(KF_LOG_WARNING, "%s; trying again", why->text);
    session->logged = *why;
    disconnect(session, 0);
    session->retry_ms = kf_now_ms() + session->back_off_ms;
    session->back_off_ms = KF_MIN(2 * session->back_off_ms, LAST_BACK_OFF_MS);
}

static void transmit(struct kf_session *session, enum kf_message_type type, int64_t id,
                     const struct kf_table *table, const void *body)
{
    struct kf_error err;
    session->readable = true;
    if (kf_link_send(session->link, type, id, table, body, &err) < 0)
        retry_later(session, &err);
}

static void say_hello(struct kf_session *session)
{
    const struct kf_agent_options *options = session->host->options;
    char machine[256] = "";
    gethostname(machine, sizeof machine - 1);
    struct kf_hello hello = {
        .version = KF_VERSION,
        .name = kf_text_or(options->credentials.name, machine),
        .target = options->target,
        .boot = session->boot,
        .executable = session->executable,
        .place = session->place,
        .session = ++session->number,
        .held = kf_attempts_restate(session->slots->attempts, &session->arena),
    };
    session->heard_ms = kf_now_ms();
    if (options->ends_in_ms)
        hello.ends_in_ms =
            KF_SOME_INT(KF_MAX(session->started_ms + options->ends_in_ms - session->heard_ms, 0));
    session->welcomed = false;
    session->sent_seq = session->received_seq = 0;
    kf_stacks_drop_checks(session->slots->stacks);
    kf_link_discard(session->link);
    transmit(session, KF_MSG_HELLO, hello.session, &kf_hello_table, &hello);
}

static void on_readable(evutil_socket_t fd, short what, void *session)
{
    (void)fd, (void)what;
    ((struct kf_session *)session)->readable = true;
}

static int open_link(struct kf_session *session, struct kf_error *err)
{
    int fds[2], rc = kf_link_open(&session->host->options->credentials, &session->link, err);
    if (rc < 0)
        return rc;
    kf_link_fds(session->link, fds);
    for (size_t i = 0; i < KF_COUNT(fds); i++) {
        session->events[i] =
            event_new(session->host->base, fds[i], EV_READ | EV_PERSIST, on_readable, session);
        event_add(session->events[i], NULL);
    }
    say_hello(session);
    return 0;
}

static bool is_current(const struct kf_session *session, struct kf_hash boot, int64_t number)
{
    return kf_hash_equal(boot, session->boot) && number == session->number;
}

static int on_welcome(struct kf_session *session, const struct kf_message *message,
                      struct kf_error *err)
{
    struct kf_welcome welcome;
    int rc = kf_message_body(&session->arena, message, &kf_welcome_table, &welcome, err);
    if (rc < 0 || session->welcomed || !is_current(session, welcome.boot, welcome.session))
        return rc;
    kf_log(KF_LOG_INFO, "joined target %s as %s", welcome.target, welcome.name);
    session->welcomed = session->ever_welcomed = true;
    session->heartbeat_ms = KF_MIN(KF_MAX(welcome.heartbeat_ms, 10), 3600 * KF_SECOND);
    session->busy_since_ms = 0;
    session->logged.text[0] = '\0';
    kf_stacks_configure(session->slots->stacks, &welcome);
    session->host->state_changed = true;
    session->heard_ms = kf_now_ms();
    session->beat_ms = session->heard_ms + session->heartbeat_ms;
    return 0;
}

static int on_orders(struct kf_session *session, const struct kf_message *message,
                     struct kf_error *err)
{
    struct kf_orders orders;
    int rc = kf_message_body(&session->arena, message, &kf_orders_table, &orders, err);
    if (rc < 0 || !session->welcomed || !is_current(session, orders.boot, orders.session) ||
        orders.seq <= session->received_seq)
        return rc;
    if (orders.seq != ++session->received_seq) {
        say_hello(session);
        return 0;
    }
    session->heard_ms = kf_now_ms();
    session->back_off_ms = FIRST_BACK_OFF_MS;
    if (session->winding_down)
        orders.assign.count = orders.checks.count = 0;
    kf_slots_obey(session->slots, &orders);
    KF_EACH (check, orders.checks)
        kf_stacks_check(session->slots->stacks, check);
    KF_EACH (question, orders.follow)
        kf_followed_ask(&session->followed, session->slots, question);
    return 0;
}

static int on_reset(struct kf_session *session, const struct kf_message *message,
                    struct kf_error *err)
{
    struct kf_reset reset;
    int rc = kf_message_body(&session->arena, message, &kf_reset_table, &reset, err);
    if (rc == 0 && is_current(session, reset.boot, reset.session))
        say_hello(session);
    return rc;
}

static int on_message(struct kf_session *session, const struct kf_message *message,
                      struct kf_error *err)
{
    session->aborts = session->unanswered_hellos = 0;
    switch (message->known) {
    case KF_MSG_WELCOME:
        return on_welcome(session, message, err);
    case KF_MSG_ORDERS:
        return on_orders(session, message, err);
    case KF_MSG_RESET:
        return on_reset(session, message, err);
    case KF_MSG_ERROR:
        if (message->id && message->id != session->number)
            return 0;
        return kf_message_refusal(&session->arena, message, err);
    default:
        return 0;
    }
}

static bool is_final(struct kf_session *session, int rc)
{
    switch (rc) {
    case -EACCES:
    case -EPROTONOSUPPORT:
        return true;
    case -ECONNABORTED:
        return ++session->aborts >=
               (session->ever_welcomed ? MAX_ABORTS_ONCE_WELCOMED : MAX_ABORTS);
    case -EBUSY:
        /* The other agent may be this one's predecessor, whose death is not yet known. */
        session->busy_since_ms = session->busy_since_ms ? session->busy_since_ms : kf_now_ms();
        session->back_off_ms = KF_MIN(session->back_off_ms, session->heartbeat_ms / 4);
        return kf_now_ms() - session->busy_since_ms > BUSY_HEARTBEATS * session->heartbeat_ms;
    default:
        session->aborts = 0;
        session->busy_since_ms = 0;
        return false;
    }
}

static int receive(struct kf_session *session, struct kf_error *err)
{
    int count = 0;
    for (; session->link && session->readable && count < MESSAGES_A_TURN; count++) {
        struct kf_message message;
        int rc = kf_link_receive(session->link, &session->arena, 0, &message, err);
        if (rc == -EAGAIN) {
            session->readable = false;
            break;
        }
        if (rc == 0)
            rc = on_message(session, &message, err);
        kf_arena_reset(&session->arena);
        if (rc < 0 && is_final(session, rc)) {
            disconnect(session, 0);
            return -EACCES;
        }
        if (rc < 0)
            retry_later(session, err);
    }
    return count > 0;
}

static bool in_use(const struct kf_slot *slot)
{
    return !slot->gpu || slot->gpu->enabled;
}

static struct kf_offer with_slots(struct kf_arena *arena, const struct kf_slots *slots,
                                  const struct kf_live_offer *live)
{
    struct kf_offer offer = live->offer;
    int64_t index = 0;
    KF_EACH (slot, *slots) {
        if (in_use(slot) && kf_offer_covers(live, slot->gpu, slot->cpu))
            *KF_PUSH(arena, &offer.slots) = index;
        index += in_use(slot);
    }
    return offer;
}

/* The state borrows from the offers, so it must be used before they next change. */
static const struct kf_host_state *describe_state(struct kf_arena *arena,
                                                  const struct kf_slots *slots)
{
    struct kf_host_state *state = KF_NEW(arena, struct kf_host_state);
    const char *cpu = kf_cpu_name(arena);
    KF_EACH (slot, *slots) {
        if (!in_use(slot))
            continue;
        struct kf_slot_info *info = KF_PUSH(arena, &state->slots);
        info->name = slot->name;
        info->gpu_id = slot->gpu ? slot->gpu->id : NULL;
        info->device = slot->gpu ? slot->gpu->name : cpu;
        kf_slot_describe_block(slots, slot, info);
    }
    KF_RING_EACH (stack, &slots->stacks->stacks, struct kf_live_stack, ring) {
        if (!state->first_stack)
            state->first_stack = stack->given.name;
        KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring)
            *KF_PUSH(arena, &state->offers) = with_slots(arena, slots, offer);
    }
    state->problem = kf_spool_problem(slots->attempts->spool);
    return state;
}

static size_t next_report_size(const struct kf_attempts *attempts)
{
    const struct kf_attempt *next = KF_RING_FIRST(&attempts->unsent, struct kf_attempt, ring);
    return next ? next->report_size : 0;
}

/* Gives whether the update held anything, and so was sent. */
static bool send_news(struct kf_session *session, struct kf_update update, size_t room)
{
    kf_attempts_take_news(session->slots->attempts, &session->arena, room, &update);
    KF_EACH (report, update.reports)
        kf_report_shrink(&session->arena, report);
    bool any = update.state || update.reports.count || update.started.count ||
               update.returned.count || update.checked.count || update.followed.count ||
               update.heartbeat || update.leaving;
    if (any) {
        update.boot = session->boot;
        update.session = session->number;
        update.seq = ++session->sent_seq;
        session->sent_ms = kf_now_ms();
        session->slots->report_now = false;
        transmit(session, KF_MSG_UPDATE, 0, &kf_update_table, &update);
    }
    kf_arena_reset(&session->arena);
    return any;
}

/* Gives whether there may be more to send. */
static bool send_update(struct kf_session *session, bool leaving)
{
    struct kf_arena *arena = &session->arena;
    struct kf_update update = {.leaving = leaving};
    /* A probe that was stopped along with the agent says nothing of the stack. */
    if (session->host->state_changed && !session->winding_down) {
        update.state = describe_state(arena, session->slots);
        session->host->state_changed = false;
    }
    update.checked = kf_stacks_take_checked(session->slots->stacks, arena);
    if (!kf_link_is_sending(session->link))
        update.followed = kf_followed_answer(&session->followed, arena);
    update.heartbeat = kf_now_ms() >= session->beat_ms;
    if (update.heartbeat)
        session->beat_ms = kf_now_ms() + session->heartbeat_ms;
    bool sent = send_news(session, update, SMALL_REPORTS);
    size_t size = next_report_size(session->slots->attempts);
    if (session->welcomed && !leaving && size > SMALL_REPORTS)
        sent |= send_news(session, (struct kf_update){0}, size);
    return sent && !kf_ring_empty(&session->slots->attempts->unsent);
}

/* A message for each job would cost more than a short job does. */
static bool may_gather(const struct kf_session *session)
{
    const struct kf_slots *slots = session->slots;
    if (slots->report_now || session->host->state_changed || session->winding_down ||
        kf_now_ms() >= KF_MIN(session->sent_ms + GATHER_MS, session->beat_ms))
        return false;
    KF_EACH (slot, *slots)
        if (!kf_ring_empty(&slot->queue))
            return true;
    return false;
}

int kf_session_advance(struct kf_session *session, struct kf_error *err)
{
    kf_followed_advance(&session->followed, session->slots);
    if (!session->link && !session->winding_down && kf_now_ms() >= session->retry_ms) {
        int rc = open_link(session, err);
        if (rc == -EINVAL)
            return rc;
        if (rc < 0)
            retry_later(session, err);
    }
    if (may_gather(session))
        kf_wake_at(session->host, session->sent_ms + GATHER_MS);
    else
        while (session->welcomed && send_update(session, false))
            continue;
    int64_t now = kf_now_ms();
    int64_t patience_ms = SILENT_HEARTBEATS * session->heartbeat_ms << session->unanswered_hellos;
    session->readable |= now >= session->heard_ms + patience_ms;
    int rc = receive(session, err);
    if (session->link)
        session->heard_ms = KF_MAX(session->heard_ms, kf_link_moved_ms(session->link));
    if (rc != 0)
        return rc;
    int64_t silence_ms = session->heard_ms + patience_ms;
    if (session->link && now >= silence_ms) {
        session->unanswered_hellos +=
            !session->welcomed && session->unanswered_hellos < MOST_DOUBLINGS;
        kf_error_set(err, "the coordinator at %s does not answer",
                     session->host->options->credentials.address);
        retry_later(session, err);
    }
    if (session->link || !session->winding_down)
        kf_wake_at(session->host, session->link ? silence_ms : session->retry_ms);
    if (session->welcomed)
        kf_wake_at(session->host, session->beat_ms);
    if (session->welcomed && !kf_link_is_sending(session->link) &&
        kf_followed_is_due(&session->followed))
        kf_wake_at(session->host, now + GATHER_MS);
    return 0;
}

void kf_session_wind_down(struct kf_session *session)
{
    session->winding_down = true;
}

bool kf_session_delivering(const struct kf_session *session)
{
    const struct kf_attempts *attempts = session->slots->attempts;
    return session->welcomed && !(kf_ring_empty(&attempts->unsent) && !attempts->sent_size);
}

void kf_session_free(struct kf_session *session)
{
    if (session->welcomed)
        send_update(session, true);
    disconnect(session, session->welcomed ? LINGER_MS : 0);
    kf_followed_done(&session->followed);
    kf_arena_done(&session->arena);
    free(session);
}
