/* The output of a job that still runs. A reader asks the coordinator, which asks the job's agent.
 * Nothing is sent unasked, so a slow reader costs only what it misses. */
#pragma once

#include "proto/codec/fields.h"

#define KF_LIVE_BYTES (64 * KF_KIB) /* the most in one answer */

/* A question has the first two members, and its answer has the others too. */
struct kf_live_output {
    struct kf_hash attempt; /* the hash of its token */
    int64_t offset;         /* in all that the attempt has printed since it was first followed */
    int64_t skipped; /* bytes from `offset` on that are no longer kept; `data` follows them */
    struct kf_bytes data;
    bool over;     /* no more will come */
    bool reported; /* it is over because the attempt ran to its end, and this was its last output */
};
extern const struct kf_table kf_live_output_table;
struct kf_live_outputs {
    KF_LIST(struct kf_live_output);
};

/* follow, and its reply. With no `host`, the reply names the job's running attempt, if it has one.
 * With the `host` and `live.attempt` of such a reply, it has what the agent has answered so far. */
struct kf_follow {
    int64_t job;
    const char *host;
    struct kf_live_output live;
    int64_t attempts; /* that have started */
    bool ended;       /* the job has its record */
};
extern const struct kf_table kf_follow_table;
