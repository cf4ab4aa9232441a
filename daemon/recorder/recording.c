#include <sys/prctl.h>

#include "collectors/host/namespaces.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/strv.h"
#include "daemon/recorder/recorder-private.h"

/* How often to list and open the threads again if new ones turn up meanwhile. */
#define OPEN_ATTEMPTS 4

static void event_list_free(EventList *events) {
    if (events)
        event_list_done(events);
    free(events);
}

DEFINE_CLEANUP(EventList *, event_list_free)

static void recording_close_events(Recording *recording) {
    tap_free(TAKE_PTR(recording->tap));
    event_list_free(TAKE_PTR(recording->events));
    scope_done(&recording->scope);
}

static void recording_close_programs(Recording *recording) {
    kernel_stacks_close(recording);
    waiting_close(recording);
}

static void recording_free(Recording *recording) {
    recording_close_events(recording);
    recording_close_programs(recording);
    topdown_meter_freep(&recording->topdown);
    spool_free(recording->output.spool);
    sampler_plan_done(&recording->plan);
    sampling_done(&recording->sampling);
    free(recording->name);
    free(recording);
}

DEFINE_CLEANUP(Recording *, recording_free)

static int recording_open_tap(Recording *recording, double factor, EventList **ret_events,
                              Tap **ret, Error *error) {
    _cleanup_(event_list_freep) EventList *events = NEW(EventList, 1);
    Recorder *recorder = recording->recorder;
    TapConfig config = {
        .events = events,
        .target = recording->scope.target,
        .ring_size =
            sampler_plan_ring_size(&recording->plan, factor, cpuset_count(&recorder->online)),
        .opened = kernel_stacks_attach,
        .handle = intake_handle,
        .userdata = recording,
    };

    if (4 * sampler_plan_byte_rate(&recording->plan, factor) <= (double)config.ring_size)
        config.wake = TAP_WAKE_LATE;
    sampler_plan_scale(&recording->plan, factor, events);
    int r = tap_open(recorder->merge, &config, &recorder->online, ret, error);
    if (r < 0)
        return r;

    *ret_events = TAKE_PTR(events);
    return 0;
}

static int recording_open_events(Recording *recording, Error *error) {
    Recorder *recorder = recording->recorder;

    for (unsigned attempt = 1;; attempt++) {
        int r = scope_open(&recording->scope, recorder->tracker, &recording->sampling,
                           recording->slot, recording->request.command, &recorder->online, error);
        if (r >= 0)
            r = recording_open_tap(recording, 1, &recording->events, &recording->tap, error);
        if (r < 0 || attempt == OPEN_ATTEMPTS || !scope_is_outdated(&recording->scope))
            return r;
        recording_close_events(recording);
    }
}

/* Topdown that was merely left to us must not cost the samples. */
static int recording_open_topdown(Recording *recording, Error *error) {
    Error why;

    if (recording->sampling.topdown == TOPDOWN_OFF && !recording->sampling.metrics)
        return 0;

    int r = topdown_meter_new(&recording->sampling, recording->name, recording->request.command,
                              &recording->topdown, &why);
    if (r < 0 && recording->sampling.topdown != TOPDOWN_AUTO)
        return error_set(error, r, "%s", why.message);
    if (r < 0) {
        error_prefix(&why, "topdown failed");
        strv_append(&recording->plan.fallbacks, why.message);
        return 0;
    }

    STRV_FOREACH(line, topdown_meter_complaints(recording->topdown))
        strv_append(&recording->plan.fallbacks, *line);
    if (recording->request.window_time > 0)
        topdown_meter_allow_rests(recording->topdown);
    return 0;
}

static int recording_open(Recording *recording, char *const *command_line, Error *error) {
    int r = sampler_plan_make(&recording->sampling, &recording->plan, error);
    if (r < 0)
        return r;

    if (!recording->request.command && recording->sampling.n_pids == 0 && namespaces_own_pids())
        strv_append(&recording->plan.fallbacks,
                    "processes outside this pid namespace are left out; to record them, run tacho "
                    "in the host's");

    /* Other programs' stacks are about to pass through our memory. */
    if (recording->plan.copies_stacks || recording->sampling.off_cpu)
        prctl(PR_SET_DUMPABLE, 0);

    r = kernel_stacks_open(recording, error);
    if (r < 0)
        return r;

    r = recording_open_events(recording, error);
    if (r < 0)
        return r;

    r = output_open(recording, command_line, error);
    if (r < 0)
        return r;

    /* Its messages start at once, so nothing may drain from here until there is a window. */
    r = waiting_open(recording, error);
    if (r < 0)
        return r;

    /* Sampling starts first, so that topdown sees which counters are left. */
    uint64_t start = clock_now();
    tap_enable(recording->tap);
    r = recording_open_topdown(recording, error);
    if (r < 0)
        return r;

    output_start_window(recording, start);
    waiting_survey(recording, clock_now());
    return 0;
}

int recording_start(Recorder *recorder, const RecordingRequest *request, Recording **ret,
                    Error *error) {
    unsigned slot = 0;

    while (slot < RECORDINGS_MAX && recorder->recordings[slot])
        slot++;
    if (slot == RECORDINGS_MAX)
        return error_set(error, -EBUSY, "%d recordings run already; wait for one to end",
                         RECORDINGS_MAX);

    int r = recorder_prepare(recorder, error);
    if (r < 0)
        return r;

    _cleanup_(recording_freep) Recording *recording = NEW(Recording, 1);
    recording->recorder = recorder;
    recording->slot = slot;
    recording->factor = 1;
    recording->name = request->name ? xstrdup(request->name) : nullptr;
    sampling_copy(&recording->sampling, request->sampling);
    recording->request = *request;
    recording->request.name = recording->name;
    recording->request.sampling = &recording->sampling;
    recording->request.command_line = nullptr;

    r = recording_open(recording, request->command_line, error);
    if (r < 0)
        return r;

    *ret = recorder->recordings[slot] = TAKE_PTR(recording);
    recorder_schedule(recorder);
    return 0;
}

static void recording_stopped(void *userdata) {
    _cleanup_(recording_freep) Recording *recording = userdata;
    const char *message = recording->output.last_error.message;

    recording->request.notify(recording->request.userdata, RECORDING_STOPPED,
                              *message ? message : nullptr);
}

/* Takes all that the tap still holds, and returns the time at which it had stopped. */
static uint64_t recording_exhaust_tap(Recording *recording) {
    tap_disable(recording->tap);

    uint64_t time = recorder_drain(recording->recorder);
    tap_settle(recording->tap);
    return time;
}

void recording_stop(Recording *recording) {
    if (!recording->output.window)
        return;

    waiting_catch_up(recording);
    output_end_window(recording, recording_exhaust_tap(recording));
    spool_barrier(recording->output.spool, recording_stopped, recording);

    recording_close_events(recording);
    recording_close_programs(recording);
    recording->recorder->recordings[recording->slot] = nullptr;
}

void recording_flush(Recording *recording, void (*done)(void *userdata), void *userdata) {
    waiting_catch_up(recording);
    if (recording->output.window) {
        uint64_t time = recorder_drain(recording->recorder);

        if (recording->topdown)
            topdown_meter_put_reading(recording->topdown, time, true,
                                      &recording->output.window->batch.notes);
        output_flush(recording, time);
    }
    spool_barrier(recording->output.spool, done, userdata);
}

/* New events, because a clock event whose period is changed goes on reporting the old one. */
int recording_scale_rate(Recording *recording, double factor, Error *error) {
    EventList *events;
    Tap *tap;

    if (!recording->output.window || factor == recording->factor)
        return 0;
    if (recording->scope.tracking)
        return error_set(error, -EOPNOTSUPP,
                         "changing the rate needs the right to sample the whole host");

    int r = recording_open_tap(recording, factor, &events, &tap, error);
    if (r < 0)
        return r;

    tap_enable(tap);

    uint64_t time = recording_exhaust_tap(recording);
    output_flush(recording, time);
    tap_free(TAKE_VALUE(recording->tap, tap));
    event_list_free(TAKE_VALUE(recording->events, events));
    recording->factor = factor;
    output_put_rate(recording, time);
    return 0;
}

void recording_remark(Recording *recording, const char *kind, const char *message,
                      json_t *details) {
    /* Drained first, so that it lands in the window that its time belongs to. */
    if (recording->output.window)
        output_remark(recording, recorder_drain(recording->recorder), kind, message, details);
}

static void recording_end(Recording *recording, RecordingNews news, const char *message) {
    if (!TAKE_VALUE(recording->ended, true))
        recording->request.notify(recording->request.userdata, news, message);
}

size_t recording_list_taps(Recording *recording, Tap *ret[static RECORDING_TAPS_MAX]) {
    size_t n = 0;

    ret[n++] = recording->tap;
    if (recording->kernel_stacks.outlet)
        ret[n++] = outlet_tap(recording->kernel_stacks.outlet);
    if (recording->waiting.off_cpu)
        ret[n++] = outlet_tap(off_cpu_outlet(recording->waiting.off_cpu));
    return n;
}

void recording_follow_cpus(Recording *recording) {
    _cleanup_free_ char *cpus = cpuset_format(&recording->recorder->online);
    _cleanup_free_ char *line = xasprintf("the online CPUs are now %s", cpus);
    Error error;

    output_remark(recording, clock_now(), "cpus", line, nullptr);
    recording->output.host_changed = recording->output.cut_wanted = true;

    Tap *taps[RECORDING_TAPS_MAX];
    for (size_t i = recording_list_taps(recording, taps); i-- > 0;)
        if (tap_follow_cpus(taps[i], &recording->recorder->online, &error) < 0) {
            recording_end(recording, RECORDING_FAILED, error.message);
            return;
        }
}

static int recording_revive(Recording *recording, uint64_t time, Error *error) {
    Tap *taps[RECORDING_TAPS_MAX];

    int r = tap_follow_cgroup(recording->tap, &recording->recorder->online, error);
    if (r < 0)
        return r;
    if (r > 0)
        output_remark(recording, time, "gap",
                      "the cgroup was made anew, and up to a second of it went unsampled", nullptr);

    r = 0;
    for (size_t i = recording_list_taps(recording, taps); r >= 0 && i-- > 0;)
        r = tap_revive(taps[i], error) ?: r;
    if (r > 0)
        output_remark(recording, time, "gap", "sampling had stopped on a CPU and was restarted",
                      nullptr);
    return r;
}

void recording_tend(Recording *recording, uint64_t time) {
    Error error;

    int r = recording_revive(recording, time, &error);
    waiting_tend(recording, time);

    /* The owner may stop the recording when it gets any news. */
    output_tend(recording, time);
    if (recording->output.window && r < 0)
        recording_end(recording, RECORDING_FAILED, error.message);
    else if (recording->output.window && scope_is_empty(&recording->scope))
        recording_end(recording, RECORDING_TARGET_GONE, nullptr);
}

const char *recording_unwinder_name(const Recording *recording) {
    if (recording->sampling.stacks == STACKS_NONE)
        return "none";
    if (recording->kernel_stacks.outlet)
        return "bpf";
    return recording->plan.copies_stacks ? "copy" : "frame-pointers";
}

json_t *recording_topdown(Recording *recording) {
    return recording->topdown ? topdown_meter_shares(recording->topdown) : nullptr;
}

void recording_status(const Recording *recording, RecordingStatus *ret) {
    const uint64_t *total = recording->quality.total;
    const struct perf_event_attr *attr =
        &(recording->events ?: &recording->plan.events)->events[0].attr;

    *ret = (RecordingStatus){
        .samples = recording->output.n_samples,
        .lost = total[COUNTER_LOST],
        .throttled = total[COUNTER_THROTTLED],
        .stacks = total[COUNTER_STACKS],
        .whole_stacks = total[COUNTER_STACK_ENDS + UNWIND_WHOLE],
        .frequency = attr->freq ? attr->sample_freq : 0,
        .event = recording->plan.events.events[0].name,
        .unwinder = recording_unwinder_name(recording),
        .fallbacks = recording->plan.fallbacks,
    };
}
