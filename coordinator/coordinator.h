/* The coordinator: takes batches, hands their jobs to agents, and keeps the results. */
#pragma once

#include "coordinator/inventory.h"
#include "proto/credentials.h"

/* Where the agents that --ssh starts reach the embedded coordinator. */
struct kf_guest_door {
    const char *address;
    struct kf_key secret;
};

struct kf_coordinator_options {
    struct kf_inventory *inventory; /* it takes this over */
    const char *inventory_path;     /* to read again on SIGHUP; NULL if it is embedded */
    /* Embedded only. The agent that it keeps running, which gets a lifeline as descriptor 3. */
    char *const *agent_argv;
    const struct kf_guest_door *guest_door;
    int64_t idle_exit_ms;
    /* Closed, and set to -1, once it listens. May be NULL. */
    int *ready_fd;
};

/* Until SIGTERM or SIGINT. */
int kf_coordinator_run(const struct kf_coordinator_options *options, struct kf_error *err);
