/* A stack that is an image. Its name is resolved to an id, by which all of its processes start. */
#pragma once

#include "agent/process/stack.h"

/* Has the name resolved again before the stack's offers count. */
void kf_resolver_await(struct kf_live_stack *stack);
/* Resolves it when that is due, and has the offers made again if the outcome differs. */
void kf_resolver_advance(struct kf_live_stack *stack);
void kf_resolver_stop(struct kf_resolver *resolver);
