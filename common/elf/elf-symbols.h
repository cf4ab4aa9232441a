#pragma once

/* The code symbols of one ELF symbol table, found by address. A recorder asks for a few every
 * second, and a pass over a large table takes a millisecond. The index takes 8 bytes a symbol, and
 * spares a search from touching the file but for its answer. */

#include "common/elf/elf-file.h"
#include "common/range.h"

typedef struct ElfSymbol {
    GElf_Sym symbol;
    const char *name; /* leads into the file; nullptr if there is no symbol */
} ElfSymbol;

typedef struct ElfSymbols ElfSymbols;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. A file without that table gives an empty one. */
ElfSymbols *elf_symbols_new(Elf *elf, uint32_t type);
void elf_symbols_free(ElfSymbols *symbols);

/* Replaces `*best` with any better symbol for the address. One that has no size covers its first
 * byte. */
void elf_symbols_find(const ElfSymbols *symbols, uint64_t address, ElfSymbol *best);

/* The stretch of a symbol around the address that holds no other. Whoever remembers an answer for
 * all of a symbol would never find those nested in it. Symbols without a size divide only one
 * without a name. */
Range elf_symbols_own_part(const ElfSymbols *symbols, const GElf_Sym *symbol, uint64_t address);
