#pragma once

/* A flat map from 64-bit keys to 64-bit values, for paths that run once a sample. Elsewhere uthash
 * serves. All zeros is an empty map. A value of 0 means "absent", so it cannot be stored. */

#include "common/macro.h"

typedef struct U64Entry {
    uint64_t key;
    union {
        uint64_t value;
        void *pointer;
    };
} U64Entry;

typedef struct U64Map {
    U64Entry *entries;
    size_t capacity; /* 0 or a power of two */
    size_t count;
} U64Map;

/* The map must not change meanwhile. */
#define U64MAP_FOREACH(entry, map)                                                                 \
    for (U64Entry * (entry) = u64map_next((map), nullptr); (entry);                                \
         (entry) = u64map_next((map), (entry)))

static inline uint64_t u64_hash(uint64_t key) {
    key = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

/* The key's entry, or the free one where it would go. The map must have capacity. */
static inline U64Entry *u64map_slot(const U64Map *map, uint64_t key) {
    for (size_t i = u64_hash(key);; i++) {
        U64Entry *entry = &map->entries[i & (map->capacity - 1)];

        if (entry->key == key || !entry->value)
            return entry;
    }
}

static inline uint64_t u64map_get(const U64Map *map, uint64_t key) {
    return map->count > 0 ? u64map_slot(map, key)->value : 0;
}

static inline void *u64map_get_pointer(const U64Map *map, uint64_t key) {
    return map->count > 0 ? u64map_slot(map, key)->pointer : nullptr;
}

void u64map_put(U64Map *map, uint64_t key, uint64_t value);
void u64map_put_pointer(U64Map *map, uint64_t key, void *pointer);
void u64map_remove(U64Map *map, uint64_t key);
U64Entry *u64map_next(const U64Map *map, U64Entry *previous);
void u64map_done(U64Map *map);
