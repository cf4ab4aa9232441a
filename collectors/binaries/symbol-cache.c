#include "collectors/binaries/symbol-cache.h"

#include "common/alloc.h"
#include "common/cursor.h"

#define NO_NAME UINT32_MAX
#define NAMES_MAX (32 * MIB)

/* How many symbols nested in another a search looks past. */
#define NESTED_MAX 8

void symbol_cache_done(SymbolCache *cache) {
    free(cache->symbols);
    buffer_done(&cache->names);
    *cache = (SymbolCache){};
}

size_t symbol_cache_size(const SymbolCache *cache) {
    return cache->n_symbols * sizeof(CachedSymbol) + cache->names.size;
}

static size_t cache_count_up_to(const SymbolCache *cache, uint64_t at) {
    size_t low = 0;

    for (size_t high = cache->n_symbols; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (cache->symbols[middle].start <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool symbol_cache_find(const SymbolCache *cache, uint64_t at, Symbol *ret) {
    size_t after = cache_count_up_to(cache, at);

    for (size_t i = after; i-- > 0 && after - i <= NESTED_MAX;) {
        const CachedSymbol *symbol = &cache->symbols[i];
        if (at - symbol->start >= symbol->size)
            continue;

        *ret = (Symbol){.start = symbol->start, .size = symbol->size, .module = ""};
        if (symbol->name != NO_NAME)
            ret->name = (const char *)cache->names.data + symbol->name;
        return true;
    }
    return false;
}

void symbol_cache_add(SymbolCache *cache, uint64_t start, uint32_t size, const char *name) {
    size_t at = cache_count_up_to(cache, start);
    CachedSymbol symbol = {start, size, NO_NAME};

    if (at > 0 && cache->symbols[at - 1].start == start && cache->symbols[at - 1].size == size)
        return;
    if (name && cache->names.size < NAMES_MAX) {
        symbol.name = cache->names.size;
        buffer_put_string(&cache->names, name);
    }

    cache->symbols = array_reserve(cache->symbols, cache->n_symbols + 1, sizeof(symbol));
    memmove(cache->symbols + at + 1, cache->symbols + at, (cache->n_symbols - at) * sizeof(symbol));
    cache->symbols[at] = symbol;
    cache->n_symbols++;
}

void symbol_cache_add_reply(SymbolCache *cache, const uint64_t *offsets, size_t n,
                            const Buffer *reply) {
    Cursor cursor = {.at = reply->data, .left = reply->size};
    Symbol found;

    for (size_t i = 0; i < n && cursor.left > 0; i++) {
        uint64_t start = cursor_u64(&cursor), size = cursor_u64(&cursor);
        const char *name = cursor_string(&cursor);

        if (!cursor.overrun && size > 0 && size <= MIN(UINT32_MAX, UINT64_MAX - start))
            symbol_cache_add(cache, start, size, name);
    }
    for (size_t i = 0; i < n; i++)
        if (!symbol_cache_find(cache, offsets[i], &found))
            symbol_cache_add(cache, offsets[i], 1, nullptr);
}
