#pragma once

/* Tells cheaply whether a CPU or a module can have gone or come. The kernel counts the uevents that
 * announce them, and a suspend takes CPUs away without any. All zeros is a new watch. */

#include "common/macro.h"

typedef struct Hotplug {
    bool opened;
    int fd;
    char uevents[24];   /* their count, as text */
    uint64_t suspended; /* for how long in all */
} Hotplug;

/* Since the previous call. True at the first, and where there is no telling. */
bool hotplug_happened(Hotplug *hotplug);
void hotplug_done(Hotplug *hotplug);
