#pragma once

/* Which samples count. A sample must pass every filter, and a filter passes what matches any of its
 * patterns. All zeros takes everything. */

#include "analysis/sample.h"
#include "common/range.h"

typedef struct Filter {
    Key key;
    char **patterns;
    U64Map ids;      /* pids or tids */
    U64Map verdicts; /* by TextId */
} Filter;

typedef struct Selection {
    Filter **filters;
    size_t n_filters;
    const char *event;               /* a pattern, or nullptr */
    uint64_t since_wall, until_wall; /* 0: no bound */
} Selection;

void selection_done(Selection *selection);

/* A label's pattern is NAME=PATTERN. */
int selection_add(Selection *selection, KeyKind kind, const char *pattern, Error *error);

static inline bool selection_has_span(const Selection *selection) {
    return selection->since_wall || selection->until_wall;
}

/* False if no sample of the file can pass. */
bool selection_takes_source(Selection *selection, Source *source);

/* Cuts a wait down to the span. An empty range is an instant. False if it lies outside. */
bool selection_clip(const Selection *selection, Range *time);

/* The filters' verdict. */
bool selection_takes(Selection *selection, Sample *sample);

/* The same text, also as reports escape it, or a match of the shell's wildcards. */
bool pattern_matches(const char *pattern, const char *text);
