#pragma once

/* The rows of the chunks that stacks have lately passed through. */

#include "collectors/processes/process.h"
#include "collectors/unwind/row.h"
#include "common/u64map.h"

#define ROW_CACHE_SIZE_MAX (6 * MIB)

typedef struct RowChunk {
    size_t n_rows;
    UnwindRow rows[];
} RowChunk;

/* All zeros is an empty cache. When the young half is full, what was not used since it last was is
 * dropped. */
typedef struct RowCache {
    U64Map young, old;
    size_t young_size;
    RowMemo *memos;

    uint64_t deadline; /* after it the child is not asked; 0 for none */
    bool refused;      /* that has left a chunk unknown */
} RowCache;

/* Checks what the child sent. nullptr if it is not the rows of a chunk. */
RowChunk *row_chunk_parse(const void *data, size_t size);
const UnwindRow *row_chunk_find(const RowChunk *chunk, uint64_t address);

/* Names a chunk of a binary. Those of one mapping are consecutive. 0 for anonymous memory. */
uint64_t mapping_chunk_key(const Mapping *mapping, uint64_t address);

/* Valid until the next call; nullptr if the file cannot be read just now, or in time. This may wait
 * for the child. */
const RowChunk *row_cache_get(RowCache *cache, const Mapping *mapping, uint64_t address);

/* The same for one rule. Only those of return addresses are worth remembering. */
const UnwindRow *row_cache_find(RowCache *cache, const Mapping *mapping, uint64_t address,
                                bool remember);
void row_cache_done(RowCache *cache);
