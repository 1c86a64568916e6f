/* The one place that decides how a process starts in a stack. */
#pragma once

#include "common/process.h"
#include "lib/host/devices/gpus.h"

/* What the launcher needs of a stack. It borrows both. */
struct kf_launcher {
    const char *python;
    const struct kf_strings *variables; /* NULL: those of this process */
};

struct kf_invocation {
    struct kf_strings words, variables;
    const char *folder;       /* NULL: the caller chooses */
    const struct kf_gpu *gpu; /* the only one that it sees; NULL for none */
    bool any_gpu;             /* it gets no mask instead, as its children choose their own */
};

/* Turns what is wanted in the stack into what to start on this host. The variables that are wanted
 * go on top of the stack's, and the result has all that the process gets. */
struct kf_invocation kf_launch(struct kf_arena *arena, const struct kf_launcher *launcher,
                               struct kf_invocation wanted);
/* The same for the stack's Python, with any GPU and these arguments (NULL-terminated). */
struct kf_spawn kf_launch_python(struct kf_arena *arena, const struct kf_launcher *launcher,
                                 const char *const *arguments);
