#pragma once

/* The first pass of a merge reads only headers: which sources matter, in what order, and which
 * event of the new file each of theirs becomes. */

#include "common/perfdata/finisher.h"
#include "common/perfdata/reader.h"

typedef struct Source {
    const char *path;
    Reader *reader; /* stays open if it could not be opened a second time */

    /* All on the samples' clock. */
    uint64_t since, until; /* what is kept of it; `until` is left out */
    uint64_t start, end;   /* the part of that which it covers */
    uint64_t first_sample, last_sample;
    bool has_waits;

    char *recording;
    uint64_t recording_length; /* of all its sources together */
    PerfEvent *events;         /* without ids */
    size_t n_events;
    size_t first_id; /* where its events are in the plan's `ids` */
} Source;

/* Set the first two members; the rest starts as zeros. */
typedef struct Plan {
    const FinishOptions *options;
    bool several; /* so one that cannot be read is left out */

    Source *sources;
    size_t n_sources;

    /* The first source, which describes the host. Unless tacho recorded it, it is the only one and
     * its records pass unchanged. */
    Reader *model;
    const char *model_path;
    bool foreign;

    /* Of the new file, less what the model gives. An event's id is its index plus one. */
    PerfHeader header;
    uint64_t *ids;
    size_t n_ids;
} Plan;

/* Returns 1, or 0 after a warning that the source is left out. */
int plan_open(const Plan *plan, const char *path, Reader **ret, Error *error);

/* Takes the reader and borrows the path. */
int plan_add(Plan *plan, const char *path, Reader *taken, Error *error);

/* Sorts the sources and joins their events. */
int plan_complete(Plan *plan, Error *error);

/* A step of the above. Each recording's sources must be together and in time order. */
int plan_join_events(Plan *plan, Error *error);

void plan_close(const Plan *plan, Source *source);
void plan_done(Plan *plan);

/* False if nothing is left of the span. */
bool span_clip(PerfSpan *span, uint64_t since, uint64_t until);

void finish_warn(const FinishOptions *options, const char *format, ...) _printf_(2, 3);
