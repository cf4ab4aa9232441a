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

/* The time that is wanted of a source. */
typedef struct NoteCut {
    uint64_t since, until;
    uint64_t began; /* when the source did, and so its first counters */
} NoteCut;

/* With a cut, keeps the notes that hold in its time, and makes one of their counters. */
void note_merger_add(NoteMerger *merger, const Buffer *notes, const NoteCut *cut);

/* Returns what goes in the file, the header's own note included. */
const Buffer *note_merger_finish(NoteMerger *merger, const PerfHeader *header);

void note_merger_done(NoteMerger *merger);
