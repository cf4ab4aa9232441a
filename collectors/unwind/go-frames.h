#pragma once

/* Go's own table of frame sizes. Stripping keeps it, it knows the functions that frame pointers
 * would skip, and it marks those that change stacks. */

#include "collectors/unwind/row.h"
#include "common/macro.h"

/* All zeros is a table that covers nothing. */
typedef struct GoFrames {
    const uint8_t *table;
    size_t size;
    uint64_t text, n_functions, functions_at, names_at, deltas_at;
    uint8_t quantum, flags_at;
} GoFrames;

/* `table` is the section .gopclntab, of Go 1.18 or later; the other two describe .text. */
GoFrames go_frames_open(const void *table, size_t size, uint64_t text, uint64_t text_size);

bool go_frames_find_row(const GoFrames *go, uint64_t address, UnwindRow *ret, uint64_t *ret_end);
