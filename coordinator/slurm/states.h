/* What squeue's states and reasons mean for an allocation. */
#pragma once

#include <stdbool.h>

enum kf_stage {
    KF_STAGE_PENDING,
    KF_STAGE_STARTING, /* it runs, and its agent has not reported */
    KF_STAGE_SERVING,
    KF_STAGE_SUSPENDED,
    KF_STAGE_ENDING,
    KF_STAGE_ENDED,
    KF_STAGES,
};

struct kf_slurm_state {
    const char *pattern;
    enum kf_stage stage;
    const char *event;  /* how Slurm ended it; NULL if its agent ended by itself */
    const char *advice; /* NULL if that end says nothing against trying again at once */
};

/* Any state that is not known is taken for a running one, so that it counts against the limit. */
const struct kf_slurm_state *kf_slurm_state(const char *name);
/* What to do about a reason for pending that no waiting will end; NULL for any other. */
const char *kf_slurm_obstacle(const char *reason);
