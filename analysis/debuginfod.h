#pragma once

/* Asks the servers in DEBUGINFOD_URLS. The library brings curl and TLS with it, so it is loaded
 * only at the first request, and never into the daemon. */

#include "common/perfdata/build-id.h"

typedef struct Debuginfod Debuginfod;

typedef enum DebuginfodKind {
    DEBUGINFOD_DEBUG,
    DEBUGINFOD_PROGRAM,
} DebuginfodKind;

/* nullptr, which finds nothing, unless the user has named a server. */
Debuginfod *debuginfod_new(void);
void debuginfod_free(Debuginfod *debuginfod);

/* The path of the file in the library's cache, or nullptr. */
char *debuginfod_fetch(Debuginfod *debuginfod, DebuginfodKind kind, const BuildId *id);
