#include "agent/stacks/stacks.h"

#include "agent/stacks/images.h"
#include "agent/stacks/wrapper.h"
#include "common/clock.h"
#include "lib/host/disk_cache.h"

enum {
    MAX_CLIENT_STACKS = 16,
    MAX_CLIENT_SERVERS = 3,
    MAX_BACKGROUND_PROBES = 2,
    SERVER_IDLE_MS = 600000,
    SEARCH_MS = 30000,
};

struct check {
    struct kf_ring ring;
    int64_t id;
    struct kf_live_stack *stack;
    unsigned runners;
};

/* Client stacks are saved as the checks that would bring them back. */
static struct kf_disk_cache_entry client_stacks_entry(const struct kf_stack_set *set)
{
    return (struct kf_disk_cache_entry){set->host->folder, "lent", {{0}}, &kf_orders_table};
}

static void save_client_stacks(const struct kf_stack_set *set)
{
    struct kf_arena arena = {0};
    struct kf_orders orders = {0};
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
        if (!stack->from_client)
            continue;
        struct kf_stack_check check = {.stack = stack->given};
        for (unsigned i = 0; kf_runners[i]; i++)
            if (stack->runners >> i & 1)
                *KF_PUSH(&arena, &check.kinds) = kf_runners[i]->kind->name;
        *KF_PUSH(&arena, &orders.checks) = check;
    }
    struct kf_disk_cache_entry entry = client_stacks_entry(set);
    kf_disk_cache_save(&entry, &orders);
    kf_arena_done(&arena);
}

struct kf_live_stack *kf_stacks_find(const struct kf_stack_set *set, const char *name)
{
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring)
        if (strcmp(stack->given.name, name) == 0)
            return stack;
    return NULL;
}

static void retire(struct kf_stack_set *set, struct kf_live_stack *stack)
{
    kf_offers_withdraw(stack);
    kf_wrapper_stop(&stack->wrapper);
    kf_resolver_stop(&stack->resolver);
    kf_ring_remove(&stack->ring);
    kf_ring_push_back(&set->retired, &stack->ring);
}

/* The stack of that name, replaced if it is not as given; it moves to the end. */
static struct kf_live_stack *take_on(struct kf_stack_set *set, const struct kf_stack *given)
{
    struct kf_live_stack *stack = kf_stacks_find(set, given->name);
    if (stack && !kf_hash_equal(stack->content, kf_pack_key("stack", &kf_stack_table, given))) {
        retire(set, stack);
        stack = NULL;
    }
    if (!stack) {
        stack = kf_live_stack_new(set->host, given);
        kf_wrapper_await(stack);
        kf_resolver_await(stack);
    }
    kf_ring_remove(&stack->ring);
    kf_ring_push_back(&set->stacks, &stack->ring);
    return stack;
}

/* Gives the idle client stack that was used longest ago, if there are over `limit` client stacks.
 * With `serving`, only those that have a fork server count. */
static struct kf_live_stack *least_used(const struct kf_stack_set *set, bool serving, size_t limit)
{
    struct kf_live_stack *least = NULL;
    size_t count = 0;
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
        if (!stack->from_client || (serving && !stack->server.ready))
            continue;
        count++;
        if (!stack->users && (!least || stack->used_ms < least->used_ms))
            least = stack;
    }
    return count > limit ? least : NULL;
}

static unsigned runners_of(const struct kf_strings *kinds)
{
    unsigned runners = 0;
    KF_EACH (kind, *kinds) {
        int index = kf_runner_index(*kind);
        runners |= index < 0 ? 0 : 1U << index;
    }
    return runners;
}

static bool is_among(const struct kf_live_offer *offer, unsigned runners)
{
    return runners >> kf_runner_index(offer->runner->kind->name) & 1;
}

void kf_stacks_open(struct kf_stack_set *set, struct kf_agent_host *host)
{
    *set = (struct kf_stack_set){.host = host};
    struct kf_arena arena = {0};
    struct kf_disk_cache_entry entry = client_stacks_entry(set);
    struct kf_orders orders;
    if (kf_disk_cache_load(&arena, &entry, &orders)) {
        KF_EACH (check, orders.checks) {
            struct kf_live_stack *stack = take_on(set, &check->stack);
            stack->from_client = true;
            stack->runners = runners_of(&check->kinds);
        }
    }
    kf_arena_done(&arena);
}

static void remove_check(struct check *check)
{
    check->stack->users--;
    kf_ring_remove(&check->ring);
    free(check);
}

void kf_stacks_drop_checks(struct kf_stack_set *set)
{
    KF_RING_EACH (check, &set->checks, struct check, ring)
        remove_check(check);
}

void kf_stacks_close(struct kf_stack_set *set)
{
    kf_stacks_drop_checks(set);
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring)
        retire(set, stack);
    KF_RING_EACH (stack, &set->retired, struct kf_live_stack, ring)
        kf_live_stack_free(stack);
}

void kf_stacks_plan(struct kf_stack_set *set)
{
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring)
        kf_offers_plan(stack);
}

static void take_inventory(struct kf_stack_set *set, const struct kf_stacks *given)
{
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
        bool listed = stack->from_client;
        KF_EACH (each, *given)
            listed |= strcmp(each->name, stack->given.name) == 0;
        if (!listed)
            retire(set, stack);
    }
    for (size_t i = given->count; i-- > 0;) {
        struct kf_live_stack *stack = take_on(set, &given->items[i]);
        stack->from_client = false;
        stack->runners = ~0U;
        kf_ring_remove(&stack->ring);
        kf_ring_push_front(&set->stacks, &stack->ring);
    }
    set->search_ms = kf_now_ms() + SEARCH_MS;
}

void kf_stacks_configure(struct kf_stack_set *set, const struct kf_welcome *welcome)
{
    bool embedded = set->host->options->embedded;
    set->host->gpus.unwanted = !embedded && !welcome->all_gpus && !welcome->gpus.count;
    KF_EACH (gpu, set->host->gpus) {
        bool listed = embedded || welcome->all_gpus;
        KF_EACH (index, welcome->gpus)
            listed |= *index == gpu->index;
        gpu->enabled = gpu->visible && listed;
        kf_gpu_refresh(gpu);
    }
    struct kf_stacks found = {&(struct kf_stack){.name = "default"}, 1, 0};
    if (!embedded)
        take_inventory(set, welcome->stacks.count ? &welcome->stacks : &found);
    kf_stacks_plan(set);
}

void kf_stacks_refresh_gpu(struct kf_stack_set *set, struct kf_gpu *gpu)
{
    if (gpu->enabled && kf_gpu_refresh(gpu))
        kf_stacks_plan(set);
}

void kf_stacks_check(struct kf_stack_set *set, const struct kf_stack_check *asked)
{
    struct kf_live_stack *stack = kf_stacks_find(set, asked->stack.name);
    if (!stack || stack->from_client) {
        stack = take_on(set, &asked->stack);
        stack->from_client = true;
    }
    struct check *check = kf_alloc(sizeof *check);
    *check = (struct check){.id = asked->id, .stack = stack, .runners = runners_of(&asked->kinds)};
    kf_ring_push_back(&set->checks, &check->ring);
    stack->users++;
    stack->used_ms = kf_now_ms();

    if (kf_hash_is_zero(stack->given.view) ||
        !kf_hash_equal(stack->given.view, stack->wrapper.view))
        kf_wrapper_await(stack);
    kf_resolver_await(stack);
    KF_EACH (gpu, set->host->gpus)
        kf_stacks_refresh_gpu(set, gpu);
    KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring)
        if (is_among(offer, check->runners) && !kf_offer_verify(offer) && offer->offer.problem)
            kf_offer_reprobe(offer);
    if (!(check->runners & ~stack->runners))
        return;
    stack->runners |= check->runners;
    kf_offers_plan(stack);
    for (struct kf_live_stack *spare; (spare = least_used(set, false, MAX_CLIENT_STACKS));)
        retire(set, spare);
    save_client_stacks(set);
}

struct kf_ints kf_stacks_take_checked(struct kf_stack_set *set, struct kf_arena *arena)
{
    struct kf_ints ids = {0};
    KF_RING_EACH (check, &set->checks, struct check, ring) {
        bool settled = true;
        KF_RING_EACH (offer, &check->stack->offers, struct kf_live_offer, ring)
            settled &= kf_offer_is_settled(offer) || !is_among(offer, check->runners);
        if (!settled)
            continue;
        *KF_PUSH(arena, &ids) = check->id;
        remove_check(check);
    }
    return ids;
}

void kf_stacks_advance(struct kf_stack_set *set)
{
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
        kf_wrapper_advance(stack);
        kf_resolver_advance(stack);
    }
    /* Imports are heavy, so only a few stacks that nobody waits for are probed at a time. */
    size_t probing = 0;
    for (int starting = 0; starting < 2; starting++) {
        KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
            KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring) {
                bool wanted =
                    stack->users || !offer->runner->kind->tool || probing < MAX_BACKGROUND_PROBES;
                if (!starting || !offer->probe)
                    probing +=
                        kf_offer_advance(offer, starting && wanted && !set->host->timing_cpu);
            }
        }
    }
    KF_RING_EACH (stack, &set->retired, struct kf_live_stack, ring)
        if (!stack->users)
            kf_live_stack_free(stack);
}

static void look_for_python(struct kf_stack_set *set, struct kf_live_stack *stack)
{
    struct kf_live_stack *again = kf_live_stack_new(set->host, &stack->given);
    if (!again->python) {
        kf_live_stack_free(again);
        return;
    }
    kf_wrapper_await(again);
    again->runners = stack->runners;
    again->from_client = stack->from_client;
    kf_ring_push_back(&stack->ring, &again->ring); /* just before it */
    retire(set, stack);
    kf_offers_plan(again);
}

void kf_stacks_tick(struct kf_stack_set *set)
{
    int64_t now = kf_now_ms();
    bool search = now >= set->search_ms;
    if (search)
        set->search_ms = now + SEARCH_MS;
    KF_EACH (gpu, set->host->gpus)
        kf_stacks_refresh_gpu(set, gpu);
    KF_RING_EACH (stack, &set->stacks, struct kf_live_stack, ring) {
        KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring) {
            kf_offer_verify(offer);
            /* No check comes for an inventory's stack, and its trouble may have been a GPU's. */
            if (offer->offer.problem && !stack->from_client && now >= offer->retry_ms)
                kf_offer_reprobe(offer);
        }
        kf_fork_server_poll(&stack->server);
        int64_t used_ms = KF_MAX(stack->used_ms, stack->server.started_ms);
        if (!stack->users && now - used_ms > SERVER_IDLE_MS)
            kf_fork_server_stop(&stack->server);
        if (search && !stack->python && !stack->given.callers && !stack->given.image)
            look_for_python(set, stack);
    }
    struct kf_live_stack *spare = least_used(set, true, MAX_CLIENT_SERVERS);
    if (!spare)
        return;
    KF_RING_EACH (offer, &spare->offers, struct kf_live_offer, ring)
        if (offer->probe)
            return;
    kf_fork_server_stop(&spare->server);
}
