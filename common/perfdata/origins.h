#pragma once

/* Which recording a sample came from, and under which labels. A file's first NOTE_IDENTITY speaks
 * for all its samples, except where a merge has left a NOTE_ORIGIN. */

#include "common/perfdata/notes.h"

typedef struct Origin {
    uint64_t time; /* from which it holds, until the event's next */
    size_t event;
    json_t *identity; /* has "recording" and "labels" */
} Origin;

/* All zeros is none. */
typedef struct Origins {
    json_t *first; /* nullptr if the file does not say */
    Origin *later;
    size_t n_later;
} Origins;

/* They come in time order. */
Origins origins_load(const Buffer *notes, size_t n_events);
void origins_done(Origins *origins);

/* The identity of an event's samples at that time. */
json_t *origins_find(const Origins *origins, size_t event, uint64_t time);

/* In any order. Takes a reference of its own. */
void origins_add(Origins *origins, Origin origin);

/* Appends a NOTE_ORIGIN for each that changes anything. */
void origins_put(Origins *origins, Buffer *notes);
