#include "agent/readiness.h"

#include "agent/files/transfers.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEAST_ROOM (16 * KF_MIB)
enum {
    LEAST_INODES = 16,
    LOOK_MS = 100,
    RETEST_MS = 1000,
    GPU_TEST_MS = 60000, /* after which jobs go ahead, and fail or not by themselves */
};

static void announce(struct kf_readiness *readiness)
{
    readiness->host->state_changed = readiness->host->offers_changed = true;
}

/* A disk with less free than this is full. */
static uint64_t least_room(const struct statvfs *disk)
{
    return KF_MAX(KF_MIN(LEAST_ROOM, disk->f_blocks * disk->f_frsize / 8), 1);
}

static bool looks_sound(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && !(disk.f_flag & ST_RDONLY) &&
           (!disk.f_blocks || disk.f_bavail * disk.f_frsize >= least_room(&disk)) &&
           (!disk.f_files || disk.f_favail >= LEAST_INODES);
}

/* Only writing shows a quota, a lost permission, or the room that root has beyond others. */
static int test_disk(const char *folder)
{
    struct kf_arena arena = {0};
    struct statvfs disk;
    const char *place = kf_arena_printf(&arena, "%s/scratch/room", folder);
    int fd = -1, rc = kf_make_folders(place, 0700, NULL);
    if (rc == 0) {
        fd = open(kf_arena_printf(&arena, "%s/file", place), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        rc = fd < 0 || fstatvfs(fd, &disk) < 0 ? -errno
                                               : -posix_fallocate(fd, 0, (off_t)least_room(&disk));
    }
    kf_close(&fd);
    kf_remove_tree(place);
    kf_arena_done(&arena);
    return rc;
}

bool kf_readiness_blame_disk(struct kf_readiness *readiness)
{
    struct kf_agent_host *host = readiness->host;
    if (readiness->disk_problem || host->options->embedded)
        return readiness->disk_problem;
    int rc = test_disk(host->folder);
    readiness->disk_due_ms = kf_now_ms() + RETEST_MS;
    if (rc == 0)
        return false;
    struct kf_error why;
    kf_error_set(&why, "jobs cannot be set up in %s: %s", host->folder, strerror(-rc));
    kf_log(KF_LOG_ERROR, "%s", why.text);
    readiness->disk_problem = kf_strdup(why.text);
    announce(readiness);
    return true;
}

static bool advance_disk(struct kf_readiness *readiness)
{
    struct kf_agent_host *host = readiness->host;
    if (kf_now_ms() < readiness->disk_due_ms)
        return false;
    readiness->disk_due_ms = kf_now_ms() + (readiness->disk_problem ? RETEST_MS : LOOK_MS);
    if (!readiness->disk_problem) {
        if (!looks_sound(host->folder))
            kf_readiness_blame_disk(readiness);
        return false;
    }
    int rc = test_disk(host->folder);
    if (kf_is_lack_of_room(rc))
        kf_transfers_shrink_cache(host);
    if (rc < 0)
        return false;
    kf_log(KF_LOG_INFO, "jobs can be set up again");
    kf_replace(&readiness->disk_problem, NULL);
    announce(readiness);
    return true;
}

/* In another process, since CUDA remembers its first answer and may hang. */
static void start_gpu_test(struct kf_readiness *readiness)
{
    struct kf_agent_host *host = readiness->host;
    const char *words[] = {"/proc/self/exe", "supervise", "cuda"};
    struct kf_order order = {{words, KF_COUNT(words), 0}, .variables = host->gpus.inherited};
    if (kf_supervisor_start(host, (int[]){-1, -1, -1}, &readiness->gpu_test, NULL) == 0 &&
        kf_supervisor_order(readiness->gpu_test, &order, NULL) < 0)
        kf_supervisor_dismiss(host, &readiness->gpu_test, NULL);
    readiness->gpus_due_ms = kf_now_ms() + (readiness->gpu_test ? GPU_TEST_MS : RETEST_MS);
}

void kf_readiness_doubt_gpus(struct kf_readiness *readiness)
{
    if (readiness->gpu_test || readiness->gpus_unready || readiness->host->options->embedded)
        return;
    start_gpu_test(readiness);
    readiness->gpus_in_doubt = readiness->gpu_test;
}

static bool advance_gpus(struct kf_readiness *readiness)
{
    const struct kf_supervisor *test = readiness->gpu_test;
    bool due = kf_now_ms() >= readiness->gpus_due_ms;
    if (!test && readiness->gpus_unready && due)
        start_gpu_test(readiness);
    if (!test || !(test->ended || kf_supervisor_gone(test) || due))
        return false;
    bool unready = test->ended && WIFEXITED(test->ending.status) &&
                   WEXITSTATUS(test->ending.status) == KF_EXIT_CUDA_NOT_READY;
    kf_supervisor_dismiss(readiness->host, &readiness->gpu_test, NULL);
    readiness->gpus_in_doubt = false;
    readiness->gpus_due_ms = kf_now_ms() + RETEST_MS;
    if (unready == readiness->gpus_unready)
        return false;
    kf_log(unready ? KF_LOG_ERROR : KF_LOG_INFO, "the GPUs are %s",
           unready ? "not ready (CUDA error 802)" : "ready");
    readiness->gpus_unready = unready;
    announce(readiness);
    return !unready;
}

void kf_readiness_open(struct kf_readiness *readiness, struct kf_agent_host *host)
{
    *readiness = (struct kf_readiness){.host = host};
    KF_EACH (gpu, host->gpus)
        if (gpu->visible && gpu->vendor == &kf_vendor_nvidia)
            kf_readiness_doubt_gpus(readiness);
}

void kf_readiness_close(struct kf_readiness *readiness)
{
    kf_supervisor_dismiss(readiness->host, &readiness->gpu_test, NULL);
    kf_replace(&readiness->disk_problem, NULL);
}

bool kf_readiness_advance(struct kf_readiness *readiness)
{
    if (readiness->host->options->embedded)
        return false;
    bool disk = advance_disk(readiness), gpus = advance_gpus(readiness);
    return disk || gpus;
}
