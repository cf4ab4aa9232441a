#include <malloc.h>

#include "collectors/bpf/program.h"
#include "collectors/host/host.h"
#include "collectors/host/namespaces.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "daemon/recorder/recorder-private.h"

/* Flushing, and looking for trouble. Of the 2 s that kill -9 may take, this leaves one to name the
 * samples and write them. Even on a calm host, one can be the first in a file on a slow disk. */
#define TEND_INTERVAL NSEC_PER_SEC

/* A suspend that is called off takes CPUs away without a trace. */
#define CPU_CHECK_INTERVAL (5 * NSEC_PER_SEC)

/* Giving back to the system what the start, and then a burst, has left unused. */
#define SHED_DELAY (3 * NSEC_PER_SEC)
#define SHED_INTERVAL NSEC_PER_MINUTE
#define SHED_GROWTH (512 * KIB)

/* A large program that starts on a saturated host can keep the inspector busy for a minute. */
#define PATIENCE (500 * NSEC_PER_MSEC)

static_assert(RECORDINGS_MAX <= WATCHERS_MAX, "each recording has a bit in the process table");

/* A recording may be stopped meanwhile. */
#define RECORDING_FOREACH(recording, recorder)                                                     \
    for (Recording **slot = (recorder)->recordings, *(recording);                                  \
         slot < (recorder)->recordings + RECORDINGS_MAX; slot++)                                   \
        if (((recording) = *slot))

Recorder *recorder_new(sd_event *loop) {
    Recorder *recorder = NEW(Recorder, 1);

    recorder->loop = sd_event_ref(loop);
    return recorder;
}

static void recorder_close(Recorder *recorder) {
    pace_reset(&recorder->pace);
    sd_event_source_disable_unref(TAKE_PTR(recorder->timer));
    sd_event_source_disable_unref(TAKE_PTR(recorder->rings));
    merge_free(TAKE_PTR(recorder->merge));
    hotplug_done(&recorder->hotplug);
}

void recorder_free(Recorder *recorder) {
    if (!recorder)
        return;

    /* In this order, since the unwinder and the tracker's processes hold on to binaries. */
    kernel_unwinder_free(recorder->kernel_unwinder);
    known_code_free(recorder->known_code);
    unwinder_free(recorder->unwinder);
    tracker_free(recorder->tracker);
    recorder_close(recorder);
    sd_event_unref(recorder->loop);
    free(recorder);
}

void recorder_set_tick(Recorder *recorder, RecorderTick *tick, void *userdata) {
    recorder->tick = tick;
    recorder->tick_userdata = userdata;
}

void recorder_stay_prompt(Recorder *recorder) {
    recorder->prompt = true;
}

uint64_t recorder_cpu_time(Recorder *recorder) {
    return clock_read(CLOCK_PROCESS_CPUTIME_ID) + programs_run_time() +
           (recorder->tracker ? binary_set_cpu_time(recorder->tracker->binaries) : 0);
}

unsigned recorder_count_cpus(const Recorder *recorder) {
    return cpuset_count(&recorder->online);
}

/* Nothing is known of what processes did on a CPU that went unwatched. */
static void recorder_check_tracking(Recorder *recorder, int result, const Error *error) {
    if (result != 0) {
        process_table_doubt(&recorder->tracker->processes, clock_now());
        pace_reset(&recorder->pace);
    }
    if (result < 0)
        log_debug("%s", error->message);
}

void recorder_limit_patience(Recorder *recorder, bool limited) {
    unwinder_rows(recorder->unwinder)->deadline =
        limited && recorder->prompt ? clock_now() + PATIENCE : 0;
}

uint64_t recorder_drain(Recorder *recorder) {
    uint64_t now = clock_now();

    kernel_code_refresh(recorder->tracker->kernel);
    recorder_limit_patience(recorder, true);
    merge_drain(recorder->merge, now);
    tracker_advance(recorder->tracker, now);
    RECORDING_FOREACH(recording, recorder)
        output_advance(recording, now);
    recorder_limit_patience(recorder, false);
    return now;
}

static void recorder_follow_cpus(Recorder *recorder, const CpuSet *online) {
    Tap *host = recorder->tracker->host;
    Error error;

    if (cpuset_equal(online, &recorder->online))
        return;

    recorder->online = *online;
    pace_reset(&recorder->pace);
    if (host)
        recorder_check_tracking(recorder, tap_follow_cpus(host, online, &error), &error);
    RECORDING_FOREACH(recording, recorder)
        recording_follow_cpus(recording);
}

/* Asking a CPU means waiting for it, which a hypervisor can make long. So the regular check spares
 * those that have just sent samples: one that has stopped since is found by the next. */
static void recorder_find_steady_cpus(Recorder *recorder, bool regular, CpuSet *ret) {
    Tap *taps[RECORDING_TAPS_MAX];

    /* A ring that is younger than the others says nothing of them. */
    uint64_t n_rings = merge_count_added(recorder->merge);
    regular &= TAKE_VALUE(recorder->n_rings_checked, n_rings) == n_rings;

    *ret = (CpuSet){};
    RECORDING_FOREACH(recording, recorder)
        for (size_t i = recording_list_taps(recording, taps); regular && i-- > 0;)
            tap_add_heard_cpus(taps[i], ret);
    tap_add_steady_cpus(recorder->tracker->host, ret);
}

/* Drains, and moves the events over if CPUs have gone or come, or both. */
static uint64_t recorder_drain_online(Recorder *recorder) {
    CpuSet online = recorder->online, steady = recorder->online;

    bool regular = !hotplug_happened(&recorder->hotplug) && recorder->cpus_checked > 0;
    if (regular && clock_now() < recorder->cpus_checked + CPU_CHECK_INTERVAL)
        return recorder_drain(recorder);

    recorder->cpus_checked = clock_now();
    if (recorder->tracker->host)
        recorder_find_steady_cpus(recorder, regular, &steady);

    bool unchanged = regular && recorder->tracker->host && cpuset_equal(&online, &steady);
    if (!unchanged && host_online_cpus(&online) < 0) {
        recorder->cpus_checked = 0;
        return recorder_drain(recorder);
    }
    cpuset_intersect(&steady, &online);

    /* A new CPU has been running processes since some time after the previous drain. */
    if (!cpuset_equal(&online, &steady) || !cpuset_equal(&online, &recorder->online))
        process_table_doubt(&recorder->tracker->processes, clock_now());

    uint64_t now = recorder_drain(recorder);
    recorder_follow_cpus(recorder, &steady);
    recorder_follow_cpus(recorder, &online);
    return now;
}

/* The first time can come soon only for a recording that is meant to go on. */
static uint64_t recorder_shed_interval(Recorder *recorder) {
    RECORDING_FOREACH(recording, recorder)
        if (recorder->resident == 0 && recording->request.durable)
            return SHED_DELAY;
    return SHED_INTERVAL;
}

/* Code that is in use comes back within the interval, at a price. So shedding it pauses once it has
 * made no difference, until there is more again. */
static void recorder_shed(Recorder *recorder, uint64_t now) {
    uint64_t resident = memory_resident();

    recorder->shed = now;
    kernel_code_compress(recorder->tracker->kernel);
    if (resident > recorder->resident + SHED_GROWTH ||
        resident + SHED_GROWTH < recorder->resident) {
        recorder->resident = resident;
        memory_shed();
    } else
        malloc_trim(0);
}

static void recorder_tend(Recorder *recorder, uint64_t now) {
    Error error;

    if (now >= recorder->shed + recorder_shed_interval(recorder))
        recorder_shed(recorder, now);
    recorder->tended = now;
    recorder->has_cut = false;
    if (recorder->tracker->host)
        recorder_check_tracking(recorder, tap_revive(recorder->tracker->host, &error), &error);
    RECORDING_FOREACH(recording, recorder)
        recording_tend(recording, now);
    binary_set_trim(recorder->tracker->binaries);
    if (recorder->tick)
        recorder->tick(recorder->tick_userdata, now);
}

/* A window is best cut the moment it ends: a wait that is over by the cut counts in the next. */
static uint64_t recording_next_drain(const Recording *recording, uint64_t now) {
    const Recorder *recorder = recording->recorder;
    uint64_t next = scope_may_empty(&recording->scope)
                        ? now + PACE_INTERVAL_MIN
                        : pace_next(&recorder->pace, recorder->tracker, now);

    return recording->output.deadline > now ? MIN(recording->output.deadline, next) : next;
}

void recorder_schedule(Recorder *recorder) {
    uint64_t now = clock_now(), next = recorder->tended + TEND_INTERVAL;

    RECORDING_FOREACH(recording, recorder)
        next = MIN(next, recording_next_drain(recording, now));
    sd_event_source_set_time(recorder->timer, next / NSEC_PER_USEC + 1);
}

static void recorder_advance_stacks(Recorder *recorder) {
    RECORDING_FOREACH(recording, recorder)
        kernel_stacks_advance(recording);
}

/* A cut has woken the disk thread anyway, and somebody may wait for a recording's end. */
static bool recorder_needs_tending(Recorder *recorder, uint64_t now) {
    RECORDING_FOREACH(recording, recorder)
        if (!recording->ended && scope_is_empty(&recording->scope))
            return true;
    return recorder->has_cut || now + PACE_INTERVAL_MIN / 2 >= recorder->tended + TEND_INTERVAL;
}

static void recorder_run(Recorder *recorder) {
    pace_listen(&recorder->pace, recorder->tracker, &recorder->online);
    uint64_t now = recorder_drain_online(recorder);

    recorder_advance_stacks(recorder);
    if (recorder_needs_tending(recorder, now))
        recorder_tend(recorder, now);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    recorder_run(userdata);
    recorder_schedule(userdata);
    return 0;
}

static int on_rings(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Recorder *recorder = userdata;

    merge_acknowledge(recorder->merge);
    if (!merge_is_filling(recorder->merge))
        return 0;

    recorder_drain_online(recorder);
    recorder_advance_stacks(recorder);
    recorder_schedule(recorder);
    return 0;
}

static int recorder_open(Recorder *recorder) {
    int r = host_online_cpus(&recorder->online);
    if (r >= 0)
        r = merge_new(&recorder->merge);
    if (r >= 0)
        r = sd_event_add_io(recorder->loop, &recorder->rings, merge_fd(recorder->merge), EPOLLIN,
                            on_rings, recorder);
    if (r >= 0)
        r = sd_event_add_time(recorder->loop, &recorder->timer, CLOCK_MONOTONIC, UINT64_MAX, 1,
                              on_timer, recorder);
    recorder->pace.timer = recorder->timer;
    return r < 0 ? r : sd_event_source_set_enabled(recorder->timer, SD_EVENT_ON);
}

int recorder_prepare(Recorder *recorder, Error *error) {
    if (recorder->tracker) {
        recorder_drain_online(recorder);
        return 0;
    }

    int r = namespaces_check(error);
    if (r < 0)
        return r;

    r = recorder_open(recorder);
    if (r < 0) {
        recorder_close(recorder);
        return error_set(error, r, "cannot set up the recorder: %m; check /sys and 'ulimit -n'");
    }

    recorder->tracker = tracker_new(recorder->merge);
    recorder->unwinder = unwinder_new(recorder->tracker->binaries);
    recorder->known_code = known_code_new(recorder->unwinder, &recorder->tracker->processes);
    recorder->kernel_unwinder = kernel_unwinder_new(recorder->known_code);
    recorder->shed = recorder->tended = clock_now();
    recorder_schedule(recorder);
    return 0;
}
