/* Samples from other projects are read in place, and never copied into this one. */
#pragma once

#include "unit.h"

#include "common/text.h"

#include <unistd.h>

/* Skips the test if there are no such samples at all. */
static inline const char *public_sample(const char *name)
{
    const char *folder =
        kf_arena_printf(&arena, "%s/public",
                        kf_text_or(getenv("KFLEET_SAMPLES"), KF_SOURCE_DIR "/../shared/samples"));
    if (access(folder, F_OK) < 0) {
        print_message("the public samples are read in place, and %s is absent\n", folder);
        skip();
    }
    return kf_arena_printf(&arena, "%s/%s", folder, name);
}
