#pragma once

/* Whose samples a recording keeps.
 *
 * Chosen processes are picked out of the whole host's samples where that is allowed: events on each
 * thread would take a descriptor for every thread and CPU, and race with threads being born. A unit
 * is picked out by the path of each sample's cgroup, which follows it through restarts with no gap.
 */

#include "collectors/processes/procfs.h"
#include "collectors/processes/tracker.h"
#include "config/sampling.h"

typedef struct Scope {
    Tracker *tracker;
    const Sampling *sampling;
    unsigned watcher;
    TapTarget target;   /* for the recording's own events */
    bool has_idle_task; /* in a pid namespace, tasks outside it have the same pid, 0 */

    /* Only where the events are on threads. */
    PidList threads;
    Tap *tracking;

    /* The latest cgroup that was checked against the unit. */
    uint64_t cgroup;
    bool cgroup_matches;
} Scope;

/* `watcher` is the recording's own number in the process table; `command` is a child that is about
 * to exec, or 0. */
int scope_open(Scope *scope, Tracker *tracker, const Sampling *sampling, unsigned watcher,
               pid_t command, const CpuSet *online, Error *error);
void scope_done(Scope *scope);

/* Threads born while the events were being opened may have been missed. */
bool scope_is_outdated(const Scope *scope);

/* Every chosen process has exited. */
bool scope_is_empty(const Scope *scope);

/* Some thread has exited, and the table is about to let go of it. */
bool scope_may_empty(const Scope *scope);

bool scope_has_sample(Scope *scope, const struct perf_event_attr *attr, const Record *sample);
