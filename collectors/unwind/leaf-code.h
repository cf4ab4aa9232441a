#pragma once

/* arm64's vDSO has no unwind tables, and its functions keep no frame record. A walk by frame
 * pointers would skip their callers, so they are recognised by their instructions. */

#include <libelf.h>
#include <stdint.h>

#include "common/range.h"

#define LEAVES_MAX 8

/* Exported arm64 functions that call nothing and leave the stack pointer alone. Returns how many.
 */
size_t leaf_code_find(Elf *elf, Range ret[static LEAVES_MAX]);
