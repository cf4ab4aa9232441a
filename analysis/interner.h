#pragma once

/* Numbers distinct byte strings from 0, so that the work of each sample is on integers. All zeros
 * is an empty interner. */

#include "common/u64map.h"

typedef struct Interned {
    uint32_t id, size;
    uint8_t bytes[];
} Interned;

typedef struct Interner {
    Interned **all;
    size_t count;
    U64Map by_hash;
} Interner;

uint32_t interner_add(Interner *interner, const void *data, size_t size);
void interner_done(Interner *interner);

/* Lasts as long as the interner. */
static inline const void *interner_get(const Interner *interner, uint32_t id) {
    return interner->all[id]->bytes;
}

static inline size_t interner_size(const Interner *interner, uint32_t id) {
    return interner->all[id]->size;
}

static inline uint32_t interner_add_text(Interner *interner, const char *text) {
    return interner_add(interner, text, strlen(text) + 1);
}
