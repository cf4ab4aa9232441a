#pragma once

/* Rules from Go's own table of frame sizes. It knows the functions that frame pointers would skip,
 * and marks those that change stacks. */

#include "collectors/unwind/row.h"
#include "common/elf/go-table.h"

bool go_frames_find_row(const GoTable *go, uint64_t address, UnwindRow *ret, uint64_t *ret_end);
