#pragma once

/* A sample as the reports see it. What costs time is worked out only when asked for. */

#include "analysis/key.h"
#include "analysis/replay.h"

/* The file that a sample comes from. */
typedef struct Source {
    const char *path;
    const PerfHeader *header;
    const Buffer *notes;
    Namer *namer;
    Replay *replay; /* nullptr until the records are read */
    json_t *identity;
    TextId host, recording;
    U64Map numbers, times, labels; /* texts, once they are made */
} Source;

typedef enum SampleState {
    STATE_RUNNING,
    STATE_SLEEPING,
    STATE_RUNNABLE, /* waiting for a CPU */
    STATE_COUNT,
} SampleState;

typedef struct Sample {
    Source *source;
    const Record *record;
    uint32_t event; /* its index in the scan */
    SampleState state;
    uint64_t weight;
    uint64_t time; /* on the wall clock, if the source has one */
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

/* For a key that is per file. */
TextId source_value(Source *source, const Key *key);

static inline TextId sample_state_text(SampleState state) {
    return TEXT_RUNNING + state;
}

/* Also sets `self`. */
Stack sample_stack(Sample *sample);

/* For a key that is not per frame. */
TextId sample_value(const Sample *sample, const Key *key);
