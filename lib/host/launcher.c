#include "lib/host/launcher.h"

#include "common/variables.h"

#include <unistd.h>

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
        kf_gpu_pin(arena, wanted.gpu, &variables);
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
