#pragma once

/* Some code moves to another frame or stack piece by piece, while its table still describes the
 * old one. A walk from there would take stale words for return addresses, so such code is known by
 * its instructions. */

#include "collectors/unwind/row.h"
#include "common/cursor.h"

/* `code` is what the rule covers, within the file. Returns how many bytes of that it is right for.
 */
size_t torn_code_find(const UnwindRow *row, Cursor code, Cursor file);
