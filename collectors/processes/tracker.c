#include "collectors/processes/tracker.h"

#include <malloc.h>

#include "collectors/processes/process-scan.h"
#include "collectors/processes/procfs.h"
#include "common/alloc.h"
#include "common/clock.h"

/* About 250 new processes. */
#define TASK_RING_SIZE (256 * KIB)

static void tracker_handle(void *userdata, Record *record, size_t event) {
    Tracker *tracker = userdata;

    tracker->changed = MAX(tracker->changed, record->time);
    switch (record->type) {
    case PERF_RECORD_CGROUP:
        cgroup_names_add(&tracker->cgroups, record->cgroup.id, record->cgroup.path);
        break;
    case PERF_RECORD_KSYMBOL:
        kernel_code_apply(tracker->kernel, record);
        break;
    case PERF_RECORD_LOST:
        tracker->n_lost += record->lost;
        break;
    case RECORD_RING_FULL:
        process_table_doubt(&tracker->processes, clock_now());
        break;
    default:
        process_table_apply(&tracker->processes, record);
    }
}

typedef struct Foresight {
    const struct perf_event_attr *attr;
    pid_t pid;
    void (*visit)(void *state, const Record *record);
    void *state;
} Foresight;

static void foresight_decode(void *userdata, const struct perf_event_header *bytes) {
    const Foresight *foresight = userdata;
    Record record = {.type = bytes->type};

    /* Records about a task start with its pid, which spares decoding most of them. */
    if (bytes->type == RECORD_RING_FULL || (*(const pid_t *)(bytes + 1) == foresight->pid &&
                                            record_decode(bytes, foresight->attr, &record) == 0))
        foresight->visit(foresight->state, &record);
}

static void tracker_foresee(void *userdata, pid_t pid,
                            void (*visit)(void *state, const Record *record), void *state) {
    Tracker *tracker = userdata;
    Foresight foresight = {&tracker->events.events[0].attr, pid, visit, state};

    merge_foresee(tracker->merge, foresight_decode, &foresight);
}

static void tracker_wait(void *userdata) {
    merge_spill(userdata);
}

Tracker *tracker_new(Merge *merge) {
    Tracker *tracker = NEW(Tracker, 1);

    tracker->merge = merge;
    tracker->binaries = binary_set_new(tracker_wait, merge);
    tracker->kernel = kernel_code_new();
    kernel_code_prepare(tracker->kernel, tracker_wait, merge);
    tracker->processes = (ProcessTable){
        .binaries = tracker->binaries,
        .foresee = tracker_foresee,
        .userdata = tracker,
        .swept = clock_now(),
    };

    Event *event = ARRAY_APPEND(tracker->events.events, tracker->events.n_events);
    event->name = xstrdup("process tracking");
    event->attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .cgroup = 1,
        .ksymbol = 1,
    };
    tap_prepare_attr(&event->attr);
    return tracker;
}

void tracker_free(Tracker *tracker) {
    if (!tracker)
        return;

    tap_free(tracker->host);
    event_list_done(&tracker->events);
    cgroup_names_done(&tracker->cgroups);
    process_table_done(&tracker->processes);
    kernel_code_free(tracker->kernel);
    binary_set_free(tracker->binaries);
    free(tracker);
}

/* The records start before /proc is read, so that nothing can happen unseen in between. */
static int tracker_open(Tracker *tracker, const TapTarget *target, const CpuSet *online, Tap **ret,
                        Error *error) {
    TapConfig config = {
        .events = &tracker->events,
        .target = {.tids = target->tids, .n_tids = target->n_tids, .on_exec = target->on_exec},
        .ring_size = TASK_RING_SIZE,
        .task_records = true,
        .handle = tracker_handle,
        .userdata = tracker,
    };

    int r = tap_open(tracker->merge, &config, online, ret, error);
    if (r < 0)
        return r;

    tap_enable(*ret);
    tracker->changed = clock_now();
    process_table_doubt(&tracker->processes, clock_now());
    return 0;
}

int tracker_follow_host(Tracker *tracker, const CpuSet *online, Error *error) {
    _cleanup_(pid_list_done) PidList processes = {};
    _cleanup_(tap_freep) Tap *tap = nullptr;

    if (tracker->host)
        return 0;

    int r = tracker_open(tracker, &(TapTarget){}, online, &tap, error);
    if (r < 0)
        return r;

    r = procfs_list_processes(&processes);
    if (r < 0)
        return error_set(error, r, "cannot list /proc: %m; mount it");

    for (size_t i = 0; i < processes.n_pids; i++) {
        process_table_scan(&tracker->processes, processes.pids[i]);
        merge_spill(tracker->merge);
    }
    cgroup_names_refresh(&tracker->cgroups);
    malloc_trim(0);

    tracker->host = TAKE_PTR(tap);
    return 0;
}

int tracker_follow_threads(Tracker *tracker, const TapTarget *target, const CpuSet *online,
                           Tap **ret, Error *error) {
    int r = tracker_open(tracker, target, online, ret, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < target->n_tids; i++) {
        const Thread *thread = process_table_find_thread(&tracker->processes, target->tids[i]);

        if (!thread || thread->process->scanned <= tracker->processes.lost_until)
            process_table_scan(&tracker->processes, target->tids[i]);
    }
    return 0;
}

void tracker_advance(Tracker *tracker, uint64_t time) {
    process_table_sweep(&tracker->processes, time);
    process_table_reap(&tracker->processes, time);
    if (tracker->host)
        cgroup_names_refresh(&tracker->cgroups);
}
