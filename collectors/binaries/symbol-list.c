#include "collectors/binaries/symbol-list.h"

#include "common/alloc.h"

static void symbol_list_clear(SymbolList *list) {
    for (size_t i = 0; i < list->n_symbols; i++) {
        free((char *)list->symbols[i].name);
        free((char *)list->symbols[i].module);
    }
    free(TAKE_PTR(list->symbols));
    list->n_symbols = 0;
}

void symbol_list_done(SymbolList *list) {
    symbol_list_clear(list);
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

    Symbol *copy = ARRAY_APPEND(list->symbols, list->n_symbols);
    *copy = *symbol;
    copy->name = xstrdup(symbol->name);
    copy->module = symbol->module && *symbol->module ? xstrdup(symbol->module) : nullptr;
}

static int symbol_compare(const void *a, const void *b) {
    return CMP(((const Symbol *)a)->start, ((const Symbol *)b)->start);
}

void symbol_list_put(SymbolList *list, const SymbolTable *heading, Buffer *notes) {
    SymbolTable table = *heading;

    if (list->n_symbols == 0)
        return;
    qsort(list->symbols, list->n_symbols, sizeof(Symbol), symbol_compare);
    table.symbols = list->symbols;
    table.n_symbols = list->n_symbols;
    symbol_table_put(notes, &table);
    symbol_list_clear(list);
}
