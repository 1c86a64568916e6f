/* Targets whose agents run in Slurm allocations, which are submitted while jobs wait. */
#pragma once

#include "coordinator/server.h"

/* Several times a second, and before kf_transients_tend, so that it sees each agent's last state.
 */
void kf_slurm_tend(struct kf_server *server);
/* Ends every pause after a failure. */
void kf_slurm_retry(struct kf_server *server);
/* The allocations go on. */
void kf_slurm_close(struct kf_server *server);

/* Refuses a job that only allocations could run, and that none is long enough for. */
int kf_slurm_check_time(struct kf_server *server, const struct kf_destination *to,
                        const struct kf_item *item, struct kf_error *err);
void kf_slurm_add_status(struct kf_server *server, struct kf_arena *arena,
                         const struct kf_selector *selector, struct kf_fleet_status *status);
