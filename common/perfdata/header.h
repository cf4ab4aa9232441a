#pragma once

/* All that a perf.data file holds besides its records and notes. */

#include <linux/perf_event.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/host-info.h"
#include "common/perfdata/build-id.h"

typedef struct PerfEvent {
    struct perf_event_attr attr;
    char *name;
    uint64_t *ids;
    size_t n_ids;
    uint32_t group_size; /* of the group that it leads, itself included; otherwise 0 */
} PerfEvent;

typedef struct PerfBinary {
    char *path;
    BuildId build_id;
    bool kernel; /* the kernel or a module */
} PerfBinary;

/* A stretch of time that was recorded without a break. Each has its own wall-clock time, since that
 * clock may be stepped between two windows. */
typedef struct PerfSpan {
    uint64_t since, until;
    uint64_t since_wall;
} PerfSpan;

/* A shorter break, or a smaller step of the wall clock, is only the noise of reading two clocks. */
#define SPAN_SLACK (20 * NSEC_PER_MSEC)

/* A sample of these is a wait, which lasted its period and ended at its time. */
#define EVENT_SLEEPING "offcpu-time"
#define EVENT_RUNNABLE "runqueue-time"

static inline uint64_t perf_span_until_wall(const PerfSpan *span) {
    return span->since_wall + (span->until - span->since);
}

typedef struct PerfHeader {
    HostInfo host;
    char *version;
    char **command_line;

    PerfEvent *events;
    size_t n_events;
    PerfBinary *binaries;
    size_t n_binaries;
    Buffer tracing_data;

    uint64_t first_sample, last_sample;

    /* One instant on the wall clock and on the samples' clock; zeros if unknown. */
    uint64_t reference_wall, reference_time;

    /* Filled in by the reader. Only tacho's files have spans; they are in time order. */
    PerfSpan *spans;
    size_t n_spans;
    bool compressed;
} PerfHeader;

void perf_header_done(PerfHeader *header);

void perf_header_add_event(PerfHeader *header, const PerfEvent *event);
void perf_header_add_binary(PerfHeader *header, const PerfBinary *binary);

/* Sorts the spans, and makes one of those that touch. */
void perf_header_join_spans(PerfHeader *header);

/* The wall-clock time of an instant on the samples' clock; 0 if the file does not tell. */
uint64_t perf_header_wall(const PerfHeader *header, uint64_t time);

/* Whether tacho made the recording, rather than only converted it or never saw it. */
bool perf_header_is_ours(const PerfHeader *header);

bool perf_event_is_wait(const PerfEvent *event);
