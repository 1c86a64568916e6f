/* Memory that is freed all at once, and the lists and strings that live in it. */
#pragma once

#include "common/alloc.h"
#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Starts as {0}. */
struct kf_arena {
    struct kf_arena_block *blocks;
};

void *kf_arena_alloc(struct kf_arena *arena, size_t size) __attribute__((returns_nonnull));
/* The copy is followed by a NUL, so this also serves as strndup. */
void *kf_arena_copy(struct kf_arena *arena, const void *data, size_t size)
    __attribute__((returns_nonnull));
char *kf_arena_strdup(struct kf_arena *arena, const char *text); /* NULL gives NULL */
char *kf_arena_printf(struct kf_arena *arena, const char *format, ...) KF_PRINTF(2, 3)
    __attribute__((returns_nonnull));
/* Forgets the contents but keeps a block, for an arena that a loop reuses. */
void kf_arena_reset(struct kf_arena *arena);
void kf_arena_done(struct kf_arena *arena);

/* Zeroed, like all arena memory. */
#define KF_NEW(arena, type) ((type *)kf_arena_alloc(arena, sizeof(type)))

/* The members of a growable array. A capacity of 0 means that items is borrowed. */
#define KF_LIST(type)                                                                              \
    type *items; /* NOLINT(bugprone-macro-parentheses) */                                          \
    size_t count, capacity

/* Appends a zeroed item and gives its address, which the next push may move. */
#define KF_PUSH(arena, list)                                                                       \
    ((list)->items = kf_arena_grow(arena, (list)->items, (list)->count, &(list)->capacity,         \
                                   sizeof(__typeof__(*(list)->items))),                            \
     &(list)->items[(list)->count++])
void *kf_arena_grow(struct kf_arena *arena, const void *items, size_t count, size_t *capacity,
                    size_t item_size) __attribute__((returns_nonnull));

/* Declares `item`, a pointer to each item in turn. */
#define KF_EACH(item, list)                                                                        \
    for (__typeof__(*(list).items) *(item) = (list).items;                                         \
         (item) && (item) < (list).items + (list).count; (item)++)

struct kf_strings {
    KF_LIST(const char *);
};
struct kf_ints {
    KF_LIST(int64_t);
};
struct kf_floats {
    KF_LIST(double);
};
struct kf_bytes {
    const void *data;
    size_t size;
};

bool kf_strings_contain(const struct kf_strings *list, const char *text);
void kf_strings_sort(struct kf_strings *list);
char *kf_strings_join(struct kf_arena *arena, const struct kf_strings *list, const char *between);
/* Pieces lose their outer spaces; empty pieces are kept. */
struct kf_strings kf_strings_split(struct kf_arena *arena, const char *text, char separator);
/* A copy of the pointers with a NULL at the end, as exec wants. */
char **kf_strings_vector(struct kf_arena *arena, const struct kf_strings *list);
