#pragma once

/* Names that a recording lacks, from files that have the same build id. */

#include <stdio.h>

#include "common/perfdata/symbols.h"

typedef struct SymbolSearch SymbolSearch;

typedef struct SoughtBinary {
    const BuildId *build_id;
    const char *path;            /* on the recorded host, or nullptr */
    const SymbolTable *recorded; /* or nullptr */
} SoughtBinary;

typedef struct FoundFunction {
    uint64_t start;   /* counted as the question was */
    const char *name; /* "" if only the extent is known; lasts as long as the search */
} FoundFunction;

/* Opens the kallsyms of the reading machine if it runs this kernel. Otherwise nullptr. */
typedef FILE *OpenLiveKallsyms(const BuildId *kernel);

SymbolSearch *symbol_search_new(char *const *folders, OpenLiveKallsyms *open_live);
void symbol_search_free(SymbolSearch *search);

/* These find nothing if `search` is nullptr. */
bool symbol_search_binary(SymbolSearch *search, const SoughtBinary *binary, uint64_t offset,
                          FoundFunction *ret);

/* `offset` counts from the symbol `anchor`, since the kernel moves at each boot. */
bool symbol_search_kernel(SymbolSearch *search, const BuildId *build_id, const char *anchor,
                          uint64_t offset, FoundFunction *ret);
