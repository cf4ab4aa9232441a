#pragma once

#include "collectors/pmu/event.h"

/* Appends an event for each tracepoint that the two shell patterns match. */
int tracepoint_find(const char *system, const char *name, EventList *into, Error *error);

/* Whether tracepoints can be used here at all. */
int tracepoint_check(Error *error);
