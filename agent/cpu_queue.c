#include "agent/cpu_queue.h"

#include "common/clock.h"

enum { POLL_MS = 10, RENEW_MS = 5000, GRACE_MS = 300 };

enum kf_cpu_use kf_cpu_use_of(const struct kf_kind *kind, bool on_gpu)
{
    if (on_gpu)
        return KF_CPU_DRIVES_GPU;
    if (kind->needs == KF_NEEDS_QUIET_GPU)
        return KF_CPU_TIMED_ALL_CORES;
    /* A kind that needs no GPU has the CPU in its environment only if its results hold times. */
    bool timed = kind->needs == KF_NEEDS_CPU_SLOT && kind->env_parts & KF_ENV_DEVICE;
    return timed ? KF_CPU_TIMED : KF_CPU_UNTIMED;
}

static bool conflict(enum kf_cpu_use a, enum kf_cpu_use b)
{
    return KF_MAX(a, b) == KF_CPU_TIMED_ALL_CORES ||
           (KF_MAX(a, b) == KF_CPU_TIMED && KF_MIN(a, b) != KF_CPU_DRIVES_GPU);
}

static bool is_free_to_go(struct kf_ring *queue, struct kf_cpu_ticket *ticket)
{
    KF_RING_EACH (earlier, queue, struct kf_cpu_ticket, ring) {
        if (earlier == ticket)
            break;
        ticket->behind_alone = earlier->alone;
        if (earlier->alone || ticket->alone || conflict(earlier->use, ticket->use))
            return false;
    }
    return true;
}

static void leave(struct kf_cpu_ticket *ticket)
{
    kf_ring_remove(&ticket->ring);
    *ticket = (struct kf_cpu_ticket){0};
}

bool kf_cpu_queue_try(struct kf_ring *queue, struct kf_cpu_ticket *ticket, enum kf_cpu_use use,
                      bool alone, struct kf_agent_host *host)
{
    if (kf_ring_empty(&ticket->ring) || ticket->use != use || ticket->alone != alone) {
        leave(ticket);
        ticket->use = use;
        ticket->alone = alone;
        kf_ring_push_back(queue, &ticket->ring);
    }
    if (is_free_to_go(queue, ticket)) {
        ticket->waiting_ms = 0;
        return true;
    }
    int64_t now = kf_now_ms();
    ticket->waiting_ms = ticket->waiting_ms ? ticket->waiting_ms : now;
    kf_wake_at(host, now + POLL_MS);
    return false;
}

/* A slot that waits says that it is blocked, and the coordinator then takes its jobs back. So it
 * keeps its place without a job, or a stream of other jobs would starve it. Now and then it stops
 * waiting for a moment: if no job comes then, they were cancelled or have gone elsewhere. */
void kf_cpu_queue_idle(struct kf_ring *queue, struct kf_cpu_ticket *ticket,
                       struct kf_agent_host *host)
{
    if (kf_ring_empty(&ticket->ring))
        return;
    int64_t now = kf_now_ms();
    if (ticket->waiting_ms &&
        (now - ticket->waiting_ms > RENEW_MS || is_free_to_go(queue, ticket))) {
        ticket->waiting_ms = 0;
        ticket->expires_ms = now + GRACE_MS;
    }
    if (ticket->used || (!ticket->waiting_ms && now >= ticket->expires_ms))
        leave(ticket);
    else
        kf_wake_at(host, now + POLL_MS);
}
