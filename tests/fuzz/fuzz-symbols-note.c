#include "common/perfdata/symbols.h"

/* Whatever is accepted must be found again, unless two programs are mixed in it, and must come out
 * of a merge as it went in. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(symbol_index_freep) SymbolIndex *index = symbol_index_new();
    _cleanup_(buffer_done) Buffer notes = {};
    Note note = {NOTE_SYMBOLS, 0, data, size};

    if (symbol_index_add(index, &note) < 0)
        return 0;

    const SymbolTable *table = symbol_index_next(index, nullptr);
    size_t n = table->n_symbols;
    bool contested = false;
    for (size_t i = 0; i < n && table->scope == SYMBOLS_BINARY; i++)
        contested |= symbol_table_contests(table, &table->symbols[i]);

    for (size_t i = 0; i < n; i++)
        if (table->symbols[i].size > 0 &&
            !symbol_table_find(table, table->symbols[i].start, table->symbols[i].since) &&
            !contested)
            abort();

    symbol_index_put(index, &notes);
    if (note_next(&notes, &(size_t){0}, &note) != 1 || symbol_index_add(index, &note) < 0 ||
        symbol_index_next(index, nullptr)->n_symbols != n)
        abort();
    return 0;
}
