/* The fleet's hosts and slots, counted by target and state. */
#include "common/text.h"
#include "coordinator/fleet/fleet.h"
#include "coordinator/http/internal.h"

#include <string.h>

enum { MOST_VERSIONS = 16, MOST_VERSION_BYTES = 64 };

/* Listed even when nothing is in them, so that a rule can compare with 0. */
static const char *const host_states[] = {"online",  "connecting", "drained", "unfit",
                                          "offline", "absent",     NULL};
static const char *const slot_states[] = {"idle",        "running", "blocked", "drained",
                                          "quarantined", "offline", "unfit",   NULL};

static struct kf_share *find_share(const struct kf_shares *shares, const char *name)
{
    KF_EACH (share, *shares)
        if (strcmp(share->name, name) == 0)
            return share;
    return NULL;
}

static void add_one(struct kf_arena *arena, struct kf_shares *shares, const char *name)
{
    struct kf_share *share = find_share(shares, name);
    if (share)
        share->count++;
    else
        *KF_PUSH(arena, shares) = (struct kf_share){name, 1};
}

static struct kf_target_counts *add_target(struct kf_arena *arena, struct kf_fleet_counts *counts,
                                           const char *name)
{
    struct kf_target_counts *target = KF_NEW(arena, struct kf_target_counts);
    target->name = name;
    for (int type = 0; type < KF_COUNTED_TYPES; type++)
        for (const char *const *state = type == KF_COUNTED_AGENTS ? host_states : slot_states;
             *state; state++)
            KF_PUSH(arena, &target->states[type])->name = *state;
    *KF_PUSH(arena, &counts->targets) = target;
    return target;
}

/* Most stacks lack some tool. One that cannot even run a command lacks its image or its runtime. */
static int64_t count_blocked_stacks(const struct kf_host_state *state)
{
    struct kf_map blocked = {0};
    KF_EACH (offer, state->offers)
        if (offer->problem)
            kf_map_put_text(&blocked, offer->stack, offer);
    KF_EACH (offer, state->offers)
        if (!offer->problem || offer->probing)
            kf_map_remove_text(&blocked, offer->stack);
    int64_t count = (int64_t)blocked.count;
    kf_map_done(&blocked);
    return count;
}

static void count_host(struct kf_arena *arena, struct kf_target_counts *target,
                       const struct kf_sched_host *host)
{
    struct kf_host_status status = kf_sched_host_status(arena, host);
    add_one(arena, &target->states[KF_COUNTED_AGENTS], status.state);
    if (host->host.online && host->host.state) {
        target->blocked_stacks += count_blocked_stacks(host->host.state);
        KF_EACH (slot, host->host.state->slots)
            target->blocked_slots[slot->block_kind] += slot->blocked != NULL;
    }
    KF_EACH (slot, status.slots) {
        /* An unfit host's slots get no job, so they are not spare capacity. */
        bool unfit = host->host.unfit && strcmp(slot->state, "idle") == 0;
        add_one(arena, &target->states[slot->gpu_id ? KF_COUNTED_GPUS : KF_COUNTED_CPU_SLOTS],
                unfit ? "unfit" : slot->state);
    }
}

/* An agent may claim any text, so both the number of series and their length are bounded. */
static void count_version(struct kf_arena *arena, struct kf_shares *versions, const char *claimed)
{
    struct kf_buf text = {0};
    /* Before comparing, or two claims could be shown as one label. */
    kf_buf_put_printable(&text, claimed, strnlen(claimed, MOST_VERSION_BYTES), "");
    const char *version = kf_buf_finish(&text, arena).data;
    bool fits = versions->count < MOST_VERSIONS || find_share(versions, version);
    add_one(arena, versions, fits ? version : "other");
}

struct kf_fleet_counts kf_count_fleet(struct kf_core *core, struct kf_arena *arena)
{
    struct kf_fleet_counts counts = {0};
    struct kf_map by_name = {0};
    struct kf_target_counts *unplaced = NULL;
    KF_EACH (name, core->inventory->target_names)
        kf_map_put_text(&by_name, *name, add_target(arena, &counts, *name));
    KF_EACH (entry, kf_sched_fleet(core->sched)->hosts) {
        const struct kf_sched_host *host = (const struct kf_sched_host *)*entry;
        if (kf_remembered_target(host->host.name))
            continue;
        const struct kf_agent *agent = host->user;
        struct kf_target_counts *target = kf_map_get_text(&by_name, host->host.target);
        if (!target && !unplaced)
            unplaced = add_target(arena, &counts, "");
        count_host(arena, target ? target : unplaced, host);
        if (host->host.online)
            count_version(arena, &counts.versions, kf_text_or(agent->version, ""));
    }
    kf_map_done(&by_name);
    return counts;
}
