#pragma once

/* The stretches of time that the files read so far have covered, kept apart by a key. */

#include "common/u64map.h"

/* All zeros is none. */
typedef struct Coverage {
    U64Map times; /* a Space for each key */
} Coverage;

void coverage_done(Coverage *coverage);

/* Returns how much of that time was not covered before. */
uint64_t coverage_add(Coverage *coverage, uint64_t key, uint64_t start, uint64_t end);
