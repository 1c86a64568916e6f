#include "common/map.h"

#include "common/alloc.h"

#include <pthread.h>
#include <sodium.h>
#include <stdbool.h>
#include <string.h>

struct kf_map_entry {
    const void *key;
    void *value; /* NULL in an empty entry */
    uint32_t size, hash;
};

/* Keyed at random, so that a peer cannot choose keys that collide. */
static unsigned char secret[crypto_shorthash_KEYBYTES];

static void choose_secret(void)
{
    crypto_shorthash_keygen(secret);
}

static uint32_t hash_of(const void *key, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_secret);
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, key, size, secret);
    return (uint32_t)hash;
}

static struct kf_map_entry *find(const struct kf_map *map, const void *key, size_t size,
                                 uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct kf_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->value ||
            (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(struct kf_map *map)
{
    struct kf_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = kf_alloc(map->capacity * sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++) {
        const struct kf_map_entry *entry = &old.entries[i];
        if (entry->value)
            *find(map, entry->key, entry->size, entry->hash) = *entry;
    }
    free(old.entries);
}

void *kf_map_get(const struct kf_map *map, const void *key, size_t size)
{
    return map->count ? find(map, key, size, hash_of(key, size))->value : NULL;
}

void kf_map_put(struct kf_map *map, const void *key, size_t size, void *value)
{
    if (map->count * 4 >= map->capacity * 3)
        grow(map);
    uint32_t hash = hash_of(key, size);
    struct kf_map_entry *entry = find(map, key, size, hash);
    map->count += !entry->value;
    *entry = (struct kf_map_entry){key, value, (uint32_t)size, hash};
}

void kf_map_remove(struct kf_map *map, const void *key, size_t size)
{
    struct kf_map_entry *entry = map->count ? find(map, key, size, hash_of(key, size)) : NULL;
    if (!entry || !entry->value)
        return;
    map->count--;
    /* Pulls later entries of the run back, so that no search stops at the hole. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - map->entries[at].hash) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
}

void *kf_map_get_text(const struct kf_map *map, const char *key)
{
    return kf_map_get(map, key, strlen(key));
}

void kf_map_put_text(struct kf_map *map, const char *key, void *value)
{
    kf_map_put(map, key, strlen(key), value);
}

void kf_map_remove_text(struct kf_map *map, const char *key)
{
    kf_map_remove(map, key, strlen(key));
}

void *kf_map_next(const struct kf_map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->entries[(*cursor)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void kf_map_done(struct kf_map *map)
{
    free(map->entries);
    *map = (struct kf_map){0};
}
