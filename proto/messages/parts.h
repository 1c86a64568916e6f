/* A large message travels in parts, so that each side sees it move and nothing waits long behind
 * it. Its frame is cut into a short head and a tail. The tail is named by its hash. Ids and session
 * numbers lie in the head, so a message that is sent again after a reconnect has the same tail, and
 * goes on from what has arrived. The client or agent paces both directions. */
#pragma once

#include "proto/messages/message.h"

#define KF_MAX_UNCUT (16 * KF_KIB) /* a frame up to this size is sent whole */
#define KF_MAX_PART (256 * KF_KIB)

/* The body of part_put, part_get, their answers of the same names, and parts. */
struct kf_frame_part {
    int64_t serial; /* the sender's number for the message */
    struct kf_hash name;
    int64_t size;           /* of the tail */
    int64_t offset, length; /* in the tail. The answer to part_put has where to go on from */
    struct kf_bytes data;
    struct kf_bytes head; /* with the last part_put, and in parts */
    bool lost;            /* the coordinator does not have the message, or has no room for it */
};
extern const struct kf_table kf_frame_part_table;

/* Gives the name, size and head of a frame that is larger than KF_MAX_UNCUT. */
struct kf_frame_part kf_part_cut(struct kf_bytes frame);
