#pragma once

/* All that a perf.data file holds besides its records and notes. */

#include <linux/perf_event.h>

#include "common/buffer.h"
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
} PerfHeader;

void perf_header_done(PerfHeader *header);
