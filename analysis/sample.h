#pragma once

/* A sample as the reports see it. What costs time is worked out only when asked for. */

#include "analysis/key.h"
#include "analysis/replay.h"
#include "common/perfdata/origins.h"

/* An origin, with the texts that have been made of it. */
typedef struct Identity {
    const json_t *members;
    TextId recording;
    U64Map labels; /* by key */
} Identity;

/* The file that a sample comes from. */
typedef struct Source {
    const char *path;
    const PerfHeader *header;
    const Buffer *notes;
    Namer *namer;
    Replay *replay; /* nullptr until the records are read */
    TextId host;
    U64Map numbers, times; /* texts, once they are made */

    Origins origins;
    size_t n_origins_passed;
    Identity *identities; /* of the first origin and each later one */
    U64Map recordings;    /* theirs */
    Identity **current;   /* for each event */
} Source;

typedef enum SampleState {
    STATE_RUNNING,
    STATE_SLEEPING,
    STATE_RUNNABLE, /* waiting for a CPU */
    STATE_COUNT,
} SampleState;

typedef struct Sample {
    Source *source;
    Identity *identity;
    const Record *record;
    uint32_t event; /* its index in the scan */
    SampleState state;
    uint64_t weight;
    uint64_t time; /* on the wall clock, if the source has one */
    bool lasts;    /* a wait, for as many nanoseconds from `time` as it weighs */
    bool again;    /* a further part of a wait, which adds weight but no sample */
    Stack stack;   /* see sample_stack() */
    size_t self;   /* the frame that the sample is charged to */
} Sample;

/* Borrows all that it is given. */
void source_init(Source *source, const char *path, const PerfHeader *header, const Buffer *notes,
                 Namer *namer);
void source_done(Source *source);

static inline bool source_has_wall_clock(const Source *source) {
    return source->header->reference_wall || source->header->n_spans > 0;
}

static inline uint64_t source_time(const Source *source, uint64_t recorded) {
    return perf_header_wall(source->header, recorded) ?: recorded;
}

/* Brings `current` up to a sample's recorded time. Returns whether it has changed. */
bool source_advance(Source *source, uint64_t recorded);

/* For a key that is per origin. */
TextId source_value(Source *source, Identity *identity, const Key *key);

static inline TextId sample_state_text(SampleState state) {
    return TEXT_RUNNING + state;
}

/* Also sets `self`. */
Stack sample_stack(Sample *sample);

/* For a key that is not per frame. */
TextId sample_value(const Sample *sample, const Key *key);
