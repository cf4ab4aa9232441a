#include <fcntl.h>
#include <malloc.h>

#include "collectors/bpf/program.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/sysroot.h"
#include "daemon/recorder/recorder-private.h"

/* Each drain costs a wake-up; each wait lets more processes exit before their files are opened. */
#define DRAIN_INTERVAL (100 * NSEC_PER_MSEC)

/* Flushing, and looking for trouble. This much is what kill -9 can take. */
#define TEND_INTERVAL NSEC_PER_SEC

/* Giving back to the system what a burst has left free. */
#define TRIM_INTERVAL NSEC_PER_MINUTE

static_assert(RECORDINGS_MAX <= WATCHERS_MAX, "each recording has a bit in the process table");

/* A recording may be stopped meanwhile. */
#define RECORDING_FOREACH(recording, recorder)                                                     \
    for (Recording **slot = (recorder)->recordings, *(recording);                                  \
         slot < (recorder)->recordings + RECORDINGS_MAX; slot++)                                   \
        if (((recording) = *slot))

Recorder *recorder_new(sd_event *loop) {
    Recorder *recorder = NEW(Recorder, 1);

    recorder->loop = sd_event_ref(loop);
    recorder->online_fd = -1;
    return recorder;
}

static void recorder_close(Recorder *recorder) {
    sd_event_source_disable_unref(TAKE_PTR(recorder->timer));
    sd_event_source_disable_unref(TAKE_PTR(recorder->rings));
    merge_free(TAKE_PTR(recorder->merge));
    closep(&recorder->online_fd);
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

uint64_t recorder_cpu_time(Recorder *recorder) {
    return clock_read(CLOCK_PROCESS_CPUTIME_ID) + programs_run_time() +
           (recorder->tracker ? binary_set_cpu_time(recorder->tracker->binaries) : 0);
}

/* The file stays open, because this runs at every drain. */
static int recorder_read_online(const Recorder *recorder, CpuSet *ret) {
    char text[4 * KIB + 1];

    ssize_t n = pread(recorder->online_fd, text, sizeof(text) - 1, 0);
    if (n < 0)
        return negative_errno();

    text[n] = '\0';
    return cpuset_parse(text, ret);
}

/* Nothing is known of what processes did on a CPU that went unwatched. */
static void recorder_check_tracking(Recorder *recorder, int result, const Error *error) {
    if (result != 0)
        process_table_doubt(&recorder->tracker->processes, clock_now());
    if (result < 0)
        log_debug("%s", error->message);
}

uint64_t recorder_drain(Recorder *recorder) {
    uint64_t now = clock_now();

    kernel_code_refresh(recorder->tracker->kernel);
    merge_drain(recorder->merge, now);
    tracker_advance(recorder->tracker, now);
    RECORDING_FOREACH(recording, recorder)
        output_advance(recording, now);
    return now;
}

/* Drains, and moves the events over if CPUs have gone or come. */
static uint64_t recorder_drain_online(Recorder *recorder) {
    CpuSet online;
    Error error;

    if (recorder_read_online(recorder, &online) < 0 || cpuset_equal(&online, &recorder->online))
        return recorder_drain(recorder);

    /* A new CPU has been running processes since some time after the previous drain. */
    process_table_doubt(&recorder->tracker->processes, clock_now());
    uint64_t now = recorder_drain(recorder);

    recorder->online = online;
    if (recorder->tracker->host)
        recorder_check_tracking(recorder, tap_follow_cpus(recorder->tracker->host, &online, &error),
                                &error);
    RECORDING_FOREACH(recording, recorder)
        recording_follow_cpus(recording);
    return now;
}

static void recorder_tend(Recorder *recorder, uint64_t now) {
    Error error;

    if (now / TRIM_INTERVAL != recorder->tended / TRIM_INTERVAL)
        malloc_trim(0);
    recorder->tended = now;
    if (recorder->tracker->host)
        recorder_check_tracking(recorder, tap_revive(recorder->tracker->host, &error), &error);
    RECORDING_FOREACH(recording, recorder)
        recording_tend(recording, now);
    binary_set_trim(recorder->tracker->binaries);
}

void recorder_schedule(Recorder *recorder) {
    uint64_t now = clock_now(), next = recorder->tended + TEND_INTERVAL;

    RECORDING_FOREACH(recording, recorder)
        next = MIN(next, waiting_next_drain(recording, now, now + DRAIN_INTERVAL));
    sd_event_source_set_time(recorder->timer, next / NSEC_PER_USEC + 1);
}

static void recorder_advance_stacks(Recorder *recorder) {
    RECORDING_FOREACH(recording, recorder)
        kernel_stacks_advance(recording);
}

static void recorder_run(Recorder *recorder) {
    uint64_t now = recorder_drain_online(recorder);

    recorder_advance_stacks(recorder);
    if (now >= recorder->tended + TEND_INTERVAL)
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
    recorder_drain_online(recorder);
    recorder_advance_stacks(recorder);
    return 0;
}

static int recorder_open(Recorder *recorder) {
    recorder->online_fd = sysroot_open(O_RDONLY, "/sys/devices/system/cpu/online");

    int r = recorder->online_fd;
    if (r >= 0)
        r = recorder_read_online(recorder, &recorder->online);
    if (r >= 0)
        r = merge_new(&recorder->merge);
    if (r >= 0)
        r = sd_event_add_io(recorder->loop, &recorder->rings, merge_fd(recorder->merge), EPOLLIN,
                            on_rings, recorder);
    if (r >= 0)
        r = sd_event_add_time(recorder->loop, &recorder->timer, CLOCK_MONOTONIC, UINT64_MAX, 1,
                              on_timer, recorder);
    return r < 0 ? r : sd_event_source_set_enabled(recorder->timer, SD_EVENT_ON);
}

int recorder_prepare(Recorder *recorder, Error *error) {
    if (recorder->tracker) {
        recorder_drain_online(recorder);
        return 0;
    }

    int r = recorder_open(recorder);
    if (r < 0) {
        recorder_close(recorder);
        return error_set(error, r, "cannot set up the recorder: %m; check /sys and 'ulimit -n'");
    }

    recorder->tracker = tracker_new(recorder->merge);
    recorder->unwinder = unwinder_new(recorder->tracker->binaries);
    recorder->known_code = known_code_new(recorder->unwinder, &recorder->tracker->processes);
    recorder->kernel_unwinder = kernel_unwinder_new(recorder->known_code);
    recorder->tended = clock_now();
    recorder_schedule(recorder);
    return 0;
}
