#pragma once

/* The names that mean the same on every CPU: "cycles", "cpu-clock", "LLC-load-misses". */

#include <linux/perf_event.h>

#include "common/macro.h"

/* Sets the type and config of `attr` if the name, in any letter case, is one of them. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);

/* Of the cache events, only the usual ones. */
char **generic_event_names(void);
