#pragma once

/* Go's own table of functions, .gopclntab, of Go 1.18 or later. Stripping keeps it. */

#include "common/elf/elf-file.h"

/* All zeros is a table that covers nothing. */
typedef struct GoTable {
    Cursor bytes;
    uint64_t text, n_functions, functions_at, names_at, deltas_at;
    uint8_t quantum, flags_at;
} GoTable;

typedef struct GoFunction {
    uint64_t start, end;
    const char *name;
    uint8_t flags;
    Cursor frame_sizes; /* empty for C code that Go's linker took in */
} GoFunction;

GoTable go_table_open(Elf *elf);

/* The other two describe .text. */
GoTable go_table_parse(Cursor bytes, uint64_t text, uint64_t text_size);

bool go_table_find(const GoTable *go, uint64_t address, GoFunction *ret);
