/* /metrics, in Prometheus's text format. It runs no query, so it answers without the store. */
#include "common/clock.h"
#include "common/text.h"
#include "coordinator/http/internal.h"
#include "coordinator/store/damage.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define LABELS(...) ((const struct kf_pair[]){__VA_ARGS__, {0}})
#define OF_KIND(index) LABELS({"kind", kf_kinds[index]->name})

struct page {
    struct kf_buf *out;
    const char *family; /* that samples now belong to */
};

static void put_family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    kf_buf_printf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_label(struct kf_buf *out, char before, const char *name, const char *value)
{
    struct kf_buf printable = {0};
    kf_buf_put_printable(&printable, value, strlen(value), "");
    kf_buf_printf(out, "%c%s=\"", before, name);
    for (const char *c = kf_buf_text(&printable); *c; c++) {
        if (*c == '"' || *c == '\\')
            kf_buf_putc(out, '\\');
        kf_buf_putc(out, *c);
    }
    kf_buf_putc(out, '"');
    kf_buf_done(&printable);
}

/* `bound` is NULL unless this is a histogram's bucket. */
static void put_line(struct page *page, const char *suffix, const struct kf_pair *labels,
                     const char *bound, double value)
{
    size_t count = 0;
    kf_buf_printf(page->out, "%s%s", page->family, suffix);
    for (; labels && labels[count].name; count++)
        put_label(page->out, count ? ',' : '{', labels[count].name, labels[count].value);
    if (bound)
        put_label(page->out, count ? ',' : '{', "le", bound);
    kf_buf_printf(page->out, "%s %.15g\n", count || bound ? "}" : "", value);
}

static void put_sample(struct page *page, const struct kf_pair *labels, double value)
{
    put_line(page, "", labels, NULL, value);
}

static void put_histogram(struct page *page, const struct kf_pair *labels,
                          const struct kf_histogram *histogram)
{
    int64_t count = 0;
    for (size_t i = 0; i <= KF_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < KF_BUCKETS)
            snprintf(bound, sizeof bound, "%g", kf_bucket_seconds[i]);
        count += histogram->buckets[i];
        put_line(page, "_bucket", labels, bound, (double)count);
    }
    put_line(page, "_sum", labels, NULL, histogram->seconds);
    put_line(page, "_count", labels, NULL, (double)count);
}

static void put_gauge(struct page *page, const char *name, const char *help, double value)
{
    put_family(page, name, "gauge", help);
    put_sample(page, NULL, value);
}

static void put_process(struct page *page, const struct kf_counters *counters)
{
    put_family(page, "kfleet_build_info", "gauge", "The coordinator's version.");
    put_sample(page, LABELS({"version", KF_VERSION}), 1);
    put_gauge(page, "process_start_time_seconds", "When the coordinator started, since 1970.",
              (double)counters->started_at / KF_SECOND);
}

static double file_size(struct kf_arena *arena, const char *folder, const char *name)
{
    struct stat file;
    return stat(kf_arena_printf(arena, "%s/%s", folder, name), &file) == 0 ? (double)file.st_size
                                                                           : 0;
}

static void put_store(struct page *page, struct kf_arena *arena, const struct kf_core *core)
{
    const char *folder = core->inventory->folder;
    struct statvfs disk;
    put_gauge(page, "kfleet_store_writable", "1, or 0 while the store cannot be written.",
              core->sched != NULL);
    put_gauge(page, "kfleet_store_size_bytes", "The store's file and its write-ahead log.",
              file_size(arena, folder, KF_STORE_FILE) +
                  file_size(arena, folder, KF_STORE_FILE "-wal"));
    if (statvfs(folder, &disk) == 0)
        put_gauge(page, "kfleet_store_free_bytes", "Space left on the store's disk.",
                  (double)disk.f_bavail * (double)disk.f_frsize);
    put_family(page, "kfleet_store_failures_total", "counter", "Commits that failed.");
    put_sample(page, NULL, (double)core->counters.failed_commits);
    put_family(page, "kfleet_store_commit_seconds", "histogram",
               "How long commits took, with their disk syncs.");
    put_histogram(page, NULL, &core->counters.commits);
}

static void put_damage(struct page *page, const struct kf_core *core)
{
    put_gauge(page, "kfleet_store_damaged", "1 if the store is damaged beyond single rows, or 0.",
              kf_store_damage(core->store) != NULL);
    put_gauge(page, "kfleet_store_commits_lost", "1 if the store has lost commits, or 0.",
              kf_store_loss(core->store) != NULL);
    put_family(page, "kfleet_damaged_total", "counter", "Rows and files that were found damaged.");
    for (int type = 0; type < KF_ROW_TYPES; type++)
        put_sample(page, LABELS({"what", kf_row_type_names[type]}),
                   (double)kf_store_damaged_rows(core->store, (enum kf_row_type)type));
    put_sample(page, LABELS({"what", "file"}), (double)core->counters.damaged_files);
}

static void put_ended_jobs(struct page *page, const struct kf_counters *counters)
{
    const struct kf_kind_counts *counts = counters->committed;
    put_family(page, "kfleet_jobs_total", "counter",
               "Jobs that have ended, those served from the cache included.");
    for (size_t i = 0; i < counters->kinds; i++)
        for (size_t outcome = 0; outcome < KF_OUTCOMES; outcome++)
            put_sample(page,
                       LABELS({"kind", kf_kinds[i]->name}, {"outcome", kf_status_names[outcome]}),
                       (double)counts[i].ended[outcome]);
    put_family(page, "kfleet_cache_hits_total", "counter", "Jobs served from the cache.");
    for (size_t i = 0; i < counters->kinds; i++)
        put_sample(page, OF_KIND(i), (double)counts[i].cache_hits);
    put_family(page, "kfleet_job_run_seconds", "histogram",
               "How long the jobs that agents reported held their slots.");
    for (size_t i = 0; i < counters->kinds; i++)
        put_histogram(page, OF_KIND(i), &counts[i].run);
    put_family(page, "kfleet_job_turnaround_seconds", "histogram",
               "From a batch's submission to each report on its jobs.");
    for (size_t i = 0; i < counters->kinds; i++)
        put_histogram(page, OF_KIND(i), &counts[i].turnaround);
}

static void put_queue(struct page *page, struct kf_arena *arena, const struct kf_http_sources *from)
{
    size_t kinds = from->core->counters.kinds;
    struct kf_sched_load *loads = kf_arena_alloc(arena, kinds * sizeof *loads);
    int64_t now = kf_wall_ms(), oldest = now;
    KF_RING_EACH (batch, kf_unfinished_batches(from->batches), struct kf_batch, in_all) {
        oldest = KF_MIN(oldest, batch->info.submitted_at);
        for (size_t i = 0; i < kinds; i++)
            kf_sched_add_load(&batch->sched, kf_kinds[i], &loads[i]);
    }
    put_family(page, "kfleet_jobs_waiting", "gauge", "Jobs that no agent holds yet.");
    for (size_t i = 0; i < kinds; i++)
        put_sample(page, OF_KIND(i), (double)loads[i].waiting);
    put_family(page, "kfleet_jobs_assigned", "gauge",
               "Jobs that agents are running or are about to.");
    for (size_t i = 0; i < kinds; i++)
        put_sample(page, OF_KIND(i), (double)loads[i].assigned);
    put_gauge(page, "kfleet_batches_unfinished", "Batches that are not over.",
              (double)kf_count_batches(from->batches));
    put_gauge(page, "kfleet_oldest_batch_age_seconds",
              "The age of the oldest unfinished batch, or 0.", (double)(now - oldest) / KF_SECOND);
}

static void put_fleet_counts(struct page *page, struct kf_fleet_counts counts)
{
    static const struct kf_pair families[KF_COUNTED_TYPES] = {
        [KF_COUNTED_AGENTS] = {"kfleet_agents", "Hosts in each state."},
        [KF_COUNTED_GPUS] = {"kfleet_gpus", "GPUs in each state."},
        [KF_COUNTED_CPU_SLOTS] = {"kfleet_cpu_slots", "CPU slots in each state."},
    };
    for (size_t type = 0; type < KF_COUNTED_TYPES; type++) {
        put_family(page, families[type].name, "gauge", families[type].value);
        KF_EACH (target, counts.targets)
            KF_EACH (state, (*target)->states[type])
                put_sample(page, LABELS({"target", (*target)->name}, {"state", state->name}),
                           (double)state->count);
    }
    put_family(page, "kfleet_blocked_slots", "gauge",
               "Slots that their agents have blocked, by the kind of reason.");
    KF_EACH (target, counts.targets)
        for (size_t kind = 0; kind < KF_BLOCK_KINDS; kind++)
            put_sample(page,
                       LABELS({"target", (*target)->name}, {"reason", kf_block_kind_names[kind]}),
                       (double)(*target)->blocked_slots[kind]);
    put_family(page, "kfleet_blocked_stacks", "gauge",
               "Stacks that can run nothing, counted on each connected host.");
    KF_EACH (target, counts.targets)
        put_sample(page, LABELS({"target", (*target)->name}), (double)(*target)->blocked_stacks);
    put_family(page, "kfleet_agent_versions", "gauge", "Connected agents of each version.");
    KF_EACH (version, counts.versions)
        put_sample(page, LABELS({"version", version->name}), (double)version->count);
}

int kf_write_metrics(const struct kf_http_sources *from, struct kf_arena *arena,
                     struct kf_buf *body)
{
    struct kf_core *core = from->core;
    struct page page = {.out = body};
    put_process(&page, &core->counters);
    put_store(&page, arena, core);
    put_damage(&page, core);
    put_ended_jobs(&page, &core->counters);
    /* Without the store these are not known, which is not the same as 0. */
    if (core->sched) {
        put_queue(&page, arena, from);
        put_fleet_counts(&page, kf_count_fleet(core, arena));
    }
    return HTTP_OK;
}
