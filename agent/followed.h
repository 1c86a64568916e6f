/* The output of the attempts that someone follows; see proto/messages/live.h.
 *
 * 1. Nothing is copied until an attempt is asked about. From then on a bounded transcript gets all
 *    that its task prints, so that transcript is freed only after the task.
 * 2. A question is answered once, when there is output past its offset or the attempt is over.
 * 3. The values of a job's variables are blotted out, as in its log. */
#pragma once

#include "agent/slots.h"

/* Starts as {0}. */
struct kf_followed {
    struct kf_ring attempts; /* the least recently asked about first */
    size_t question_count;
    struct kf_live_output questions[KF_MAX_SLOTS];
};

void kf_followed_ask(struct kf_followed *followed, const struct kf_slots *slots,
                     const struct kf_live_output *question);
/* Call it after the slots have advanced, and before any orders are obeyed. */
void kf_followed_advance(struct kf_followed *followed, const struct kf_slots *slots);
/* Whether there is a question that can be answered. */
bool kf_followed_is_due(const struct kf_followed *followed);
/* Takes the oldest such question, if there is one. */
struct kf_live_outputs kf_followed_answer(struct kf_followed *followed, struct kf_arena *arena);
/* The slots must have stopped. */
void kf_followed_done(struct kf_followed *followed);
