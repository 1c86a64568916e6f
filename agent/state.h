/* The agent's slots and offers, as the coordinator is told of them. */
#pragma once

#include "agent/slots.h"

/* It borrows from the offers, so it must be used before they next change. */
const struct kf_host_state *kf_state_describe(struct kf_arena *arena, const struct kf_slots *slots);
