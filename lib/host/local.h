/* What a command needs to know of its own machine, without a daemon. */
#pragma once

#include "proto/kinds/kind.h"
#include "proto/offer.h"

/* The caller's stack: its allow-listed variables, visible GPUs, `tools` and Python. That is
 * `python`, else KFLEET_PYTHON, else the active environment's, else the first on PATH or in the
 * system that has PyTorch; the search is remembered in `state_folder`. With none, stack.python is
 * NULL, which fails only the kinds that need one; a named one that is missing is an error. The
 * name follows from the content. */
int kf_local_stack(struct kf_arena *arena, const char *state_folder, const char *python,
                   const struct kf_pairs *tools, struct kf_stack *ret, struct kf_error *err);

/* The same for a stack that names an image, whose tag gives way to its id. -ENOENT if the image
 * must first be pulled. */
int kf_local_image(struct kf_arena *arena, struct kf_stack *stack, struct kf_error *err);

/* The hash of all in a stack that can change this kind's environment. Stacks that differ only in
 * the rest (PATH, for a trace) have one basis. */
struct kf_hash kf_stack_basis(const struct kf_stack *stack, const struct kf_kind *kind);

/* Whether the files and devices behind an offer made on this machine are still as they were. */
bool kf_offer_is_current(const struct kf_offer *offer);
/* Whether the offer's GPUs still have its power limit. Asking their driver is slow, so they are
 * found only when needed, and kept in *gpus, which starts as NULL. */
struct kf_gpus;
bool kf_offer_has_power_limit(struct kf_arena *arena, const struct kf_host_state *state,
                              const struct kf_offer *offer, struct kf_gpus **gpus);

/* This machine's ncu, on PATH or in its usual folders; NULL if it has none. */
const char *kf_local_ncu(struct kf_arena *arena);

/* One finding of `kfleet doctor`. */
struct kf_host_finding {
    const char *check;
    bool ok;
    const char *found;
    const char *fix; /* with ok: what only some kinds of job lack */
};
struct kf_host_findings {
    KF_LIST(struct kf_host_finding);
};
/* Adds what this machine has or lacks in GPUs, drivers and device permissions. */
void kf_local_examine(struct kf_arena *arena, struct kf_host_findings *findings);
