#pragma once

/* Where the time went, and what changed. docs/analysis.md describes the JSON. */

#include "analysis/tally.h"

typedef struct ReportOptions {
    KeyList keys;
    const char *callers_of; /* in place of keys */
    size_t callers_depth;
    RowOrder order;
    size_t limit; /* rows at the top level; 0: all, at every level */
} ReportOptions;

int report_make(Scan *scan, const ReportOptions *options, json_t **ret, Error *error);

/* Takes one key. The scans share a namer. */
int diff_make(Scan *before, Scan *after, const ReportOptions *options, json_t **ret, Error *error);

static inline double percent_of(uint64_t part, uint64_t whole) {
    return whole > 0 ? 100 * (double)part / (double)whole : 0;
}
