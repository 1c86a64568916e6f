/* A Python that has imported PyTorch and forks workers: kfleet_worker/process/parent.py. */
#pragma once

#include "agent/process/transcript.h"
#include "common/ring.h"
#include "lib/host/launcher.h"

#include <sys/types.h>

/* How long a Python may take to import PyTorch, or a worker to open its GPU. */
#define KF_START_LIMIT_MS 300000

/* Starts with the first two set and the rest zero. On the host it is one process. A container gets
 * only one GPU, so in an image there is a process for each. */
struct kf_fork_server {
    struct kf_agent_host *host;
    const struct kf_launcher *launcher;

    int64_t generation; /* names these processes among all; 0 while there is none */
    int64_t started_ms, started_wall_ms;
    bool ready;    /* any of them is */
    char *failure; /* why the last one never became ready */
    struct kf_ring processes;
};

/* Starts the server if need be, and asks it for a worker on this GPU (NULL: the CPU). `fds` are
 * the worker's channel, its output and its supervisor's socket. */
int kf_fork_server_fork(struct kf_fork_server *server, const struct kf_gpu *gpu, const int fds[3],
                        struct kf_error *err);
/* Takes in what it has said, and gives up on one that is too slow to start. */
void kf_fork_server_poll(struct kf_fork_server *server);
/* On the host its workers live on, but are no longer of the current generation. */
void kf_fork_server_stop(struct kf_fork_server *server);
