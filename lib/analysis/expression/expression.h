/* A Python expression in canonical form, with gaps where a point's values go.
 *
 * The worker runs the canonical text and the key hashes it, so a rewrite here must never change
 * what the text means. Where there is any doubt, the user's spelling stays. */
#pragma once

#include "common/text.h"
#include "proto/record.h"

/* How an expression asks about the names that vary. As {0} there are none. */
struct kf_axis_lookup {
    void *context;
    bool (*has)(void *context, const char *name);
    /* Gives the axis's position in a point, or -1. It may keep `name`. */
    int (*use)(void *context, const char *name);
    void (*offer)(void *context, struct kf_nearest *nearest);
};

/* What names can mean. A tensor hides an axis of the same name. */
struct kf_scope {
    struct kf_strings tensors; /* shapes, lets and the user's own modules */
    struct kf_axis_lookup axes;
    const char *own_module;  /* one of those modules, for advice; or NULL */
    struct kf_pairs renamed; /* for advice: a file's name that is no identifier, and its module's */
};

struct kf_expression {
    const struct kf_scope *scope;
    struct {
        KF_LIST(struct kf_expression_gap);
    } gaps;
    const char *tail;    /* after the last gap */
    struct kf_ints uses; /* positions in scope->tensors; may repeat */
    bool compound;       /* it would need brackets as an operand */
};

/* `scope` must outlive the expression. */
int kf_expression_parse(struct kf_arena *arena, const char *text, const struct kf_scope *scope,
                        struct kf_expression *ret, struct kf_error *err);
int kf_expression_write(struct kf_arena *arena, const struct kf_expression *expression,
                        const struct kf_pairs *point, const char **ret, struct kf_error *err);
/* Refuses a name that an expression could not use for a tensor. */
int kf_expression_check_name(const char *name, struct kf_error *err);
