#include "lib/host/launcher.h"

#include "common/variables.h"

#include <unistd.h>

struct kf_strings kf_launch_self(struct kf_arena *arena, const struct kf_launcher *launcher)
{
    struct kf_strings words = {0};
    KF_EACH (word, launcher->program)
        *KF_PUSH(arena, &words) = *word;
    if (!launcher->image)
        *KF_PUSH(arena, &words) = "/proc/self/exe";
    return words;
}

static struct kf_container container_for(struct kf_arena *arena, const struct kf_launcher *launcher,
                                         const struct kf_invocation *wanted)
{
    const struct kf_image *image = launcher->image;
    struct kf_container_wish wish = {
        kf_arena_printf(arena, "kfleet-%.16s", kf_hash_hex(kf_hash_random()).text), wanted->gpu,
        wanted->reads_counters, kf_launch_self(arena, launcher)};
    const char *socket = kf_arena_printf(arena, "%s/containers/%s", image->folder, wish.name);
    const char *words[] = {"supervise", "inside", socket, wanted->gpu ? wanted->gpu->id : ""};
    for (size_t i = 0; i < KF_COUNT(words); i++)
        *KF_PUSH(arena, &wish.command) = words[i];
    return (struct kf_container){kf_image_run(arena, image, &wish),
                                 kf_image_remove(arena, image, wish.name), socket};
}

void kf_launch_pin(struct kf_arena *arena, const struct kf_launcher *launcher,
                   const struct kf_gpu *gpu, struct kf_strings *variables)
{
    struct kf_gpu seen = gpu ? *gpu : (struct kf_gpu){0};
    /* A GPU that goes by its number is the first in a container that has no other. */
    if (seen.pin && launcher->image && launcher->image->runtime != KF_APPTAINER)
        seen.pin = "0";
    kf_gpu_pin(arena, gpu ? &seen : NULL, variables);
}

struct kf_invocation kf_launch(struct kf_arena *arena, const struct kf_launcher *launcher,
                               struct kf_invocation wanted)
{
    struct kf_strings variables = {0};
    if (launcher->variables)
        KF_EACH (entry, *launcher->variables)
            *KF_PUSH(arena, &variables) = *entry;
    else
        for (char **entry = environ; *entry; entry++)
            *KF_PUSH(arena, &variables) = *entry;
    KF_EACH (entry, wanted.variables)
        kf_variables_set(arena, &variables, *entry);
    if (!wanted.any_gpu)
        kf_launch_pin(arena, launcher, wanted.gpu, &variables);
    if (launcher->image)
        wanted.container = container_for(arena, launcher, &wanted);
    wanted.variables = variables;
    return wanted;
}

struct kf_spawn kf_launch_python(struct kf_arena *arena, const struct kf_launcher *launcher,
                                 const char *const *arguments)
{
    struct kf_invocation launch = {.any_gpu = true};
    *KF_PUSH(arena, &launch.words) = launcher->python;
    for (; *arguments; arguments++)
        *KF_PUSH(arena, &launch.words) = *arguments;
    launch = kf_launch(arena, launcher, launch);
    return (struct kf_spawn){.argv = kf_strings_vector(arena, &launch.words),
                             .envp = kf_strings_vector(arena, &launch.variables),
                             .folder = launch.folder};
}
