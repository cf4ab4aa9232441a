#pragma once

/* Counts, beside a recording, what topdown needs, and writes it into the notes. */

#include <jansson.h>

#include "common/buffer.h"
#include "config/sampling.h"

typedef struct TopdownMeter TopdownMeter;

/* Counts for the sampling's CPUs, cgroup, unit or pids, or for `command` from its exec if that is
 * not 0. A host with no mechanism is no failure: the plan then gives the reason. `recording`
 * is a name for the plans, which must outlive the meter, or nullptr.
 *
 * Opening thousands of counters takes a while, so unless there is a command, a thread does that
 * while the caller goes on. The meter fits its groups around the samplers that run by then. */
int topdown_meter_new(const Sampling *sampling, const char *recording, pid_t command,
                      TopdownMeter **ret, Error *error);
void topdown_meter_free(TopdownMeter *meter);
DEFINE_CLEANUP(TopdownMeter *, topdown_meter_free)

/* Reads the tables as a meter would, and counts nothing. The digest is of what it would use. */
int topdown_meter_check(const Sampling *sampling, uint64_t *ret_digest, Error *error);

/* A line for each metric of the sampling's that the first PMU cannot give. */
char *const *topdown_meter_complaints(const TopdownMeter *meter);

/* For recordings that run all day. To let groups take turns, the kernel interrupts every CPU at
 * each tick, even an idle one. Where they have to, the meter then counts about one second in ten.
 */
void topdown_meter_allow_rests(TopdownMeter *meter);

/* Returns 1 once the counters run, 0 if the host has none, or why they could not be opened. */
int topdown_meter_wait(TopdownMeter *meter, Error *error);

/* Once at the start of each window. */
void topdown_meter_put_plan(TopdownMeter *meter, Buffer *notes);

/* About once a second, and with `last` at the end of each window or for a dump. An old meter reads
 * less often than it is asked to, unless `last` is set. */
void topdown_meter_put_reading(TopdownMeter *meter, uint64_t time, bool last, Buffer *notes);

/* Level 1 of the latest reading, as shares of 1: {"cpu": {"frontend_bound": 0.31, ...}}. What has
 * no data is left out. */
json_t *topdown_meter_shares(TopdownMeter *meter);
