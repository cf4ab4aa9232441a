#pragma once

/* What perf.data has no place for. Notes only ever add to each other, so they can be written while
 * a window is open, and merged by keeping those of the wanted time. Their integers are
 * little-endian. */

#include <jansson.h>

#include "common/buffer.h"

typedef enum NoteType {
    NOTE_IDENTITY = 1, /* JSON: "recording", "labels", "stacks", "unwinder" */
    NOTE_REMARK = 2,   /* JSON: "kind", "message": a fallback, a change of rate, a trigger */
    NOTE_COUNTERS = 3, /* JSON: names and what each has gained since the previous such note */
    NOTE_SYMBOLS = 4,  /* symbols.h */
    NOTE_TOPDOWN_PLAN = 5,
    NOTE_TOPDOWN_READING = 6,
    NOTE_HEADER = 7, /* JSON: the parts of a PerfHeader that no feature holds */
    NOTE_ORIGIN = 8, /* origins.h */
} NoteType;

/* The kind of remark with which a recording says why it begins, or begins again. */
#define REMARK_STARTED "started"

/* One of these holds until the next. */
#define REMARK_RATE "rate"

typedef struct Note {
    NoteType type;
    uint64_t time; /* 0: holds for the whole file */
    const void *data;
    size_t size;
} Note;

void note_put(Buffer *notes, NoteType type, uint64_t time, const void *data, size_t size);
void note_put_json(Buffer *notes, NoteType type, uint64_t time, const json_t *value);

/* Start with `*offset` at 0. Returns 1 for a note, 0 at the end, -EBADMSG for damage. */
int note_next(const Buffer *notes, size_t *offset, Note *ret);

/* nullptr if the note is not JSON. */
json_t *note_to_json(const Note *note);

/* Adds the members of a NOTE_COUNTERS to the object `sums`. */
void note_sum_counters(const Note *note, json_t *sums);
void counters_sum(json_t *gains, json_t *sums);
