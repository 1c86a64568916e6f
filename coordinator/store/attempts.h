/* Where a job runs now, for a job number that anyone may have made up. */
#pragma once

#include "coordinator/store/batches.h"

/* -ENOENT if there is no such job. One that has ended has no token. */
int kf_store_attempt(struct kf_store *store, struct kf_arena *arena, int64_t job,
                     struct kf_attempt_row *ret, bool *ret_ended, struct kf_error *err);
