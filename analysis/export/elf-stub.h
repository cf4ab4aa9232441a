#pragma once

#include "common/perfdata/symbols.h"

/* Appends the least ELF file from which perf takes names: the build id, the headers of the code
 * but not the code, and a symbol table. Every symbol must have a name. */
void elf_stub_put(const SymbolTable *table, Buffer *into);
