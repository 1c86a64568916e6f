/* The agent's own children: its supervisors, and the orphans that it inherits if one is killed. */
#pragma once

#include "agent/base/host.h"
#include "agent/process/supervise.h"
#include "common/process.h"
#include "common/ring.h"

/* The agent's executable, as a fork server has it. */
#define KF_WORKER_SUPERVISOR "/proc/self/fd/4"

/* Makes this process a subreaper, and sets host->children. */
void kf_children_open(struct kf_agent_host *host);
void kf_children_advance(struct kf_agent_host *host);
/* Once a second: carries on removing a folder whose remover was killed. */
void kf_children_tick(struct kf_agent_host *host);
/* Every supervisor must have been dismissed. Waits a little for all children to go. */
void kf_children_close(struct kf_agent_host *host);

/* Starts a child that is not taken for an orphan. */
int kf_children_spawn(struct kf_agent_host *host, struct kf_spawn *spawn, pid_t *ret,
                      struct kf_error *err);
/* Kills such a child and its group, unless it has gone. */
void kf_children_kill(struct kf_agent_host *host, pid_t pid);
/* Makes the path free at once, and removes what was there in the background. */
void kf_children_discard(struct kf_agent_host *host, const char *path);

/* The agent's end of a supervisor. */
struct kf_supervisor {
    struct kf_ring ring; /* among the dismissed */
    struct kf_fd_watch fd_watch;
    const void *owner;
    bool busy;  /* processes may be alive under it */
    bool ended; /* `ending` has come */
    struct kf_process_end ending;
};

/* ret_fd is the other end, which the caller passes on and closes. */
int kf_supervisor_open(struct kf_agent_host *host, struct kf_supervisor **ret, int *ret_fd,
                       struct kf_error *err);
/* Starts one for commands, which get these three streams. -1 is /dev/null. */
int kf_supervisor_start(struct kf_agent_host *host, const int streams[3],
                        struct kf_supervisor **ret, struct kf_error *err);
int kf_supervisor_order(struct kf_supervisor *supervisor, const struct kf_order *order,
                        struct kf_error *err);
void kf_supervisor_signal(struct kf_supervisor *supervisor, int number);
static inline bool kf_supervisor_gone(const struct kf_supervisor *supervisor)
{
    return !supervisor->fd_watch.event;
}
/* Has it kill all and exit. Takes a pointer to NULL, and leaves one. */
void kf_supervisor_dismiss(struct kf_agent_host *host, struct kf_supervisor **supervisor,
                           const void *owner);
/* Whether a process may still be alive under a supervisor that this owner dismissed. */
bool kf_children_remain(const struct kf_agent_host *host, const void *owner);

/* Such as "exited with status 3" or "was killed by SIGSEGV (Segmentation fault)". */
const char *kf_process_end_describe(struct kf_arena *arena, const struct kf_process_end *ending);
