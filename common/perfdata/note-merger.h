#pragma once

/* Gathers the notes of a file's sources, and keeps them compressed so that a day's fit in memory.
 */

#include "common/perfdata/header.h"
#include "common/perfdata/symbols.h"
#include "common/u64map.h"

/* All zeros is an empty one. */
typedef struct NoteMerger {
    SymbolIndex *symbols;
    U64Map timeless; /* the digests of notes that every window repeats */
    Buffer pending, compressed;
} NoteMerger;

/* Keeps the notes that hold between these times. With `sum`, their counters become one note. */
void note_merger_add(NoteMerger *merger, const Buffer *notes, uint64_t since, uint64_t until,
                     bool sum);

/* Returns what goes in the file, the header's own note included. */
const Buffer *note_merger_finish(NoteMerger *merger, const PerfHeader *header);

void note_merger_done(NoteMerger *merger);
