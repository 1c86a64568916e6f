#include "agent/stacks/offers.h"

#include "agent/stacks/images.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "lib/host/disk_cache.h"
#include "lib/host/fingerprint.h"
#include "lib/host/local.h"

enum { PROBE_LIMIT_S = 120, FIRST_RETRY_MS = 60000, LAST_RETRY_MS = 3600000 };

struct finding {
    struct kf_env env;
    struct kf_strings watch;
    struct kf_hash fingerprint;
    struct kf_hash view; /* through the stack's wrapper */
};
static const struct kf_field finding_fields[] = {
    {KF_FIELD_STRUCT(finding, env, kf_env)},
    {KF_FIELD(finding, watch)},
    {KF_FIELD(finding, fingerprint)},
    {KF_FIELD(finding, view)},
};
static KF_TABLE(finding);

static struct kf_disk_cache_entry entry_of(const struct kf_live_offer *offer)
{
    return (struct kf_disk_cache_entry){offer->stack->host->folder, "probes", offer->key,
                                        &finding_table};
}

static bool uses_python(const struct kf_live_offer *offer)
{
    return offer->runner->kind->env_parts & KF_ENV_PYTORCH;
}

static bool awaits_wrapper(const struct kf_live_offer *offer)
{
    return uses_python(offer) && offer->stack->wrapper.awaited;
}

static bool awaits_image(const struct kf_live_offer *offer)
{
    return offer->stack->resolver.awaited || offer->stack->resolver.pulling;
}

static void announce(struct kf_agent_host *host)
{
    host->state_changed = host->offers_changed = true;
    kf_wake_at(host, 0);
}

/* `finding` and `problem` may point into the offer's own arena. */
static void hold(struct kf_live_offer *offer, const struct finding *finding, const char *problem,
                 bool probing)
{
    static int64_t serials;
    struct kf_arena arena = {0};
    const struct finding *copy = kf_table_clone(&arena, &finding_table, finding);
    const struct kf_kind *kind = offer->runner->kind;
    struct kf_stack seen = offer->stack->given;
    if (probing && offer->stack->resolver.pulling)
        problem = kf_arena_printf(&arena, "pulling the image %s", seen.image);
    if (!kf_hash_is_zero(seen.view))
        seen.view = offer->stack->wrapper.view;
    offer->offer = (struct kf_offer){.stack = offer->stack->given.name,
                                     .kind = kind->name,
                                     .method = kind->method,
                                     .probing = probing,
                                     .problem = kf_arena_strdup(&arena, problem),
                                     .env = copy->env,
                                     .env_hash = kf_env_hash(&copy->env),
                                     .basis = kf_stack_basis(&seen, kind),
                                     .fingerprint = copy->fingerprint,
                                     .watch = copy->watch,
                                     .release = KF_VERSION};
    kf_arena_done(&offer->arena);
    offer->arena = arena;
    offer->serial = ++serials;
    offer->verified_ms = kf_now_ms();
    announce(offer->stack->host);
}

static void stop_probe(struct kf_live_offer *offer)
{
    kf_task_free(offer->probe);
    offer->probe = NULL;
    kf_executor_done(&offer->executor);
}

/* With a new Python and the fingerprint taken first, a change during the probe cannot be missed. */
static void probe_afresh(struct kf_live_offer *offer, struct kf_strings watch)
{
    bool had_problem = offer->offer.problem;
    hold(offer, &(struct finding){.watch = watch}, NULL, true);
    stop_probe(offer);
    /* A probe that stopped at a missing tool has no reason to cost the other kinds an import. */
    if (offer->stack->given.image
            ? uses_python(offer) && !had_problem
            : offer->stack->python && kf_strings_contain(&offer->offer.watch, offer->stack->python))
        kf_fork_server_stop(&offer->stack->server);
    offer->before = kf_fingerprint(&offer->offer.watch);
}

void kf_offer_reprobe(struct kf_live_offer *offer)
{
    struct kf_disk_cache_entry entry = entry_of(offer);
    kf_disk_cache_remove(&entry);
    probe_afresh(offer, offer->offer.watch);
}

bool kf_offer_verify(struct kf_live_offer *offer)
{
    if (offer->offer.probing)
        return false;
    offer->verified_ms = kf_now_ms();
    if (kf_hash_equal(offer->offer.fingerprint, kf_fingerprint(&offer->offer.watch)))
        return !offer->offer.problem;
    kf_log(KF_LOG_INFO, "stack %s has changed; probing it again for %s", offer->offer.stack,
           offer->offer.kind);
    probe_afresh(offer, offer->offer.watch);
    return false;
}

static const char *cpu_refusal(struct kf_arena *arena, const struct kf_live_stack *stack,
                               const struct kf_kind *kind, const struct kf_gpu *gpu)
{
    return gpu || kind->needs == KF_NEEDS_CPU_SLOT
               ? NULL
               : kf_gpus_cpu_refusal(arena, &stack->host->gpus, &stack->given.variables);
}

static void start_probe(struct kf_live_offer *offer)
{
    offer->executor = (struct kf_executor){
        .host = offer->stack->host, .gpu = offer->gpu, .scratch = offer->scratch};
    offer->probe = kf_task_new(&offer->executor, offer->stack, offer->runner, PROBE_LIMIT_S);
    struct kf_job *job = &offer->probe->job;
    const char *refusal = cpu_refusal(&job->arena, offer->stack, offer->runner->kind, offer->gpu);
    refusal = kf_text_or(offer->stack->resolver.problem, refusal);
    if (refusal)
        kf_job_fail(job, KF_STATUS_ERROR, "%s", refusal);
    else
        offer->runner->family->probe(job);
}

/* In an image only what is mounted can change, and a SIF file itself. */
static void note_image(struct kf_task *probe, const struct kf_image *image)
{
    struct kf_arena *arena = &probe->job.arena;
    struct kf_strings watch = {0};
    KF_EACH (path, probe->job.watch) {
        const char *here = kf_image_host_path(arena, image, *path);
        if (here)
            *KF_PUSH(arena, &watch) = here;
    }
    if (image->runtime == KF_APPTAINER)
        *KF_PUSH(arena, &watch) = image->name;
    probe->job.watch = watch;
    probe->found.image = image->id;
}

/* Whether the stack's SIF file is no longer the one that was hashed. */
static bool has_new_file(const struct kf_live_stack *stack)
{
    const struct kf_image *image = stack->launcher.image;
    return image && image->runtime == KF_APPTAINER &&
           !kf_hash_equal(stack->resolver.file,
                          kf_fingerprint(&(struct kf_strings){(const char **)&image->name, 1, 0}));
}

static void conclude_probe(struct kf_live_offer *offer)
{
    struct kf_task *probe = offer->probe;
    if (offer->stack->launcher.image)
        note_image(probe, offer->stack->launcher.image);
    struct finding finding = {probe->found, probe->job.watch, kf_fingerprint(&probe->job.watch),
                              offer->stack->wrapper.view};
    const char *problem = probe->report.error;
    bool replaced = has_new_file(offer->stack);
    if (replaced)
        kf_resolver_await(offer->stack);
    if (replaced || (!kf_hash_equal(finding.fingerprint, offer->before) &&
                     !kf_paths_older_than(&finding.watch, probe->since_wall_ms))) {
        probe_afresh(offer, finding.watch);
        return;
    }
    hold(offer, &finding, problem, false);
    if (problem) {
        kf_log(KF_LOG_WARNING, "stack %s cannot run %s: %s", offer->offer.stack, offer->offer.kind,
               problem);
        offer->back_off_ms = KF_MIN(KF_MAX(2 * offer->back_off_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
        offer->retry_ms = kf_now_ms() + offer->back_off_ms;
    } else if (finding.watch.count || finding.env.image) {
        struct kf_disk_cache_entry entry = entry_of(offer);
        kf_disk_cache_save(&entry, &finding);
    }
    stop_probe(offer);
}

bool kf_offer_is_settled(const struct kf_live_offer *offer)
{
    return !offer->offer.probing && !awaits_wrapper(offer) && !awaits_image(offer);
}

bool kf_offer_advance(struct kf_live_offer *offer, bool may_start)
{
    while (offer->offer.probing && (offer->probe || (may_start && !awaits_image(offer)))) {
        if (!offer->probe)
            start_probe(offer);
        kf_task_advance(offer->probe);
        if (offer->probe->state == KF_TASK_RUNNING)
            return true;
        conclude_probe(offer);
    }
    return false;
}

bool kf_offer_covers(const struct kf_live_offer *offer, const struct kf_gpu *gpu, size_t cpu)
{
    if (gpu)
        return offer->gpus >> (gpu - offer->stack->host->gpus.items) & 1;
    return !offer->gpu && (cpu == 0 || offer->runner->kind->needs != KF_NEEDS_QUIET_GPU);
}

const struct kf_strings *kf_offer_watch_of(const struct kf_job *job)
{
    static const struct kf_strings none;
    const struct kf_live_stack *stack = job->stack->base ? job->stack->base : job->stack;
    KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring)
        if (offer->runner == job->runner && kf_hash_equal(offer->offer.env_hash, job->env_hash))
            return &offer->offer.watch;
    return &none;
}

static struct kf_hash key_of(const struct kf_live_stack *stack, const struct kf_kind *kind,
                             const struct kf_gpu *gpu)
{
    struct kf_arena arena = {0};
    struct kf_stack whole = {
        .python = stack->python, .variables = stack->variables, .tools = stack->given.tools};
    struct kf_env device = kf_device_env(&arena, gpu);
    device = kf_env_project(&device, kind->env_parts);
    const char *parts[] = {
        kf_arena_strdup(&arena, kf_hash_hex(kf_stack_basis(&whole, kind)).text),
        kf_arena_strdup(&arena, kf_hash_hex(kf_env_hash(&device)).text),
        kf_arena_printf(&arena, KF_VERSION " %lld", (long long)kind->method),
        gpu && gpu->apart && kind->env_parts != KF_ENV_DEVICE ? gpu->id : "",
        kf_text_or(cpu_refusal(&arena, stack, kind, gpu), ""),
        kind->env_parts & KF_ENV_TOOL ? stack->compiler_path : "",
        stack->launcher.image ? stack->launcher.image->id : "",
        kf_strings_join(&arena, &stack->given.mounts, " "),
        kf_text_or(stack->resolver.problem, ""),
        stack->resolver.pulling ? "pulling" : "",
    };
    struct kf_hash key = kf_hash_strings(&(struct kf_strings){parts, KF_COUNT(parts), 0});
    kf_arena_done(&arena);
    return key;
}

/* Takes what an earlier agent found, if all that it depended on is as it was. */
static void recall(struct kf_live_offer *offer)
{
    const struct kf_wrapper *wrapper = &offer->stack->wrapper;
    struct kf_arena arena = {0};
    struct kf_disk_cache_entry entry = entry_of(offer);
    struct finding finding;
    if (kf_disk_cache_load(&arena, &entry, &finding) &&
        kf_hash_equal(finding.fingerprint, kf_fingerprint(&finding.watch)) &&
        (!uses_python(offer) ||
         (!wrapper->unlike_callers && kf_hash_equal(finding.view, wrapper->view)))) {
        stop_probe(offer);
        hold(offer, &finding, NULL, false);
    }
    kf_arena_done(&arena);
}

bool kf_offers_use_python(struct kf_live_stack *stack)
{
    KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring)
        if (uses_python(offer))
            return true;
    return false;
}

void kf_offers_review(struct kf_live_stack *stack, bool changed)
{
    if (changed) {
        kf_log(KF_LOG_INFO, "what %s starts has changed; probing stack %s again", stack->python,
               stack->given.name);
        kf_fork_server_stop(&stack->server);
    }
    KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring)
        if (uses_python(offer))
            (changed ? kf_offer_reprobe : recall)(offer);
}

static struct kf_live_offer *new_offer(struct kf_live_stack *stack, const struct kf_runner *runner,
                                       struct kf_hash key)
{
    struct kf_arena arena = {0};
    const char *scratch = kf_arena_printf(&arena, "%s/scratch/probe-%s", stack->host->folder,
                                          kf_hash_hex(kf_hash_random()).text);
    struct kf_live_offer *offer = kf_alloc(sizeof *offer + strlen(scratch) + 1);
    memcpy(offer->scratch, scratch, strlen(scratch) + 1);
    offer->stack = stack;
    offer->runner = runner;
    offer->key = key;
    offer->executor.host = stack->host;
    hold(offer, &(struct finding){0}, NULL, true);
    bool is_unresolved = stack->given.image && !stack->launcher.image;
    if ((!awaits_wrapper(offer) || stack->wrapper.known) && !is_unresolved)
        recall(offer);
    kf_arena_done(&arena);
    return offer;
}

static struct kf_live_offer *find(struct kf_ring *offers, struct kf_hash key)
{
    KF_RING_EACH (offer, offers, struct kf_live_offer, ring)
        if (kf_hash_equal(offer->key, key))
            return offer;
    return NULL;
}

/* Puts the device in the offer that fits: one already planned, one of `earlier`, or a new one. */
static void place(struct kf_live_stack *stack, const struct kf_runner *runner,
                  const struct kf_gpu *gpu, struct kf_ring *earlier)
{
    struct kf_hash key = key_of(stack, runner->kind, gpu);
    struct kf_live_offer *offer = find(&stack->offers, key);
    if (!offer) {
        offer = find(earlier, key);
        if (offer && offer->gpu != gpu)
            stop_probe(offer);
        if (!offer)
            offer = new_offer(stack, runner, key);
        kf_ring_remove(&offer->ring);
        kf_ring_push_back(&stack->offers, &offer->ring);
        offer->gpu = gpu;
        offer->gpus = 0;
    }
    if (gpu)
        offer->gpus |= UINT64_C(1) << (gpu - stack->host->gpus.items);
}

static void free_offers(struct kf_ring *offers)
{
    KF_RING_EACH (offer, offers, struct kf_live_offer, ring) {
        stop_probe(offer);
        kf_ring_remove(&offer->ring);
        kf_arena_done(&offer->arena);
        free(offer);
    }
}

void kf_offers_plan(struct kf_live_stack *stack)
{
    const struct kf_gpus *gpus = &stack->host->gpus;
    struct kf_ring earlier = {0};
    KF_RING_EACH (offer, &stack->offers, struct kf_live_offer, ring) {
        kf_offer_verify(offer); /* before it goes, since it speaks for the fork server */
        kf_ring_remove(&offer->ring);
        kf_ring_push_back(&earlier, &offer->ring);
    }
    for (unsigned i = 0; kf_runners[i]; i++) {
        if (!(stack->runners >> i & 1))
            continue;
        bool any_gpu = false;
        KF_EACH (gpu, *gpus) {
            if (kf_runners[i]->kind->needs == KF_NEEDS_CPU_SLOT || !gpu->enabled ||
                !kf_gpu_is_visible(gpus, gpu, &stack->given.variables))
                continue;
            place(stack, kf_runners[i], gpu, &earlier);
            any_gpu = true;
        }
        if (!any_gpu)
            place(stack, kf_runners[i], NULL, &earlier);
    }
    free_offers(&earlier);
    announce(stack->host);
}

void kf_offers_withdraw(struct kf_live_stack *stack)
{
    free_offers(&stack->offers);
    stack->runners = 0;
    announce(stack->host);
}
