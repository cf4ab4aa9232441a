#pragma once

/* A ring on each CPU for the messages of a BPF program. They are perf rings, so they take their
 * place in the merge, and wake nobody until they fill up. */

#include "collectors/bpf/layout.h"
#include "collectors/sampler/tap.h"

typedef struct Outlet Outlet;

typedef struct OutletConfig {
    Merge *merge;
    int map_fd;     /* the program's perf event array, */
    uint32_t first; /* and the index of CPU 0 in it */
    size_t ring_size;
    bool kernel_frames; /* as the record's chain */

    /* The record tells of the task that was running. */
    void (*handle)(void *userdata, Record *record, const Message *message);
    void *userdata;
} OutletConfig;

/* A perf event array with room for this many outlets. */
int outlet_map_new(unsigned n_outlets);

int outlet_open(const OutletConfig *config, const CpuSet *online, Outlet **ret, Error *error);
void outlet_free(Outlet *outlet);

/* For following CPUs, and for its totals. */
Tap *outlet_tap(Outlet *outlet);
