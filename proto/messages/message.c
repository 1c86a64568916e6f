#include "proto/messages/message.h"

#include "common/text.h"

const char *const kf_role_names[] = {"agent", "read", "submit", "admin", "join", NULL};

#define AS_NAME(constant, name) name,
static const char *const names[] = {KF_MESSAGES(AS_NAME) "unknown"};

static const struct kf_field kf_message_fields[] = {
    {KF_FIELD(kf_message, v), .flags = KF_REQUIRED},
    {KF_FIELD(kf_message, type), .flags = KF_REQUIRED},
    {KF_FIELD(kf_message, id)},
    {KF_FIELD(kf_message, takes_parts)},
    {KF_FIELD(kf_message, body)},
};
static KF_TABLE(kf_message);

static const struct kf_field kf_refusal_fields[] = {
    {KF_FIELD(kf_refusal, code), .flags = KF_REQUIRED},
    {KF_FIELD(kf_refusal, text), .flags = KF_REQUIRED},
};
KF_TABLE(kf_refusal);

int kf_message_pack(struct kf_buf *frame, enum kf_message_type type, int64_t id,
                    const struct kf_table *table, const void *body, struct kf_error *err)
{
    return kf_message_pack_as(frame, (struct kf_message){.id = id, .known = type}, table, body,
                              err);
}

int kf_message_pack_as(struct kf_buf *frame, struct kf_message message,
                       const struct kf_table *table, const void *body, struct kf_error *err)
{
    struct kf_buf packed = {0};
    if (table)
        kf_pack_into(&packed, table, body);
    message.v = KF_PROTOCOL;
    message.type = names[message.known];
    message.body = kf_buf_bytes(&packed);
    kf_buf_clear(frame);
    kf_pack_into(frame, &kf_message_table, &message);
    kf_buf_done(&packed);
    if (frame->size > KF_MAX_MESSAGE)
        return kf_fail(err, -E2BIG, "a %s message of %zu bytes is past the limit of 4 MiB",
                       message.type, frame->size);
    return 0;
}

int kf_message_unpack(struct kf_arena *arena, struct kf_bytes frame, struct kf_message *ret,
                      struct kf_error *err)
{
    *ret = (struct kf_message){0};
    if (frame.size > KF_MAX_MESSAGE)
        return kf_fail(err, -E2BIG, "a message of %zu bytes is past the limit of 4 MiB",
                       frame.size);
    int rc = kf_unpack(arena, &kf_message_table, frame, KF_SKIP_UNKNOWN, ret, err);
    if (rc < 0)
        return kf_wrap(err, -EINVAL, "malformed message");
    for (ret->known = 0; ret->known < KF_MSG_UNKNOWN; ret->known++)
        if (strcmp(names[ret->known], ret->type) == 0)
            break;
    /* An error reads the same in every version, so that a mismatch can be explained. */
    if (ret->v != KF_PROTOCOL && ret->known != KF_MSG_ERROR)
        return kf_fail(err, -EPROTONOSUPPORT,
                       "a message is in protocol %lld, but kfleet " KF_VERSION
                       " speaks protocol %d; upgrade the older side",
                       (long long)ret->v, KF_PROTOCOL);
    return 0;
}

int kf_message_body(struct kf_arena *arena, const struct kf_message *message,
                    const struct kf_table *table, void *ret, struct kf_error *err)
{
    struct kf_bytes body = message->body.size ? message->body : (struct kf_bytes){"\x80", 1};
    if (kf_unpack(arena, table, body, KF_SKIP_UNKNOWN, ret, err) < 0)
        return kf_wrap(err, -EINVAL, "malformed %s message", names[message->known]);
    return 0;
}

static const struct {
    const char *code;
    int rc;
} refusals[] = {
    {"invalid", -EINVAL},  {"forbidden", -EACCES},        {"not_found", -ENOENT},
    {"limit", -E2BIG},     {"version", -EPROTONOSUPPORT}, {"busy", -EBUSY},
    {"restored", -ESTALE}, {"key_in_use", -EEXIST},
};

const char *kf_refusal_code(int rc)
{
    for (size_t i = 0; i < KF_COUNT(refusals); i++)
        if (refusals[i].rc == rc)
            return refusals[i].code;
    return "failed";
}

int kf_message_refusal(struct kf_arena *arena, const struct kf_message *message,
                       struct kf_error *err)
{
    struct kf_refusal refusal;
    int rc = kf_message_body(arena, message, &kf_refusal_table, &refusal, err);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < KF_COUNT(refusals); i++)
        if (strcmp(refusals[i].code, refusal.code) == 0)
            return kf_fail(err, kf_negative(refusals[i].rc), "%s", refusal.text);
    return kf_fail(err, -EIO, "%s", refusal.text);
}
