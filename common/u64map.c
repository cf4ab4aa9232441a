#include "common/u64map.h"

#include "common/alloc.h"

static void u64map_grow(U64Map *map) {
    U64Map grown = {.capacity = MAX(map->capacity * 2, 16), .count = map->count};

    grown.entries = NEW(U64Entry, grown.capacity);
    U64MAP_FOREACH(entry, map)
        *u64map_slot(&grown, entry->key) = *entry;
    free(map->entries);
    *map = grown;
}

static U64Entry *u64map_claim(U64Map *map, uint64_t key) {
    if (map->count >= map->capacity / 4 * 3)
        u64map_grow(map);

    U64Entry *entry = u64map_slot(map, key);
    map->count += !entry->value;
    entry->key = key;
    return entry;
}

void u64map_put(U64Map *map, uint64_t key, uint64_t value) {
    assert(value);
    u64map_claim(map, key)->value = value;
}

void u64map_put_pointer(U64Map *map, uint64_t key, void *pointer) {
    assert(pointer);
    u64map_claim(map, key)->pointer = pointer;
}

void u64map_remove(U64Map *map, uint64_t key) {
    if (!u64map_get(map, key))
        return;

    size_t mask = map->capacity - 1, hole = u64map_slot(map, key) - map->entries;

    /* Close the hole with later entries that a search would otherwise no longer reach. */
    for (size_t i = (hole + 1) & mask; map->entries[i].value; i = (i + 1) & mask)
        if (((i - u64_hash(map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
            map->entries[hole] = map->entries[i];
            hole = i;
        }
    map->entries[hole] = (U64Entry){};
    map->count--;
}

U64Entry *u64map_next(const U64Map *map, U64Entry *previous) {
    for (size_t i = previous ? (size_t)(previous - map->entries) + 1 : 0; i < map->capacity; i++)
        if (map->entries[i].value)
            return &map->entries[i];
    return nullptr;
}

void u64map_done(U64Map *map) {
    free(map->entries);
    *map = (U64Map){};
}
