/* An environment: the hardware and software that a measurement was made on, as found there. */
#pragma once

#include "proto/codec/fields.h"

struct kf_env {
    const char *backend; /* cuda, rocm or cpu */
    const char *gpu_arch;
    const char *device;
    struct kf_opt_int units; /* SMs, CUs or CPU threads */
    struct kf_opt_int cache_bytes;
    struct kf_opt_int power_limit_w;
    const char *driver_version;
    const char *runtime_version;
    const char *pytorch_version;
    const char *pytorch_build;
    const char *dnn_version;
    const char *blas_version;
    const char *triton_version;
    struct kf_strings variables; /* NAME=VALUE, sorted: those that change dispatch */
    const char *tool_version;    /* of the kind's own tool */
    struct kf_strings digests;   /* NAME HASH, sorted: of software that no version names */
    const char *image;           /* its id */
};
extern const struct kf_table kf_env_table;

enum kf_env_part {
    KF_ENV_DEVICE = 1,  /* backend, gpu_arch and device */
    KF_ENV_POWER = 2,   /* what else sets its speed: units, cache, power limit and driver */
    KF_ENV_RUNTIME = 4, /* CUDA or ROCm, and the variables */
    KF_ENV_PYTORCH = 8, /* with its libraries */
    KF_ENV_TOOL = 16,
};

/* Keeps only the named parts. The result borrows env's strings. */
struct kf_env kf_env_project(const struct kf_env *env, unsigned parts);
struct kf_hash kf_env_hash(const struct kf_env *env);
/* Equal for a kind and its variants, such as plain traces and those of a user's own kernel. */
struct kf_hash kf_env_family_hash(const struct kf_env *env);
/* One line, such as "NVIDIA H200 (sm_90), PyTorch 2.11.0, CUDA 13.0". */
const char *kf_env_describe(struct kf_arena *arena, const struct kf_env *env);
