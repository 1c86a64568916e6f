/* Container images, and what their runtimes must be told. */
#pragma once

#include "lib/host/devices/gpus.h"
#include "proto/offer.h"

enum kf_runtime { KF_PODMAN, KF_DOCKER, KF_APPTAINER };

struct kf_image {
    enum kf_runtime runtime;
    const char *program;      /* the runtime's */
    const char *name;         /* a tag, or a SIF file's path */
    const char *id;           /* sha256:HEX; NULL until the name has been resolved */
    struct kf_strings mounts; /* HOST:INSIDE, and perhaps :ro */
    const char *folder;       /* the agent's state folder, which has the same path inside */
};

/* Finds the runtime of a stack that names an image. */
int kf_image_of(struct kf_arena *arena, const struct kf_stack *stack, struct kf_image *ret,
                struct kf_error *err);

/* A command that prints the id of a tag, and fails if this host lacks the image. */
struct kf_strings kf_image_inspect(struct kf_arena *arena, const struct kf_image *image);
struct kf_strings kf_image_pull(struct kf_arena *arena, const struct kf_image *image);
/* From the SHA-256 that the output starts with; NULL if it has none. */
const char *kf_image_id(struct kf_arena *arena, const char *output);

struct kf_container_wish {
    const char *name;
    const struct kf_gpu *gpu; /* NULL: none */
    bool reads_counters;
    struct kf_strings command;
};
struct kf_strings kf_image_run(struct kf_arena *arena, const struct kf_image *image,
                               const struct kf_container_wish *wish);
/* For a container whose runtime was killed. Empty if that leaves nothing behind. */
struct kf_strings kf_image_remove(struct kf_arena *arena, const struct kf_image *image,
                                  const char *name);

/* Where this host has a path that a job sees; NULL if it is part of the image, and so cannot
 * change. With no image, it is the path itself. */
const char *kf_image_host_path(struct kf_arena *arena, const struct kf_image *image,
                               const char *path);
