/* Published dense peaks by device. */
#pragma once

#include "proto/env.h"

/* configs/peaks.yaml and the user's own files. Lives in the arena. */
struct kf_peaks;

/* Each of `paths` extends or corrects the built-in table, later ones winning. */
int kf_peaks_load(struct kf_arena *arena, const struct kf_strings *paths, struct kf_peaks **ret,
                  struct kf_error *err);

/* The last-level cache of env's device, if the table gives it. */
struct kf_opt_int kf_peaks_cache_bytes(const struct kf_peaks *peaks, const struct kf_env *env);
