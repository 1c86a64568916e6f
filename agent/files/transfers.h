/* Files on their way to or from a job. Each transfer has a thread and a connection of its own, and
 * waits out a coordinator that is away. */
#pragma once

#include "agent/base/host.h"
#include "common/work_queue.h"
#include "lib/blobs/blob_client.h"

#include <stdatomic.h>

/* The files of `folder` that a glob matches. */
struct kf_artifact_glob {
    const char *folder, *glob;
};
struct kf_artifact_globs {
    KF_LIST(struct kf_artifact_glob);
};

struct kf_transfer {
    /* For the thread, until kf_transfer_done says so. */
    struct kf_arena arena;
    struct kf_hash workspace; /* to write to `folder` */
    const char *folder;
    struct kf_artifact_globs globs; /* to send, and list in `files` */
    struct kf_files files;
    struct kf_blob_client blob_client;
    int rc;
    struct kf_error err;

    struct kf_agent_host *host;
    atomic_bool cancelled;

    /* The rest is transfers.c's own. */
    int (*run)(struct kf_transfer *transfer);
    struct kf_work_item work_item;
    struct kf_work_queue *work_queue;
    struct event *event;
    struct kf_link *link;
    int64_t id;
    bool done;
    bool uncached; /* the disk has no room for a second copy */
    struct kf_ring ring;
};

/* Sets host->transfers. */
void kf_transfers_open(struct kf_agent_host *host);
void kf_transfers_advance(struct kf_agent_host *host);
/* For a full disk: removes the oldest files of the cache, for a few milliseconds. */
void kf_transfers_shrink_cache(struct kf_agent_host *host);
/* Every transfer must have been abandoned. Waits for their threads. */
void kf_transfers_close(struct kf_agent_host *host);

struct kf_transfer *kf_transfer_new(struct kf_agent_host *host);
/* A failure to start shows as the transfer's own. */
void kf_transfer_start(struct kf_transfer *transfer, int (*run)(struct kf_transfer *transfer));
bool kf_transfer_done(struct kf_transfer *transfer);
/* Frees it, and removes its folder, once its thread has ended. Takes a pointer to NULL, and leaves
 * one. */
void kf_transfer_abandon(struct kf_transfer **transfer);

/* A transfer runs one of these two. The first gives a job its own copy of a workspace, from the
 * agent's cache or else from the coordinator. The second finds the files that a job brings back,
 * and sends them to the coordinator. If it fails, `err` names what did not arrive, and `files`
 * still lists what did. */
int kf_unpack_workspace(struct kf_transfer *transfer);
int kf_collect_artifacts(struct kf_transfer *transfer);
