#pragma once

/* Keeps what samples refer to up to date: processes, cgroups and the kernel's code. Its records
 * have rings of their own, so that a flood of samples cannot push them out. */

#include "collectors/binaries/kernel.h"
#include "collectors/processes/cgroup-names.h"
#include "collectors/processes/process-table.h"
#include "collectors/sampler/tap.h"

typedef struct Tracker {
    Merge *merge;
    BinarySet *binaries;
    KernelCode *kernel;
    ProcessTable processes;
    CgroupNames cgroups;

    EventList events;
    Tap *host; /* nullptr until the whole host is followed */
    uint64_t n_lost;
    uint64_t changed; /* the time of the latest record */
} Tracker;

Tracker *tracker_new(Merge *merge);
void tracker_free(Tracker *tracker);

/* Follows every process from now on, if it does not already. */
int tracker_follow_host(Tracker *tracker, const CpuSet *online, Error *error);

/* Follows some threads and those they start, for as long as the caller keeps the tap. This needs no
 * more privilege than sampling them does. */
int tracker_follow_threads(Tracker *tracker, const TapTarget *target, const CpuSet *online,
                           Tap **ret, Error *error);

/* Call it after each drain, with the horizon. */
void tracker_advance(Tracker *tracker, uint64_t time);
