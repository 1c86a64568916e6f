/* A hash table from bytes to pointers. It borrows its keys: each must outlive its entry. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. */
struct kf_map {
    struct kf_map_entry *entries;
    size_t count, capacity;
};

void *kf_map_get(const struct kf_map *map, const void *key, size_t size);
/* Replaces both the key and the value of an equal entry. value is not NULL. */
void kf_map_put(struct kf_map *map, const void *key, size_t size, void *value);
void kf_map_remove(struct kf_map *map, const void *key, size_t size);
void *kf_map_get_text(const struct kf_map *map, const char *key);
void kf_map_put_text(struct kf_map *map, const char *key, void *value);
void kf_map_remove_text(struct kf_map *map, const char *key);
/* Gives each value in no set order, then NULL. *cursor starts at 0; the map must not change. */
void *kf_map_next(const struct kf_map *map, size_t *cursor);
void kf_map_done(struct kf_map *map);
