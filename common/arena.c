#include "common/arena.h"

#include <ctype.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef KF_SANITIZE
/* One block an allocation, so that the sanitizer sees every overrun. */
enum { FIRST_BLOCK = 1, LARGEST_BLOCK = 1, ALIGNMENT = 1 };
#else
enum { FIRST_BLOCK = 1024, LARGEST_BLOCK = 64 * 1024, ALIGNMENT = alignof(max_align_t) };
#endif

struct kf_arena_block {
    struct kf_arena_block *next;
    size_t size, used;
    alignas(max_align_t) char data[];
};

static void *take(struct kf_arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    struct kf_arena_block *block = arena->blocks;
    if (!block || block->size - block->used < size) {
        size_t usual = block ? KF_MIN(block->size * 2, (size_t)LARGEST_BLOCK) : FIRST_BLOCK;
        size_t room = KF_MAX(size, usual);
        block = kf_realloc(NULL, sizeof *block + room);
        *block = (struct kf_arena_block){.next = arena->blocks, .size = room};
        arena->blocks = block;
    }
    block->used += size;
    return block->data + block->used - size;
}

void *kf_arena_alloc(struct kf_arena *arena, size_t size)
{
    return memset(take(arena, size), 0, size);
}

void *kf_arena_copy(struct kf_arena *arena, const void *data, size_t size)
{
    char *copy = take(arena, size + 1);
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *kf_arena_strdup(struct kf_arena *arena, const char *text)
{
    return text ? kf_arena_copy(arena, text, strlen(text)) : NULL;
}

char *kf_arena_printf(struct kf_arena *arena, const char *format, ...)
{
    char small[256];
    va_list args;
    va_start(args, format);
    int written = vsnprintf(small, sizeof small, format, args);
    va_end(args);
    size_t length = written > 0 ? (size_t)written : 0;
    if (length < sizeof small)
        return kf_arena_copy(arena, small, length);
    char *text = take(arena, length + 1);
    va_start(args, format);
    vsnprintf(text, length + 1, format, args);
    va_end(args);
    return text;
}

void kf_arena_reset(struct kf_arena *arena)
{
    struct kf_arena_block *kept = arena->blocks;
    if (!kept || kept->size > LARGEST_BLOCK) {
        kf_arena_done(arena);
        return;
    }
    arena->blocks = kept->next;
    kf_arena_done(arena);
    kept->next = NULL;
    kept->used = 0;
    arena->blocks = kept;
}

void kf_arena_done(struct kf_arena *arena)
{
    while (arena->blocks) {
        struct kf_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
}

void *kf_arena_grow(struct kf_arena *arena, const void *items, size_t count, size_t *capacity,
                    size_t item_size)
{
    char *grown = (char *)items;
    if (count >= *capacity || !items) {
        *capacity = count < 2 ? 4 : count * 2;
        grown = take(arena, *capacity * item_size);
        if (items && count)
            memcpy(grown, items, count * item_size);
    }
    memset(grown + count * item_size, 0, item_size);
    return grown;
}

bool kf_strings_contain(const struct kf_strings *list, const char *text)
{
    KF_EACH (item, *list)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void kf_strings_sort(struct kf_strings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, by_text);
}

char *kf_strings_join(struct kf_arena *arena, const struct kf_strings *list, const char *between)
{
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(between);
    char *text = kf_arena_alloc(arena, size);
    char *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(i ? stpcpy(end, between) : end, list->items[i]);
    return text;
}

struct kf_strings kf_strings_split(struct kf_arena *arena, const char *text, char separator)
{
    struct kf_strings pieces = {0};
    for (;;) {
        const char *stop = strchrnul(text, separator);
        const char *end = stop;
        while (text < end && isspace((unsigned char)*text))
            text++;
        while (end > text && isspace((unsigned char)end[-1]))
            end--;
        const char *piece = kf_arena_copy(arena, text, (size_t)(end - text));
        *KF_PUSH(arena, &pieces) = piece;
        if (!*stop)
            return pieces;
        text = stop + 1;
    }
}

char **kf_strings_vector(struct kf_arena *arena, const struct kf_strings *list)
{
    char **vector = kf_arena_alloc(arena, (list->count + 1) * sizeof *vector);
    if (list->count)
        memcpy(vector, list->items, list->count * sizeof *vector);
    return vector;
}
