#pragma once

/* Which function of an ELF file holds an address. */

#include "common/elf/elf-symbols.h"
#include "common/elf/go-table.h"

/* Longer names are cut. */
#define FUNCTION_NAME_MAX 8192

typedef struct ElfFunction {
    uint64_t address;     /* the question, as the file's symbols count */
    uint64_t start, size; /* a size of 0: nothing is known */
    const char *name;     /* "" if only the extent is known; leads into the file */
    bool stub;            /* a PLT entry that jumps to `name` */
} ElfFunction;

/* In the order in which they are asked. */
typedef enum SymbolSource {
    SOURCE_DEBUG,
    SOURCE_OWN,
    SOURCE_DYNAMIC,
    SOURCE_MINI,
    N_SOURCES,
} SymbolSource;

/* Both files are borrowed, and either may be nullptr. The rest starts as zeros. */
typedef struct ElfFunctions {
    Elf *elf, *debug;

    /* Each of these is opened when it is first needed. */
    ElfSymbols *tables[N_SOURCES];
    bool go_opened, unpacked;
    GoTable go;
    Buffer mini_image; /* MiniDebugInfo */
    Elf *mini;
} ElfFunctions;

void elf_functions_done(ElfFunctions *functions);

ElfFunction elf_functions_find(ElfFunctions *functions, uint64_t address);

/* Appends the name as reports show it, and a NUL. */
void elf_function_put_name(const ElfFunction *function, Buffer *into);

/* Steps of the search. These return whether they filled `function` in. */
bool elf_extent_find(Elf *elf, ElfFunction *function);

/* A stub for a function that a resolver picks gets no name, but that resolver's address. */
bool elf_plt_find(Elf *elf, ElfFunction *function, uint64_t *ret_resolver);
