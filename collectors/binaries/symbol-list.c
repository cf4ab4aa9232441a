#include "collectors/binaries/symbol-list.h"

#include "common/alloc.h"
#include "common/cursor.h"

void symbol_list_done(SymbolList *list) {
    free(TAKE_PTR(list->symbols));
    list->n_symbols = 0;
    buffer_done(&list->texts);
    u64map_done(&list->seen);
}

static uint64_t symbol_key(const Symbol *symbol) {
    return u64_hash(u64_hash(u64_hash(symbol->start) + symbol->size) + symbol->since);
}

bool symbol_list_has(const SymbolList *list, const Symbol *symbol) {
    return u64map_get(&list->seen, symbol_key(symbol));
}

void symbol_list_add(SymbolList *list, const Symbol *symbol) {
    if (symbol_list_has(list, symbol))
        return;
    u64map_put(&list->seen, symbol_key(symbol), true);

    *ARRAY_APPEND(list->symbols, list->n_symbols) = *symbol;
    buffer_put_string(&list->texts, symbol->name);
    buffer_put_string(&list->texts, symbol->module ?: "");
}

static int symbol_compare(const void *a, const void *b) {
    return CMP(((const Symbol *)a)->start, ((const Symbol *)b)->start);
}

void symbol_list_put(SymbolList *list, const SymbolTable *heading, Buffer *notes) {
    Cursor texts = {.at = list->texts.data, .left = list->texts.size};
    SymbolTable table = *heading;

    if (list->n_symbols == 0)
        return;
    for (size_t i = 0; i < list->n_symbols; i++) {
        list->symbols[i].name = cursor_string(&texts);
        list->symbols[i].module = cursor_string(&texts);
    }
    qsort(list->symbols, list->n_symbols, sizeof(Symbol), symbol_compare);
    table.symbols = list->symbols;
    table.n_symbols = list->n_symbols;
    symbol_table_put(notes, &table);
    list->n_symbols = list->texts.size = 0;
}
