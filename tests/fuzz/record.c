/* A record as a coordinator or an export file could give it, with its costs and roofline. */
#include "showing.h"

/* The record, its request and its result lie side by side, so that each can change its length. */
static struct kf_bytes next_part(struct kf_bytes *rest)
{
    static const char between[] = "\n--\n";
    const char *end = rest->size ? memmem(rest->data, rest->size, between, strlen(between)) : NULL;
    struct kf_bytes part = {rest->data, end ? (size_t)(end - (char *)rest->data) : rest->size};
    size_t used = end ? part.size + strlen(between) : part.size;
    *rest = (struct kf_bytes){(char *)rest->data + used, rest->size - used};
    return part;
}

static void fuzz(struct kf_bytes input)
{
    struct kf_record record;
    if (!accepted(
            kf_unpack(&arena, &kf_record_table, next_part(&input), KF_SKIP_UNKNOWN, &record, &err)))
        return;
    record.request = next_part(&input);
    record.result = input;
    show_record(&record);
}
