#pragma once

#include <elf.h>

#include "common/macro.h"

typedef struct Architecture {
    char name[65]; /* as uname gives it; empty if a captured tree does not tell */
    uint32_t e_machine, e_flags;
} Architecture;

/* That of the host below the current sysroot. */
Architecture architecture_detect(void);

/* What hwloc-gather-topology kept of uname in a captured tree: "HostName", "OSRelease". */
char *captured_uname_field(const char *key);
