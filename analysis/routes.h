#pragma once

/* Which of a scan's events the samples of each of a file's events count for. */

#include "analysis/scan.h"

#define NO_EVENT UINT32_MAX

typedef struct Route {
    uint32_t events[2]; /* its own and the wall time, or NO_EVENT */
    SampleState state;
    bool in_wall;
} Route;

/* One for each event of the source, as its origins stand. Adds new events to the scan. */
Route *routes_make(Scan *scan, const Source *source);
