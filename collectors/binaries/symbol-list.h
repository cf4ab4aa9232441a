#pragma once

/* Symbols on their way into a note. All zeros is an empty list. */

#include "common/perfdata/symbols.h"
#include "common/u64map.h"

typedef struct SymbolList {
    Symbol *symbols;
    size_t n_symbols;
    Buffer texts; /* the name and module of each; the symbols' own pointers are stale */
    U64Map seen;  /* by hash, all that were ever added */
} SymbolList;

void symbol_list_done(SymbolList *list);

/* Whether one of that start, size and time has ever been added. */
bool symbol_list_has(const SymbolList *list, const Symbol *symbol);

/* Copies the symbol, unless it has. */
void symbol_list_add(SymbolList *list, const Symbol *symbol);

/* Appends a note with those that were added since the last call, if any. */
void symbol_list_put(SymbolList *list, const SymbolTable *heading, Buffer *notes);
