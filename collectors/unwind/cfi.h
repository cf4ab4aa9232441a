#pragma once

#include <elfutils/libdw.h>

#include "collectors/unwind/row.h"
#include "common/macro.h"

/* The DWARF rule at `address` as a row, and where it stops holding. False if there is none. */
bool cfi_find_row(Dwarf_CFI *cfi, uint64_t address, UnwindRow *ret, uint64_t *ret_end);

/* The rule of a function that has called nothing, and has pushed this many bytes. */
UnwindRow leaf_row(int32_t pushed);
