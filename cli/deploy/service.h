/* The file that keeps an agent running on a host. */
#pragma once

#include "common/arena.h"

enum kf_service_mode { KF_SERVICE_SYSTEM, KF_SERVICE_USER, KF_SERVICE_PROCESS };
extern const char *const kf_service_mode_names[]; /* as host.sh has them */

/* A unit made from systemd/kfleet-agent.service, or keeper.sh. `hostname` is the host's own idea of
 * its name. */
const char *kf_service_file(struct kf_arena *arena, enum kf_service_mode mode, const char *name,
                            const char *hostname);
