#include "proto/messages/parts.h"

static const struct kf_field kf_frame_part_fields[] = {
    {KF_FIELD(kf_frame_part, serial)}, {KF_FIELD(kf_frame_part, name)},
    {KF_FIELD(kf_frame_part, size)},   {KF_FIELD(kf_frame_part, offset)},
    {KF_FIELD(kf_frame_part, length)}, {KF_FIELD(kf_frame_part, data)},
    {KF_FIELD(kf_frame_part, head)},   {KF_FIELD(kf_frame_part, lost)},
};
KF_TABLE(kf_frame_part);

/* The tail is a whole number of steps, so that it stays the same when the head grows a little. */
struct kf_frame_part kf_part_cut(struct kf_bytes frame)
{
    enum { LEAST_HEAD = 256, STEP = 4096 };
    size_t size = (frame.size - LEAST_HEAD) / STEP * STEP, head = frame.size - size;
    return (struct kf_frame_part){.name = kf_hash_of((const char *)frame.data + head, size),
                                  .size = (int64_t)size,
                                  .head = {frame.data, head}};
}
