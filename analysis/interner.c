#include "analysis/interner.h"

#include "common/alloc.h"

static uint64_t hash_bytes(const uint8_t *at, size_t size) {
    uint64_t hash = size, word;

    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = u64_hash(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *at++;
    return u64_hash(hash ^ word);
}

uint32_t interner_add(Interner *interner, const void *data, size_t size) {
    uint64_t hash = hash_bytes(data, size);

    /* Strings with one hash take the keys that follow it. */
    for (const Interned *known; (known = u64map_get_pointer(&interner->by_hash, hash)); hash++)
        if (known->size == size && memcmp(known->bytes, data, size) == 0)
            return known->id;

    Interned *added = must_allocate(malloc(sizeof(Interned) + size));
    *added = (Interned){interner->count, size};
    memcpy(added->bytes, data, size);
    *ARRAY_APPEND(interner->all, interner->count) = added;
    u64map_put_pointer(&interner->by_hash, hash, added);
    return added->id;
}

void interner_done(Interner *interner) {
    for (size_t i = 0; i < interner->count; i++)
        free(interner->all[i]);
    free(interner->all);
    u64map_done(&interner->by_hash);
    *interner = (Interner){};
}
