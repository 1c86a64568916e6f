/* use_stack: passes a caller's stack to agents, and holds the reply until they have looked. */
#include "common/clock.h"
#include "common/text.h"
#include "coordinator/fleet/internal.h"

enum { HOLD_MS = 3000, MOST_WAITS = 1024, MOST_CLIENT_STACKS = 16, FATAL_DEATHS = 3 };

struct kf_stack_wait {
    struct kf_ring link;
    struct kf_arena arena;
    struct kf_peer peer;
    int64_t id, check_id, deadline_ms;
    const struct kf_stack_use *use;
    struct kf_selector selector;
    struct kf_strings answered; /* hosts */
    bool to_fleet, from_admin;
};

static bool concerns(const struct kf_fleet_service *service, const struct kf_stack_wait *wait,
                     const struct kf_sched_host *host)
{
    return host->session && !host->host.unfit &&
           (wait->from_admin || !kf_slurm_shares_account(service->slurm, &host->host)) &&
           kf_selector_takes_host(&wait->selector, host->host.target, host->host.name);
}

static void ask(struct kf_core *core, const struct kf_stack_wait *wait, struct kf_agent *agent)
{
    const struct kf_stack_use *use = kf_table_clone(&core->held, &kf_stack_use_table, wait->use);
    struct kf_orders *orders = kf_orders_for(core, agent, 256 * KF_KIB);
    *KF_PUSH(&core->held, &orders->checks) =
        (struct kf_stack_check){wait->check_id, use->stack, use->kinds};
    core->hurry = true;
}

int kf_on_use_stack(const struct kf_call *call, struct kf_error *err)
{
    struct kf_fleet_service *service = call->service;
    struct kf_core *core = call->core;
    struct kf_stack_use *use = call->body;
    struct kf_selector selector;
    int rc;
    if ((rc = kf_name_check(use->stack.name, err)) < 0 ||
        (rc = kf_slurm_restrict(call, &use->on, err)) < 0 ||
        (rc = kf_selector_parse(call->arena, use->on, &selector, err)) < 0)
        return rc;
    if (call->key && use->stack.callers)
        return kf_fail(err, -EINVAL, "a fleet's agents do not take a caller's own variables");
    if (call->key && (use->stack.image || use->stack.mounts.count))
        return kf_fail(err, -EINVAL, "a fleet's agents take images only from the inventory");
    if (call->key &&
        (rc = kf_fleet_check_selector(kf_sched_fleet(core->sched), &selector, err)) < 0)
        return rc;
    if (kf_pack(call->arena, &kf_stack_use_table, use).size > 256 * KF_KIB)
        return kf_fail(err, -E2BIG, "a stack is past the limit of 256 KiB");
    if (service->stack_wait_count >= MOST_WAITS)
        return kf_fail(err, -EBUSY, "too many requests are waiting");
    struct kf_stack_wait *wait = kf_alloc(sizeof *wait);
    *wait = (struct kf_stack_wait){.peer = *call->peer,
                                   .id = call->id,
                                   .check_id = ++service->last_check_id,
                                   .deadline_ms = kf_now_ms() + HOLD_MS,
                                   .to_fleet = call->key,
                                   .from_admin = call->role == KF_ROLE_ADMIN};
    wait->use = kf_table_clone(&wait->arena, &kf_stack_use_table, use);
    kf_selector_parse(&wait->arena, use->on, &wait->selector, NULL);
    kf_ring_push_back(&service->stack_waits, &wait->link);
    service->stack_wait_count++;
    KF_EACH (host, kf_sched_fleet(core->sched)->hosts)
        if (concerns(service, wait, (struct kf_sched_host *)*host))
            ask(core, wait, kf_agent_of(*host));
    return 0;
}

void kf_stacks_greet(struct kf_fleet_service *service, struct kf_agent *agent)
{
    KF_RING_EACH (wait, &service->client_stacks, struct kf_stack_wait, link)
        if (concerns(service, wait, agent->host))
            ask(service->core, wait, agent);
    KF_RING_EACH (wait, &service->stack_waits, struct kf_stack_wait, link)
        if (concerns(service, wait, agent->host))
            ask(service->core, wait, agent);
}

void kf_stacks_checked(struct kf_fleet_service *service, struct kf_agent *agent, int64_t id)
{
    const char *name = agent->host->host.name;
    KF_RING_EACH (wait, &service->stack_waits, struct kf_stack_wait, link)
        if (wait->check_id == id && !kf_strings_contain(&wait->answered, name))
            *KF_PUSH(&wait->arena, &wait->answered) = kf_arena_strdup(&wait->arena, name);
    service->core->hurry = true;
}

static size_t count_concerned(struct kf_fleet_service *service, const struct kf_stack_wait *wait)
{
    size_t concerned = 0;
    KF_EACH (host, kf_sched_fleet(service->core->sched)->hosts)
        concerned += concerns(service, wait, (struct kf_sched_host *)*host);
    return concerned;
}

static void free_wait(struct kf_stack_wait *wait)
{
    kf_ring_remove(&wait->link);
    kf_arena_done(&wait->arena);
    free(wait);
}

/* It replaces an equal one, or else the oldest if there is no room. */
static void add_client_stack(struct kf_ring *stacks, struct kf_stack_wait *wait)
{
    size_t others = 0;
    KF_RING_EACH (old, stacks, struct kf_stack_wait, link)
        if (kf_text_equal(old->use->stack.name, wait->use->stack.name) &&
            kf_text_equal(old->use->on, wait->use->on))
            free_wait(old);
        else
            others++;
    if (others == MOST_CLIENT_STACKS)
        free_wait(KF_RING_FIRST(stacks, struct kf_stack_wait, link));
    kf_ring_push_back(stacks, &wait->link);
}

void kf_answer_stack_waits(struct kf_fleet_service *service, bool all)
{
    struct kf_core *core = service->core;
    KF_RING_EACH (wait, &service->stack_waits, struct kf_stack_wait, link) {
        if (wait->answered.count && wait->answered.count >= count_concerned(service, wait))
            kf_listener_queue(core->listener, &wait->peer, KF_MSG_REPLY, wait->id, NULL, NULL,
                              NULL);
        else if (service->local_agent.quick_deaths >= FATAL_DEATHS)
            kf_refuse(core, &wait->peer, wait->id, -EIO,
                      kf_arena_printf(&core->scratch, "the agent cannot start; see %s/daemons.log",
                                      core->inventory->folder));
        else if (all || kf_now_ms() >= wait->deadline_ms)
            kf_refuse(core, &wait->peer, wait->id, -EBUSY,
                      wait->to_fleet && !count_concerned(service, wait)
                          ? "no agent there is connected"
                          : "an agent is finding out what software it has");
        else
            continue;
        kf_ring_remove(&wait->link);
        service->stack_wait_count--;
        if (wait->to_fleet)
            add_client_stack(&service->client_stacks, wait);
        else
            free_wait(wait);
    }
    if (all)
        KF_RING_EACH (wait, &service->client_stacks, struct kf_stack_wait, link)
            free_wait(wait);
}
