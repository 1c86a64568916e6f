/* Jobs that wait: adding, queueing, and the slices of work that cancel or recheck them. */
#include "common/text.h"
#include "coordinator/sched/internal.h"

/* Until a flow's first job has run, assume that it is too long to send ahead. */
#define UNKNOWN_MS 1000.0
#define FLOW_KEY_SIZE offsetof(struct flow, lane)

const char *kf_owner(struct kf_sched *sched, const char *name)
{
    char *known = kf_map_get_text(&sched->owners, name);
    if (!known) {
        known = kf_arena_strdup(&sched->arena, name);
        kf_map_put_text(&sched->owners, known, known);
    }
    return known;
}

static bool flow_fits(const struct flow *flow, const struct kf_sched_job *job)
{
    const struct route *route = flow->route;
    return route->kind == job->kind && route->share == job->share &&
           kf_hash_equal(route->env, job->env) &&
           strcmp(route->selector.text, kf_text_or(job->on, "")) == 0;
}

static struct flow *flow_for(struct kf_sched *sched, const struct kf_sched_job *job)
{
    struct flow *flow = KF_RING_FIRST(&job->batch->flows, struct flow, in_batch);
    if (flow && flow_fits(flow, job))
        return flow;
    struct flow wanted = {job->batch, kf_route_for(sched, job), .estimate_ms = UNKNOWN_MS};
    flow = kf_map_get(&sched->flows, &wanted, FLOW_KEY_SIZE);
    if (!flow) {
        flow = kf_alloc(sizeof *flow);
        *flow = wanted;
        flow->route->flows++;
        kf_map_put(&sched->flows, flow, FLOW_KEY_SIZE, flow);
    }
    /* The next job is most likely for the same place. */
    kf_ring_remove(&flow->in_batch);
    kf_ring_push_front(&job->batch->flows, &flow->in_batch);
    return flow;
}

static void join_lane(struct kf_sched *sched, struct flow *flow)
{
    const char *owner = kf_owner(sched, flow->batch->owner);
    KF_RING_EACH (lane, &flow->route->lanes, struct lane, in_route)
        if (lane->owner == owner)
            flow->lane = lane;
    if (!flow->lane) {
        flow->lane = kf_alloc(sizeof *flow->lane);
        flow->lane->owner = owner;
        kf_ring_push_back(&flow->route->lanes, &flow->lane->in_route);
    }
    kf_ring_push_back(&flow->lane->flows, &flow->in_lane);
}

static void leave_lane(struct flow *flow)
{
    kf_ring_remove(&flow->in_lane);
    if (flow->lane && kf_ring_empty(&flow->lane->flows)) {
        kf_ring_remove(&flow->lane->in_route);
        free(flow->lane);
    }
    flow->lane = NULL;
}

/* Puts the job behind the last that waits with its workspace, or else behind them all. */
static void join_workspace(struct job *job)
{
    struct flow *flow = job->flow;
    struct job *last = kf_map_get(&flow->last_of, &job->workspace, sizeof job->workspace);
    kf_ring_push_back(last ? last->queue.next : &flow->waiting, &job->queue);
    kf_map_put(&flow->last_of, &job->workspace, sizeof job->workspace, job);
}

void kf_enqueue(struct kf_sched *sched, struct job *job, bool front)
{
    struct flow *flow = job->flow;
    if (flow->batch->cancelled)
        return;
    if (job->answered) {
        kf_ring_push_back(&sched->answered, &job->queue);
        return;
    }
    struct kf_ring *queue = flow->batch->urgent                        ? &flow->route->urgent
                            : job->failed_hosts[0] || job->interrupted ? &flow->route->retries
                                                                       : &flow->waiting;
    /* A slot that sleeps while jobs wait is full, and a retry is no reason to ask it again. */
    bool known_full = queue == &flow->route->retries && kf_route_job(flow->route);
    if (queue == &flow->waiting && !front && !kf_hash_is_zero(job->workspace))
        join_workspace(job);
    else
        (front ? kf_ring_push_front : kf_ring_push_back)(queue, &job->queue);
    if (queue == &flow->waiting) {
        if (flow->lane)
            return;
        join_lane(sched, flow);
    }
    if (!known_full)
        kf_wake_route(sched, flow->route);
    if (flow->route->stale)
        kf_doubt_route(sched, flow->route);
}

void kf_dequeue(struct job *job)
{
    kf_ring_remove(&job->queue);
    if (kf_map_get(&job->flow->last_of, &job->workspace, sizeof job->workspace) == job)
        kf_map_remove(&job->flow->last_of, &job->workspace, sizeof job->workspace);
    if (kf_ring_empty(&job->flow->waiting))
        leave_lane(job->flow);
}

struct job *kf_next_twin(const struct job *job)
{
    return kf_ring_empty(&job->twins) ? NULL : KF_CONTAINER(job->twins.next, struct job, twins);
}

static void join_twins(struct kf_sched *sched, struct job *job)
{
    for (size_t i = 0; i < sizeof job->twin.bytes; i++)
        job->twin.bytes[i] = job->key.bytes[i] ^ job->flow->route->env.bytes[i];
    struct job *other = kf_map_get(&sched->twins, &job->twin, sizeof job->twin);
    if (other)
        kf_ring_push_back(&other->twins, &job->twins);
    else
        kf_map_put(&sched->twins, &job->twin, sizeof job->twin, job);
}

static void leave_twins(struct kf_sched *sched, struct job *job)
{
    struct job *next = kf_next_twin(job);
    kf_ring_remove(&job->twins);
    if (kf_hash_is_zero(job->twin) ||
        kf_map_get(&sched->twins, &job->twin, sizeof job->twin) != job)
        return;
    if (next)
        kf_map_put(&sched->twins, &next->twin, sizeof next->twin, next);
    else
        kf_map_remove(&sched->twins, &job->twin, sizeof job->twin);
}

void kf_sched_add(struct kf_sched *sched, const struct kf_sched_job *added)
{
    struct job *job = kf_alloc(sizeof *job);
    *job = (struct job){.id = added->id,
                        .key = added->key,
                        .workspace = added->workspace,
                        .flow = flow_for(sched, added),
                        .timeout_s = added->timeout_s,
                        .attempts = (uint8_t)added->attempts,
                        .interrupted = added->attempts > added->started};
    job->flow->jobs++;
    kf_ring_push_back(&added->batch->jobs, &job->in_batch);
    if (added->batch->cancelled && !added->batch->cancelling.next)
        kf_ring_push_back(&sched->cancelling, &added->batch->cancelling);
    if (added->joins && !kf_hash_is_zero(added->env))
        join_twins(sched, job);
    if (!added->slot) {
        kf_enqueue(sched, job, false);
        return;
    }
    struct attempt *attempt = kf_attempt_new(sched, job, added->slot, added->token);
    attempt->started = added->started;
    attempt->inherited = true;
    if (!added->slot->host->host.online)
        kf_attempt_lose(sched, attempt);
}

void kf_job_free(struct kf_sched *sched, struct job *job)
{
    struct flow *flow = job->flow;
    if (job->attempt)
        kf_attempt_free(sched, job->attempt);
    kf_dequeue(job);
    leave_twins(sched, job);
    kf_ring_remove(&job->in_batch);
    free(job);
    if (kf_ring_empty(&flow->batch->jobs))
        kf_ring_remove(&flow->batch->cancelling);
    if (--flow->jobs)
        return;
    KF_RING_EACH (slot, &flow->turns, struct kf_sched_slot, in_turn) {
        kf_ring_remove(&slot->in_turn);
        slot->turn = NULL;
    }
    kf_map_done(&flow->last_of);
    kf_ring_remove(&flow->in_batch);
    kf_map_remove(&sched->flows, flow, FLOW_KEY_SIZE);
    if (!--flow->route->flows)
        kf_route_free(sched, flow->route);
    free(flow);
}

void kf_sched_cancel(struct kf_sched *sched, struct kf_sched_batch *batch)
{
    if (batch->cancelled)
        return;
    batch->cancelled = true;
    if (!kf_ring_empty(&batch->jobs))
        kf_ring_push_back(&sched->cancelling, &batch->cancelling);
    KF_RING_EACH (flow, &batch->flows, struct flow, in_batch) {
        leave_lane(flow);
        KF_RING_EACH (job, batch->urgent ? &flow->route->urgent : &flow->route->retries, struct job,
                      queue)
            if (job->flow == flow)
                kf_dequeue(job);
    }
}

static bool work_on_one(struct kf_sched *sched)
{
    struct kf_sched_batch *batch =
        KF_RING_FIRST(&sched->cancelling, struct kf_sched_batch, cancelling);
    if (batch) {
        kf_cancel_job(sched, KF_RING_FIRST(&batch->jobs, struct job, in_batch));
        return true;
    }
    struct job *job = KF_RING_FIRST(&sched->answered, struct job, queue);
    if (!job) {
        struct route *route = KF_RING_FIRST(&sched->review, struct route, in_review);
        if (!route)
            return false;
        if (!kf_route_is_stale(sched, route) || !(job = kf_route_job(route))) {
            kf_ring_remove(&route->in_review);
            return true;
        }
    }
    kf_act(sched, KF_DO_RECHECK, job);
    kf_job_free(sched, job);
    return true;
}

bool kf_sched_work(struct kf_sched *sched, size_t limit)
{
    size_t done = 0;
    while (done < limit && work_on_one(sched))
        done++;
    return done;
}
