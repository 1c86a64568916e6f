#include "agent/jobs/executor.h"

#include "common/file.h"
#include "common/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <unistd.h>

bool kf_executor_clear(const struct kf_executor *executor)
{
    return !kf_children_remain(executor->host, executor);
}

struct kf_candidate *kf_executor_candidate(struct kf_executor *executor, struct kf_hash workspace,
                                           bool of_baseline)
{
    struct kf_candidate *all = executor->candidates, *oldest = all;
    for (struct kf_candidate *each = all; each < all + KF_CANDIDATES; each++) {
        if (kf_hash_equal(each->workspace, workspace) && each->of_baseline == of_baseline)
            return each;
        if (!each->worker || (oldest->worker && each->worker->used_ms < oldest->worker->used_ms))
            oldest = each;
    }
    return oldest;
}

void kf_executor_drop_candidate(struct kf_executor *executor, struct kf_candidate *candidate)
{
    kf_worker_dismiss(&candidate->worker, executor);
    kf_transfer_abandon(&candidate->files);
    *candidate = (struct kf_candidate){0};
}

void kf_executor_drop_candidates(struct kf_executor *executor)
{
    for (size_t i = 0; i < KF_CANDIDATES; i++)
        kf_executor_drop_candidate(executor, &executor->candidates[i]);
}

static bool may_hold_context(const struct kf_worker *worker)
{
    return worker && worker->used && !worker->supervisor->ended;
}

size_t kf_executor_gpu_processes(const struct kf_executor *executor)
{
    size_t count = may_hold_context(executor->worker);
    for (size_t i = 0; i < KF_CANDIDATES; i++)
        count += may_hold_context(executor->candidates[i].worker);
    return count;
}

void kf_executor_stop_commands(struct kf_executor *executor)
{
    kf_capture_drain(&executor->out);
    kf_capture_drain(&executor->err);
    kf_supervisor_dismiss(executor->host, &executor->supervisor, executor);
    kf_fd_watch_close(&executor->out.fd_watch);
    kf_fd_watch_close(&executor->err.fd_watch);
}

int kf_executor_supervise(struct kf_executor *executor, struct kf_error *err)
{
    if (executor->supervisor && !kf_supervisor_gone(executor->supervisor))
        return 0;
    kf_executor_stop_commands(executor);
    int out_fd = kf_capture_open(&executor->out, executor->host, err);
    int err_fd = out_fd < 0 ? out_fd : kf_capture_open(&executor->err, executor->host, err);
    int rc = err_fd < 0 ? err_fd
                        : kf_supervisor_start(executor->host, (int[]){-1, out_fd, err_fd},
                                              &executor->supervisor, err);
    kf_close(&out_fd);
    kf_close(&err_fd);
    return rc;
}

static bool is_empty_folder(const char *path)
{
    alignas(struct dirent64) char entries[2 * sizeof(struct dirent64)];
    struct stat info;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool empty = fd >= 0 && fstat(fd, &info) == 0 && (info.st_mode & 07777) == 0700;
    ssize_t size = empty ? getdents64(fd, entries, sizeof entries) : 0;
    kf_close(&fd);
    for (ssize_t at = 0; empty && at < size;) {
        const struct dirent64 *entry = (const void *)(entries + at);
        empty = kf_text_equal(entry->d_name, ".") || kf_text_equal(entry->d_name, "..");
        at += entry->d_reclen;
    }
    return empty && size >= 0;
}

int kf_executor_make_scratch(struct kf_executor *executor, struct kf_error *err)
{
    int rc = kf_make_folders(executor->scratch, 0700, err);
    executor->scratch_ready = rc == 0;
    return rc;
}

void kf_executor_tidy_scratch(struct kf_executor *executor)
{
    /* A process that is still dying may write more, so its folder is not used again. */
    if (kf_executor_clear(executor) && is_empty_folder(executor->scratch))
        return;
    kf_children_discard(executor->host, executor->scratch);
    executor->scratch_ready = false;
}

void kf_executor_done(struct kf_executor *executor)
{
    kf_worker_dismiss(&executor->worker, executor);
    kf_executor_drop_candidates(executor);
    kf_executor_stop_commands(executor);
    if (executor->scratch_ready)
        rmdir(executor->scratch);
    executor->scratch_ready = false;
}
