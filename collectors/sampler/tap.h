#pragma once

/* Events held open on each CPU of a set, with one ring a CPU that feeds a merge. It follows CPUs
 * that go and come. */

#include "collectors/pmu/event.h"
#include "collectors/sampler/merge.h"
#include "common/perfdata/record.h"

typedef struct Tap Tap;

/* Whom the events follow. */
typedef struct TapTarget {
    const CpuSet *cpus; /* nullptr or empty: all */
    const pid_t *tids;  /* these threads and those they start; none: the whole host */
    size_t n_tids;
    const char *cgroup; /* or nullptr */
    bool on_exec;       /* the threads' next exec enables the events */
} TapTarget;

/* When a ring makes the merge's descriptor readable. The kernel goes by the bytes written, whether
 * or not they have been taken meanwhile. */
typedef enum TapWake {
    TAP_WAKE_EARLY, /* each quarter of its size */
    TAP_WAKE_LATE,  /* each five eighths, for one that takes seconds to fill */
    TAP_WAKE_AT_ONCE,
} TapWake;

typedef struct TapConfig {
    const EventList *events; /* the attributes that all taps share are added to these */
    TapTarget target;
    size_t ring_size; /* a power of two; halved until it fits the limit on locked memory */
    TapWake wake;
    bool task_records;

    /* `event` indexes `events`. The first, which is optional, sees each descriptor once it is open.
     */
    int (*opened)(void *userdata, int cpu, size_t event, int fd, Error *error);
    void (*handle)(void *userdata, Record *record, size_t event);
    void *userdata;
} TapConfig;

typedef struct TapTotals {
    uint64_t ring_bytes, shed_stacks, dropped;
} TapTotals;

/* Sets what rings and the merge rely on: the sample's fixed fields, the trailer and the clock. */
void tap_prepare_attr(struct perf_event_attr *attr);

/* The events start disabled. What the config points to must outlive the tap. */
int tap_open(Merge *merge, const TapConfig *config, const CpuSet *online, Tap **ret, Error *error);
void tap_free(Tap *tap);
DEFINE_CLEANUP(Tap *, tap_free)

void tap_enable(Tap *tap);

void tap_disable(Tap *tap);

/* Asks the kernel for the losses that no LOST record has told of, which costs each CPU an
 * interrupt. A disabled tap whose ring ended up full hands them over as such a record. Any others
 * are samples that the kernel dropped for reasons of its own, and go into the totals. */
void tap_settle(Tap *tap);

/* The CPUs on which a tap of the whole host still runs. A CPU that was away, however briefly, has
 * lost all its events but those of tasks. Each that is not in the set yet costs two interrupts. */
void tap_add_steady_cpus(const Tap *tap, CpuSet *cpus);

/* Those on which it ran at some time since the previous drain, which costs nothing to tell. */
void tap_add_heard_cpus(const Tap *tap, CpuSet *cpus);

/* Call these after a drain. They return 1 if some CPU went unrecorded since the previous call. The
 * first follows a change in the online CPUs, and the second a cgroup that was made anew. The third
 * finds pinned events that have lost their counter, and retries CPUs that were not ready. */
int tap_follow_cpus(Tap *tap, const CpuSet *online, Error *error);
int tap_follow_cgroup(Tap *tap, const CpuSet *online, Error *error);
int tap_revive(Tap *tap, Error *error);

/* Adds to `totals` what has accrued since the previous call. */
void tap_take_totals(Tap *tap, TapTotals *totals);
