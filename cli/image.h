/* --image and --runtime. */
#pragma once

#include "cli/command.h"
#include "proto/offer.h"

int kf_read_image(struct kf_context *context, struct kf_stack *stack, struct kf_error *err);
/* Completes the stack of an image that runs on this machine, which is pulled if need be. */
int kf_take_local_image(struct kf_context *context, struct kf_stack *stack, struct kf_error *err);
