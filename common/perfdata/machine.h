#pragma once

/* Finds the ELF machine of a file that has no E_MACHINE. Both return EM_NONE if they cannot tell.
 */

#include "common/macro.h"

/* `arch` is what uname gave. */
uint32_t machine_from_arch(const char *arch);

/* Library folders and dynamic linkers are named after their architecture. */
uint32_t machine_from_path(const char *path);
