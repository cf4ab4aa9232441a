#include "collectors/binaries/inspector-protocol.h"
#include "collectors/binaries/symbol-cache.h"

/* An inspector that a file has taken over may reply anything. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint64_t offsets[] = {0, 0x1000, 0x1001, 0x1010, 0x2000, UINT64_MAX};
    _cleanup_(symbol_table_done) SymbolTable table = {};
    _cleanup_(symbol_cache_done) SymbolCache cache = {};
    const Buffer reply = {(uint8_t *)data, size, size};
    FileFacts facts;
    Symbol symbol;

    if (file_facts_decode(&reply, &facts, &table) >= 0 &&
        (strlen(facts.debug_link) > NAME_MAX || facts.build_id.size > BUILD_ID_MAX))
        abort();

    symbol_cache_add_reply(&cache, offsets, ELEMENTSOF(offsets), &reply);
    for (size_t i = 0; i < ELEMENTSOF(offsets); i++)
        if (!symbol_cache_find(&cache, offsets[i], &symbol) ||
            (symbol.name && strlen(symbol.name) > size))
            abort();
    return 0;
}
