#pragma once

/* Which recording a sample came from, and under which labels. A file's first NOTE_IDENTITY speaks
 * for all its samples, except where a merge has left a NOTE_ORIGIN. */

#include "common/perfdata/notes.h"
#include "common/u64map.h"

typedef struct Origin {
    uint64_t time; /* from which it holds, until the event's next */
    size_t event;
    json_t *identity; /* has "recording" and "labels" */
} Origin;

typedef struct Origins {
    json_t *first; /* nullptr if the file does not say */
    Origin *later; /* in time order */
    size_t n_later;
} Origins;

Origins origins_load(const Buffer *notes, size_t n_events);
void origins_done(Origins *origins);

/* What a merge has said so far. All zeros is nothing. */
typedef struct OriginTrail {
    json_t *first;
    U64Map latest; /* by event */
} OriginTrail;

/* Appends a NOTE_ORIGIN if this is news. For each event, call it in time order. */
void origin_trail_add(OriginTrail *trail, const Origin *origin, Buffer *notes);
void origin_trail_done(OriginTrail *trail);
