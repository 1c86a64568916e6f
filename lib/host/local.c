#include "lib/host/local.h"

#include "common/process.h"
#include "common/text.h"
#include "lib/host/devices/gpus.h"
#include "lib/host/fingerprint.h"
#include "lib/host/image.h"
#include "lib/host/programs.h"
#include "lib/host/python.h"
#include "lib/host/variables.h"
#include "proto/codec/pack.h"

#include <unistd.h>

static const char *name_of(struct kf_arena *arena, const struct kf_stack *stack)
{
    struct kf_hash content = kf_pack_key("stack", &kf_stack_table, stack);
    return kf_arena_printf(arena, "local-%.12s", kf_hash_hex(content).text);
}

int kf_local_stack(struct kf_arena *arena, const char *state_folder, const char *python,
                   const struct kf_pairs *tools, struct kf_stack *ret, struct kf_error *err)
{
    struct kf_stack stack = {.variables = kf_variables_allowed(arena, environ), .callers = true};
    if (tools)
        stack.tools = *tools;
    int rc = kf_python_choose(arena, state_folder, python, &stack, err);
    if (rc < 0)
        return rc;
    stack.name = name_of(arena, &stack);
    *ret = stack;
    return 0;
}

int kf_local_image(struct kf_arena *arena, struct kf_stack *stack, struct kf_error *err)
{
    struct kf_image image;
    if (kf_image_of(arena, stack, &image, err) < 0)
        return -EINVAL;
    if (image.runtime != KF_APPTAINER) {
        struct kf_strings words = kf_image_inspect(arena, &image);
        struct kf_spawn spawn = {.argv = kf_strings_vector(arena, &words)};
        struct kf_bytes said;
        if (kf_spawn_and_read(arena, &spawn, 60000, &said, NULL) < 0 ||
            !(image.name = kf_image_id(arena, said.data)))
            return kf_fail(err, -ENOENT, "%s has no image %s", basename(image.program),
                           stack->image);
    }
    stack->image = image.name;
    stack->runtime = image.program;
    stack->callers = true;
    /* The others name this host's files. */
    struct kf_strings allowed = kf_variables_allowed(arena, environ);
    KF_EACH (entry, allowed)
        if (kf_variable_classify(*entry) == KF_VARIABLE_MASK ||
            (kf_variable_classify(*entry) == KF_VARIABLE_DISPATCH &&
             !kf_variable_names_files(*entry)))
            *KF_PUSH(arena, &stack->variables) = *entry;
    stack->name = name_of(arena, stack);
    return 0;
}

static bool bears_on(const char *entry, const struct kf_kind *kind)
{
    enum kf_variable_class class = kf_variable_classify(entry);
    if (class == KF_VARIABLE_MASK)
        return kind->needs != KF_NEEDS_CPU_SLOT;
    if (kf_text_starts(entry, "PATH="))
        return kind->env_parts & KF_ENV_TOOL;
    return class != KF_VARIABLE_HARMLESS && class != KF_VARIABLE_SECRET &&
           kind->env_parts & (KF_ENV_RUNTIME | KF_ENV_PYTORCH | KF_ENV_TOOL);
}

struct kf_hash kf_stack_basis(const struct kf_stack *stack, const struct kf_kind *kind)
{
    struct kf_arena arena = {0};
    struct kf_stack kept = {
        .name = "", .callers = stack->callers, .image = stack->image, .mounts = stack->mounts};
    if (kind->env_parts & KF_ENV_PYTORCH) {
        kept.python = stack->python;
        kept.view = stack->view;
    }
    if (kind->env_parts & KF_ENV_TOOL)
        kept.tools = stack->tools;
    KF_EACH (entry, stack->variables)
        if (bears_on(*entry, kind))
            *KF_PUSH(&arena, &kept.variables) = *entry;
    kf_strings_sort(&kept.variables);
    struct kf_hash basis = kf_pack_key(kind->name, &kf_stack_table, &kept);
    kf_arena_done(&arena);
    return basis;
}

bool kf_offer_is_current(const struct kf_offer *offer)
{
    return !offer->probing && !offer->problem &&
           kf_hash_equal(offer->fingerprint, kf_fingerprint(&offer->watch));
}

bool kf_offer_has_power_limit(struct kf_arena *arena, const struct kf_host_state *state,
                              const struct kf_offer *offer, struct kf_gpus **gpus)
{
    if (!offer->env.power_limit_w.has)
        return true;
    if (!*gpus) {
        *gpus = KF_NEW(arena, struct kf_gpus);
        **gpus = kf_gpus_discover(arena);
    }
    bool same = true;
    KF_EACH (slot, offer->slots)
        KF_EACH (gpu, **gpus)
            if (gpu->power_limit_w.has && kf_text_equal(gpu->id, state->slots.items[*slot].gpu_id))
                same &= gpu->power_limit_w.value == offer->env.power_limit_w.value;
    return same;
}

const char *kf_local_ncu(struct kf_arena *arena)
{
    struct kf_strings variables = kf_variables_allowed(arena, environ), watch = {0};
    return kf_tool_find(arena, "ncu", &(struct kf_pairs){0}, &variables, &watch);
}

void kf_local_examine(struct kf_arena *arena, struct kf_host_findings *findings)
{
    struct kf_gpus gpus = kf_gpus_discover(arena);
    for (size_t i = 0; i < KF_VENDORS; i++)
        if (gpus.troubles[i].found)
            *KF_PUSH(arena, findings) =
                (struct kf_host_finding){kf_arena_printf(arena, "%s driver", kf_vendors[i]->name),
                                         false, gpus.troubles[i].found, gpus.troubles[i].fix};
    struct kf_strings variables = kf_variables_allowed(arena, environ);
    size_t visible = 0;
    KF_EACH (gpu, gpus) {
        bool seen = kf_gpu_is_visible(&gpus, gpu, &variables);
        visible += seen;
        *KF_PUSH(arena, findings) = (struct kf_host_finding){
            .check = kf_arena_printf(arena, "GPU %s", kf_gpu_slot_name(arena, gpu)),
            .ok = true,
            .found =
                kf_arena_printf(arena, "%s (%s), driver %s%s", gpu->name, gpu->arch, gpu->driver,
                                seen ? "" : ", hidden by a *_VISIBLE_DEVICES variable")};
    }
    if (!visible && !kf_gpus_cpu_refusal(arena, &gpus, &variables))
        *KF_PUSH(arena, findings) = (struct kf_host_finding){
            "GPU", true,
            kf_arena_printf(arena, "none is visible, so the CPU serves: %s", kf_cpu_name(arena)),
            NULL};
}
