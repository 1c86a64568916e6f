/* One run of sbatch, squeue or scancel. Its streams are files in memory, so nothing blocks. */
#pragma once

#include "common/arena.h"

#include <sys/types.h>

struct kf_slurm_tool {
    pid_t pid; /* 0 while none runs */
    int fds[3];
    int64_t deadline_ms;
};

int kf_slurm_tool_start(struct kf_slurm_tool *tool, struct kf_arena *arena,
                        const struct kf_strings *words, const char *input, struct kf_error *err);
/* -EAGAIN while it runs. Then the lines of its output, or a failure with what it complained of. */
int kf_slurm_tool_poll(struct kf_slurm_tool *tool, struct kf_arena *arena, struct kf_strings *ret,
                       struct kf_error *err);
/* Kills it if it runs. */
void kf_slurm_tool_done(struct kf_slurm_tool *tool);
