#include "agent/devices/gpus.h"

#include "agent/stacks/variables.h"
#include "common/file.h"
#include "common/text.h"

#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

const struct kf_vendor *const kf_vendors[] = {&kf_vendor_nvidia, &kf_vendor_amd, NULL};

/* An entry is an index, or the start of exactly one id. */
static const struct kf_gpu *named_by(const struct kf_gpus *gpus, const struct kf_vendor *vendor,
                                     const char *entry)
{
    const struct kf_gpu *found = NULL;
    int64_t index;
    bool number = kf_parse_int(entry, &index);
    KF_EACH (gpu, *gpus) {
        if (gpu->vendor != vendor ||
            !(number ? gpu->index == index : strlen(entry) > 4 && kf_text_starts(gpu->id, entry)))
            continue;
        if (found)
            return NULL;
        found = gpu;
    }
    return found;
}

/* Its position among the GPUs that the mask leaves, or -1. */
static int64_t position_under(struct kf_arena *arena, const struct kf_gpus *gpus,
                              const struct kf_gpu *gpu, const char *mask)
{
    if (!mask)
        return gpu->index;
    struct kf_strings entries = kf_strings_split(arena, mask, ',');
    /* As in the runtimes, the first entry that names no GPU ends the list. */
    KF_EACH (entry, entries) {
        const struct kf_gpu *named = named_by(gpus, gpu->vendor, *entry);
        if (!named || named == gpu)
            return named ? entry - entries.items : -1;
    }
    return -1;
}

static bool passes_inner(struct kf_arena *arena, const struct kf_gpu *gpu, int64_t position,
                         const char *mask)
{
    struct kf_strings entries = kf_strings_split(arena, mask, ',');
    KF_EACH (entry, entries) {
        int64_t index = -1;
        if (!kf_text_starts(*entry, "GPU-") && (!kf_parse_int(*entry, &index) || index < 0))
            break;
        if (index == position || strcmp(*entry, gpu->id) == 0)
            return true;
    }
    return false;
}

bool kf_gpu_is_visible(const struct kf_gpus *gpus, const struct kf_gpu *gpu,
                       const struct kf_strings *variables)
{
    struct kf_arena arena = {0};
    const char *inner = NULL;
    for (const char *const *name = gpu->vendor->inner_masks; *name && !inner; name++)
        inner = kf_variables_get(variables, *name);
    int64_t position =
        position_under(&arena, gpus, gpu, kf_variables_get(variables, gpu->vendor->mask));
    bool visible = position >= 0 && (!inner || passes_inner(&arena, gpu, position, inner));
    kf_arena_done(&arena);
    return visible;
}

void kf_gpu_pin(struct kf_arena *arena, const struct kf_gpu *gpu, struct kf_strings *variables)
{
    for (const struct kf_vendor *const *vendor = kf_vendors; *vendor; vendor++)
        if (!gpu || gpu->vendor == *vendor)
            kf_variables_set(arena, variables,
                             kf_arena_printf(arena, "%s=%s", (*vendor)->mask,
                                             gpu ? kf_text_or(gpu->pin, gpu->id) : ""));
}

bool kf_gpu_refresh(struct kf_gpu *gpu)
{
    struct kf_gpu before = *gpu;
    gpu->vendor->refresh(gpu);
    return before.power_limit_w.value != gpu->power_limit_w.value ||
           strcmp(before.driver, gpu->driver) != 0;
}

/* The value on the first line of /proc/cpuinfo with this label, its spaces tidied; or NULL. */
static const char *cpu_fact(struct kf_arena *arena, const char *label)
{
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info)
        return NULL;
    char line[512], *value = NULL, *rest;
    while (!value && fgets(line, sizeof line, info))
        if (kf_text_starts(line, label))
            value = strchr(line, ':');
    fclose(info);
    if (!value)
        return NULL;
    struct kf_strings words = {0};
    for (char *word = strtok_r(value + 1, " \t\n", &rest); word;
         word = strtok_r(NULL, " \t\n", &rest))
        *KF_PUSH(arena, &words) = word;
    return kf_strings_join(arena, &words, " ");
}

const char *kf_cpu_name(struct kf_arena *arena)
{
    const char *name = cpu_fact(arena, "model name");
    if (name)
        return name;
    /* Arm kernels give numbers instead of a name. */
    struct utsname system = {0};
    uname(&system);
    const char *maker = cpu_fact(arena, "CPU implementer"), *part = cpu_fact(arena, "CPU part");
    return maker && part ? kf_arena_printf(arena, "%s %s %s", system.machine, maker, part)
                         : kf_arena_strdup(arena, system.machine);
}

int64_t kf_cpu_count(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                       : sysconf(_SC_NPROCESSORS_ONLN);
}

struct kf_env kf_device_env(struct kf_arena *arena, const struct kf_gpu *gpu)
{
    if (!gpu)
        return (struct kf_env){.backend = "cpu",
                               .gpu_arch = "cpu",
                               .device = kf_cpu_name(arena),
                               .units = KF_SOME_INT(kf_cpu_count())};
    return (struct kf_env){.backend = gpu->vendor->backend,
                           .gpu_arch = gpu->arch,
                           .device = gpu->name,
                           .units = gpu->units,
                           .power_limit_w = gpu->power_limit_w,
                           .driver_version = kf_arena_strdup(arena, gpu->driver)};
}
