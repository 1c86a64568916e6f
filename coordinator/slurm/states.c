#include "coordinator/slurm/states.h"

#include <fnmatch.h>
#include <stddef.h>

const struct kf_slurm_state *kf_slurm_state(const char *name)
{
    static const struct kf_slurm_state states[] = {
        {"@(PENDING|REQUEUE*|RESV_DEL_HOLD|SPECIAL_EXIT)", .stage = KF_STAGE_PENDING},
        {"@(SUSPENDED|STOPPED)", .stage = KF_STAGE_SUSPENDED},
        {"@(COMPLETING|STAGE_OUT)", .stage = KF_STAGE_ENDING},
        {"@(COMPLETED|FAILED)", .stage = KF_STAGE_ENDED},
        {"PREEMPTED", KF_STAGE_ENDED, "was pre-empted", NULL},
        {"CANCELLED", KF_STAGE_ENDED, "was cancelled", "someone else ran scancel, or Slurm did"},
        {"TIMEOUT", KF_STAGE_ENDED, "reached its time limit", "check `time` and `advertise`"},
        {"DEADLINE", KF_STAGE_ENDED, "missed its deadline", "check --deadline in `args`"},
        {"OUT_OF_MEMORY", KF_STAGE_ENDED, "ran out of memory", "raise --mem in `args`"},
        {"@(NODE|BOOT)_FAIL", KF_STAGE_ENDED, "lost its node", "see `sinfo -R`"},
        {"*", .stage = KF_STAGE_STARTING},
    };
    const struct kf_slurm_state *state = states;
    while (fnmatch(state->pattern, name, FNM_EXTMATCH))
        state++;
    return state;
}

const char *kf_slurm_obstacle(const char *reason)
{
    static const struct obstacle {
        const char *pattern, *advice;
    } obstacles[] = {
        {"@(PartitionTimeLimit|*MaxWallDurationPerJob*)",
         "its time is over the limit there, so lower `time` and reload"},
        {"@(Partition@(NodeLimit|Config|M??Nodes)|BadConstraints|*Per@(Job|Node)*|QOSMin*|"
         "MaxMemPerLimit)",
         "what it asks for is not to be had there, so correct `partition`, `gres`, `constraint` or "
         "`args` and reload"},
        {"@(Invalid@(Account|QOS)|*NotAllowed|*not?permitted*)",
         "it is not allowed there, so correct `partition`, `account` or `qos` and reload"},
        {"@(DependencyNeverSatisfied|Reservation*Deleted)",
         "what it waits for has gone, so correct `args` and reload"},
        {"*@(Held|Hold|held)*", "it is held until `scontrol release` or `scancel`"},
        {"*", NULL},
    };
    const struct obstacle *obstacle = obstacles;
    while (fnmatch(obstacle->pattern, reason, FNM_EXTMATCH))
        obstacle++;
    return obstacle->advice;
}
