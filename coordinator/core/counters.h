/* What the coordinator has done since it started, for /metrics. */
#pragma once

#include "proto/kinds/kind.h"

enum { KF_BUCKETS = 12, KF_OUTCOMES = KF_STATUS_CANCELLED + 1 };
extern const double kf_bucket_seconds[KF_BUCKETS];

struct kf_histogram {
    int64_t buckets[KF_BUCKETS + 1]; /* not cumulative; the last has no bound */
    double seconds;
};
void kf_histogram_add(struct kf_histogram *histogram, double ms);

struct kf_kind_counts {
    int64_t ended[KF_OUTCOMES];
    int64_t cache_hits;
    struct kf_histogram run, turnaround;
};

struct kf_counters {
    /* In the order of kf_kinds. `pending` also has what the open transaction holds. */
    struct kf_kind_counts *committed, *pending;
    size_t kinds;
    struct kf_histogram commits;
    int64_t failed_commits;
    _Atomic int64_t damaged_files; /* which threads count */
    int64_t started_at;            /* ms since 1970 */
};

void kf_counters_init(struct kf_counters *counters);
void kf_counters_done(struct kf_counters *counters);
/* Where to count a job. NULL for a kind that this release does not know. */
struct kf_kind_counts *kf_counters_of(struct kf_counters *counters, const char *kind);
/* The jobs of a transaction that failed will end again, and must count only then. */
void kf_counters_settle(struct kf_counters *counters, bool committed);
