/* The order in which an agent's slots start their jobs, so that a job that is timed on the CPU has
 * it to itself, as has one that must run alone. A slot goes ahead once no earlier ticket conflicts
 * with its own. */
#pragma once

#include "agent/base/host.h"
#include "common/ring.h"
#include "proto/kinds/kind.h"

enum kf_cpu_use {
    KF_CPU_DRIVES_GPU,
    KF_CPU_UNTIMED,
    KF_CPU_TIMED,           /* it waits for the jobs of CPU slots; no GPU stands idle for it */
    KF_CPU_TIMED_ALL_CORES, /* it waits for every job */
};
enum kf_cpu_use kf_cpu_use_of(const struct kf_kind *kind, bool on_gpu);

/* A slot's place in the queue. All zero is none. It must not move. */
struct kf_cpu_ticket {
    struct kf_ring ring;
    bool used; /* the slot sets this when its job starts */
    enum kf_cpu_use use;
    bool alone;         /* it conflicts with every other */
    bool behind_alone;  /* such a one is in its way */
    int64_t waiting_ms; /* since when others are in its way; 0 if none is */
    int64_t expires_ms; /* when it lapses if the slot has no job for it */
};

/* Joins the queue, or keeps its place there. Gives whether the job may start. */
bool kf_cpu_queue_try(struct kf_ring *queue, struct kf_cpu_ticket *ticket, enum kf_cpu_use use,
                      bool alone, struct kf_agent_host *host);
/* For a slot whose job has ended, or that has none to start. */
void kf_cpu_queue_idle(struct kf_ring *queue, struct kf_cpu_ticket *ticket,
                       struct kf_agent_host *host);
