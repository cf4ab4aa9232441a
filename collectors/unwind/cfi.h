#pragma once

#include <elfutils/libdw.h>

#include "collectors/unwind/row.h"
#include "common/macro.h"
#include "common/range.h"

/* The DWARF rule at `address` as a row, and where it holds. False if there is none. The start can
 * be too early: libdw gives that of the state which the rule was restored from. */
bool cfi_find_row(Dwarf_CFI *cfi, uint64_t address, UnwindRow *ret, Range *ret_range);

/* The rule of a function that has called nothing, and has pushed this many bytes. */
UnwindRow leaf_row(int32_t pushed);
