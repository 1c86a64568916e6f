#include "agent/stacks/profilers.h"

#include <linux/capability.h>

bool kf_counters_restricted(const char *driver_params, const char *process_status)
{
    enum { PERFMON = 38 }; /* older headers lack it */
    static const char label[] = "CapEff:";
    const char *held = process_status ? strstr(process_status, label) : NULL;
    if (!held || !driver_params || !strstr(driver_params, "RmProfilingAdminOnly: 1"))
        return false;
    return !(strtoull(held + strlen(label), NULL, 16) & (1ULL << CAP_SYS_ADMIN | 1ULL << PERFMON));
}
