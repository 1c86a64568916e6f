/* What describes a job kind. The coordinator and the store know a kind only by this. */
#pragma once

#include "proto/files.h"
#include "proto/kinds/list.h"
#include "proto/record.h"

enum kf_needs {
    KF_NEEDS_CPU_SLOT,
    KF_NEEDS_GPU,       /* any CPU slot serves where there is no GPU */
    KF_NEEDS_QUIET_GPU, /* it is timed, so where there is no GPU it has the CPU to itself */
};

struct kf_kind {
    /* FAMILY.VARIANT for a form that needs other things of a host. A family shares its tables, and
     * records are shown under the family's name. */
    const char *name;
    /* Raise it when a change makes earlier results unfit to serve. */
    int64_t method;
    const struct kf_table *request, *result;
    enum kf_needs needs;
    bool runs_command; /* the user's own, which may do anything, so no result is served again */
    /* A slot keeps a process warm for the workspace, and builds for the jobs that it has queued. */
    bool stays_warm;
    const char *tool; /* what a stack must have, or NULL */
    unsigned env_parts;
    double default_timeout_s;
    const char *headline_unit;
    const char *sizes; /* that every request has, in their customary order, as "M,N,K"; or NULL */

    /* Refuses a request that is not sound and canonical. */
    int (*validate)(const void *request, struct kf_error *err);
    /* Why a result that an earlier release measured is now known to be wrong, or NULL if it is
     * sound. Such a result stays readable, and is not served. NULL if the kind has none. */
    const char *(*unfit)(const void *request, const void *result, const struct kf_env *env);
    /* One line that tells the request from others. */
    const char *(*summarize)(struct kf_arena *arena, const void *request);
    double (*headline)(const void *result);
    /* The folder that the request runs in; zero for none. NULL if the kind never has one. */
    struct kf_hash (*workspace)(const void *request);
    /* The files that a result brings back. NULL if the kind has none. */
    const struct kf_files *(*artifacts)(const void *result);
};

#define KF_DECLARE_KIND(family, kind) extern const struct kf_kind kf_kind_##kind;
KF_KINDS(KF_DECLARE_KIND)
extern const struct kf_kind *const kf_kinds[]; /* NULL-terminated */
const struct kf_kind *kf_kind_find(const char *name);
/* Whether `name` is that kind or one of its variants. */
bool kf_kind_is(const char *name, const char *family);
/* A name that is of no known family is given back as it is. */
const char *kf_kind_family(const char *name);

/* Unpacks and validates. An unknown field is refused: skipping it would measure something else. */
int kf_request_unpack(struct kf_arena *arena, const struct kf_kind *kind, struct kf_bytes packed,
                      void **ret, struct kf_error *err);
int kf_result_unpack(struct kf_arena *arena, const struct kf_kind *kind, struct kf_bytes packed,
                     void **ret, struct kf_error *err);
/* False too if this release does not know the kind, or refuses the request. */
bool kf_request_is_cacheable(struct kf_arena *arena, const char *kind, struct kf_bytes packed);
struct kf_hash kf_request_key(const struct kf_kind *kind, const void *request);
/* Empty if it has none. An entry with `skipped` set says why something is not there. */
struct kf_files kf_record_artifacts(struct kf_arena *arena, const struct kf_record *record);
