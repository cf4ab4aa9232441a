#pragma once

/* The stretches of code that have been looked up already, whether or not they have a name. All
 * zeros is an empty cache. */

#include "common/perfdata/symbols.h"

typedef struct CachedSymbol {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* an offset, or UINT32_MAX where nothing is known */
} CachedSymbol;

typedef struct SymbolCache {
    CachedSymbol *symbols; /* sorted */
    size_t n_symbols;
    Buffer names;
} SymbolCache;

void symbol_cache_done(SymbolCache *cache);
size_t symbol_cache_size(const SymbolCache *cache);

/* The name is valid until the cache changes, and nullptr if a search for `at` found nothing. */
bool symbol_cache_find(const SymbolCache *cache, uint64_t at, Symbol *ret);

void symbol_cache_add(SymbolCache *cache, uint64_t start, uint32_t size, const char *name);

/* Takes the inspector's reply about these offsets. Afterwards each of them is found. */
void symbol_cache_add_reply(SymbolCache *cache, const uint64_t *offsets, size_t n,
                            const Buffer *reply);
