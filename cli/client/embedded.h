/* Starts, replaces and stops the daemons that serve a user who has no fleet. */
#pragma once

#include "common/arena.h"

/* Gives the address of a coordinator that is at least as new as this executable. */
int kf_embedded_start(struct kf_arena *arena, const char *home, const char **ret,
                      struct kf_error *err);
/* 1 if they were running, and have gone. */
int kf_embedded_stop(struct kf_arena *arena, const char *home, struct kf_error *err);
/* For the coordinator itself: takes the lock that shows it is running, and gives its address. */
int kf_embedded_claim(struct kf_arena *arena, const char *home, const char **ret,
                      struct kf_error *err);
