/* The one place that decides how a process starts in a stack. */
#pragma once

#include "common/process.h"
#include "lib/host/image.h"

/* What the launcher needs of a stack. It borrows all. */
struct kf_launcher {
    const char *python;
    const struct kf_strings *variables; /* NULL: those of this process */
    const struct kf_image *image;       /* NULL: it runs on this host */
    struct kf_strings program;          /* the words that start kfleet in that image */
};

/* What to start, so that a supervisor can run a command in an image. All zero is none. */
struct kf_container {
    struct kf_strings run, remove;
    const char *socket; /* to which it connects */
};

struct kf_invocation {
    struct kf_strings words, variables;
    const char *folder;       /* NULL: the caller chooses */
    const struct kf_gpu *gpu; /* the only one that it sees; NULL for none */
    bool any_gpu;             /* it gets no mask instead, as its children choose their own */
    bool reads_counters;
    struct kf_container container; /* only in the result */
};

/* Turns what is wanted in the stack into what to start. The variables that are wanted go on top of
 * the stack's, and the result has all that the process gets, except for an image's own. */
struct kf_invocation kf_launch(struct kf_arena *arena, const struct kf_launcher *launcher,
                               struct kf_invocation wanted);
/* Sets the masks that leave a process of the stack only this GPU, or none. */
void kf_launch_pin(struct kf_arena *arena, const struct kf_launcher *launcher,
                   const struct kf_gpu *gpu, struct kf_strings *variables);
/* The words that start this program as a supervisor's command. */
struct kf_strings kf_launch_self(struct kf_arena *arena, const struct kf_launcher *launcher);
/* As kf_launch, for a Python on this host, with any GPU and these arguments (NULL-terminated). */
struct kf_spawn kf_launch_python(struct kf_arena *arena, const struct kf_launcher *launcher,
                                 const char *const *arguments);
