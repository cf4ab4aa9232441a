#pragma once

/* A large symbol table that is seldom searched, held in small blocks that can be compressed. */

#include <zstd.h>

#include "common/perfdata/symbols.h"

typedef struct PackedBlock {
    uint64_t start;
    uint32_t offset, size;
} PackedBlock;

/* All zeros is an empty table. */
typedef struct PackedSymbols {
    PackedBlock *blocks;
    size_t n_blocks;
    Buffer data;
    bool compressed;

    /* The block last searched. */
    ZSTD_DCtx *decompressor;
    const PackedBlock *open;
    Buffer unpacked;

    /* While it is being filled. */
    Buffer extents, names;
    uint64_t first, end;
    size_t n_symbols;
} PackedSymbols;

void packed_symbols_done(PackedSymbols *table);

/* In ascending order, without overlaps. */
void packed_symbols_add(PackedSymbols *table, uint64_t start, uint64_t end, const char *name);
void packed_symbols_finish(PackedSymbols *table);

/* Makes a finished table a third of its size, which only pays if it is kept for long. */
void packed_symbols_compress(PackedSymbols *table);

/* The name is valid until the next search. Searches in ascending order are the quickest. */
bool packed_symbols_find(PackedSymbols *table, uint64_t at, Symbol *ret);
