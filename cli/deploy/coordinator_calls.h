/* A host as the coordinator sees it. Any thread may call these. */
#pragma once

#include "cli/deploy/deploy.h"

/* Sets rollout->enrolled. It asks again if the keys at the start do not agree with `on_host`,
 * since another deploy may have come and gone. */
int kf_coordinator_find_key(struct kf_rollout *rollout, bool on_host, struct kf_error *err);
int kf_coordinator_enrol(struct kf_rollout *rollout, const char *public_key, struct kf_error *err);
int kf_coordinator_revoke(struct kf_rollout *rollout, struct kf_error *err);

/* ret->boot is zero unless an agent is connected. The slots are left out. */
int kf_coordinator_look(struct kf_rollout *rollout, struct kf_host_status *ret,
                        struct kf_error *err);
/* Waits for an agent other than that of `old_boot`; -ETIMEDOUT. */
int kf_coordinator_await(struct kf_rollout *rollout, struct kf_hash old_boot, int64_t limit_ms,
                         struct kf_host_status *ret, struct kf_error *err);

/* Returns when it holds no job; -ETIMEDOUT, or -EINTR after Ctrl-C. Neither touches an operator's
 * own drains. */
int kf_coordinator_drain(struct kf_rollout *rollout, int64_t limit_ms, struct kf_error *err);
int kf_coordinator_resume(struct kf_rollout *rollout, struct kf_error *err);
