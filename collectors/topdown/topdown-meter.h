#pragma once

/* Counts, beside a recording, what topdown needs, and writes it into the notes. */

#include "common/buffer.h"
#include "config/sampling.h"

typedef struct TopdownMeter TopdownMeter;

/* Counts for the sampling's CPUs, cgroup, unit or pids, or for `command` from its exec if that is
 * not 0. A host with no mechanism is no failure: the plan then gives the reason. */
int topdown_meter_new(const Sampling *sampling, pid_t command, TopdownMeter **ret, Error *error);
void topdown_meter_free(TopdownMeter *meter);
DEFINE_CLEANUP(TopdownMeter *, topdown_meter_free)

/* Once at the start of each window. */
void topdown_meter_put_plan(TopdownMeter *meter, Buffer *notes);

/* About once a second, and with `last` at the end of each window. */
void topdown_meter_put_reading(TopdownMeter *meter, uint64_t time, bool last, Buffer *notes);
