#include <inttypes.h>

#include "common/alloc.h"
#include "common/perfdata/notes.h"
#include "common/strv.h"
#include "common/text.h"
#include "daemon/recorder/recorder-private.h"

/* A nearly full disk takes a small write now and then, which is no recovery. */
#define GOOD_WRITES_TO_RESUME 4

/* Each batch then costs a look at the maps. */
#define JIT_BATCH_SIZE (8 * BATCH_SIZE)

static void output_notify(const Recording *recording, RecordingNews news, const char *message) {
    recording->request.notify(recording->request.userdata, news, message);
}

static void output_fail(Recording *recording, const char *message) {
    Output *output = &recording->output;

    output->n_good_writes = 0;
    if (!TAKE_VALUE(output->failing, true) && output->window)
        output_notify(recording, RECORDING_WRITE_FAILED, message);
}

/* The samples of a batch that did not reach the disk are reported, as lost, by a later one. */
static void output_write_off(Recording *recording, const SpoolJob *job) {
    Output *output = &recording->output;

    output->n_samples -= job->batch.n_samples;
    output->n_lost_told -= job->n_lost;
    recording->quality.total[COUNTER_LOST] += job->batch.n_samples;
    recording->quality.noted[COUNTER_LOST] =
        MIN(recording->quality.noted[COUNTER_LOST], output->n_lost_told);
}

static void output_job_done(void *userdata, const SpoolJob *job) {
    Recording *recording = userdata;
    Output *output = &recording->output;
    uint64_t size_max = recording->request.window_size;
    bool failed = *job->error.message;

    output->last_error = job->error;
    if (!job->written)
        output_write_off(recording, job);
    if (job->closes && job->written)
        output->close_failing = !job->closed;

    /* After a failed write, later records would refer to some that are not in the file. */
    if (job->window == output->start && (failed || (size_max > 0 && job->journal_size >= size_max)))
        output->cut_wanted = true;

    if (failed)
        output_fail(recording, job->error.message);
    else if (output->failing && !output->close_failing &&
             ++output->n_good_writes >= GOOD_WRITES_TO_RESUME) {
        output->failing = false;
        output_notify(recording, RECORDING_WRITE_RESUMED, nullptr);
    }
}

int output_open(Recording *recording, char *const *command_line, Error *error) {
    _cleanup_(perf_header_done) PerfHeader header = {
        .command_line = strv_copy(command_line),
    };
    SpoolConfig config = {
        .sink = recording->request.sink,
        .sink_userdata = recording->request.userdata,
        .compress = recording->sampling.compress,
        .durable = recording->request.durable,
        .done = output_job_done,
        .userdata = recording,
    };

    int r = sampler_plan_describe(&recording->plan, &header, error);
    if (r < 0)
        return r;

    if (recording->sampling.off_cpu)
        off_cpu_describe(&header, waiting_fields(recording));

    r = spool_new(recording->recorder->loop, &config, &header, &recording->output.spool);
    if (r < 0)
        return error_set(error, r, "cannot start the thread that writes the recording: %m");

    recording->output.cpu_time = recorder_cpu_time(recording->recorder);
    recording->output.n_all_samples = recording->recorder->n_samples;
    recording->output.lost_task_records = recording->recorder->tracker->n_lost;
    return 0;
}

static void output_submit(Recording *recording, SpoolJob job, uint64_t time) {
    Output *output = &recording->output;
    Window *window = output->window;

    job.window = output->start;
    job.n_lost = recording->quality.total[COUNTER_LOST] - output->n_lost_told;
    output->n_lost_told += job.n_lost;
    if (job.n_lost > 0)
        window_add(window, &(Record){.type = PERF_RECORD_LOST_SAMPLES, .id = 1, .lost = job.n_lost},
                   STORED_SAMPLE_TYPE);

    window->batch.until = window->time = MAX(window->time, time);
    spool_submit(output->spool, &job, &window->batch);
}

void output_remark(Recording *recording, uint64_t time, const char *kind, const char *message,
                   json_t *details) {
    _cleanup_json_ json_t *remark =
        json_pack("{s:s, s:o}", "kind", kind, "message", text_to_json(message));

    if (details)
        json_object_update_missing(remark, details);
    note_put_json(&recording->output.window->batch.notes, NOTE_REMARK, time, remark);
}

void output_put_identity(Recording *recording) {
    static const char *const stacks[] = {
        [STACKS_AUTO] = "auto",
        [STACKS_FRAME_POINTERS] = "frame-pointers",
        [STACKS_NONE] = "none",
    };
    json_t *labels = json_object();

    STRV_FOREACH(label, recording->sampling.labels) {
        const char *equals = strchr(*label, '=');

        json_object_setn_new(labels, *label, equals - *label, text_to_json(equals + 1));
    }

    _cleanup_json_ json_t *identity =
        json_pack("{s:o, s:o, s:s, s:s}", "recording", text_to_json(recording->name), "labels",
                  labels, "stacks", stacks[recording->sampling.stacks], "unwinder",
                  recording_unwinder_name(recording));
    note_put_json(&recording->output.window->batch.notes, NOTE_IDENTITY, 0, identity);
}

void output_put_rate(Recording *recording, uint64_t time) {
    const struct perf_event_attr *attr = &recording->events->events[0].attr;
    _cleanup_(buffer_done) Buffer line = {};

    buffer_printf(&line, "sampling at ");
    if (attr->freq)
        buffer_printf(&line, "%" PRIu64 " Hz, ", (uint64_t)attr->sample_freq);
    if (recording->factor != 1)
        buffer_printf(&line, "%.3g times ", recording->factor);
    buffer_printf(&line, "the rate that was set");
    output_remark(recording, time, REMARK_RATE, (const char *)line.data, nullptr);
}

void output_start_window(Recording *recording, uint64_t time) {
    Output *output = &recording->output;
    uint64_t length = recording->request.window_time;

    output->window = window_new(recording->recorder->tracker, time);
    output->start = time;
    output->deadline = length > 0 ? time + length : UINT64_MAX;
    output->cut_wanted = false;

    output_put_identity(recording);
    STRV_FOREACH(line, recording->plan.fallbacks)
        output_remark(recording, 0, "fallback", *line, nullptr);
    if (output->failing && output->n_good_writes == 0)
        output_remark(recording, time, REMARK_STARTED,
                      "writing was taken up again after it had failed", nullptr);
    if (recording->factor != 1)
        output_put_rate(recording, time);
    if (recording->topdown)
        topdown_meter_put_plan(recording->topdown, &output->window->batch.notes);

    SpoolJob job = {.opens = true, .host_changed = TAKE_VALUE(output->host_changed, false)};
    output_submit(recording, job, time);
}

/* What a total that only grows has gained since it was last `seen`. */
static uint64_t gain_since(uint64_t *seen, uint64_t total) {
    return total > *seen ? total - TAKE_VALUE(*seen, total) : 0;
}

/* Recordings that run at once share the cost by their samples, so that their files add up. */
static uint64_t output_take_cost(Recording *recording) {
    Output *output = &recording->output;
    uint64_t cost = gain_since(&output->cpu_time, recorder_cpu_time(recording->recorder));
    uint64_t all = gain_since(&output->n_all_samples, recording->recorder->n_samples);
    uint64_t own = TAKE_VALUE(output->n_unpaid, 0);

    return own == all ? cost : (uint64_t)((double)cost * (double)own / (double)all);
}

static void output_put_notes(Recording *recording, uint64_t time, bool last) {
    Output *output = &recording->output;
    Buffer *notes = &output->window->batch.notes;
    uint64_t *total = recording->quality.total;
    TapTotals taps = {};

    symbol_picker_put(output->window->symbols, last, notes);
    if (recording->topdown)
        topdown_meter_put_reading(recording->topdown, time, last, notes);

    Tap *list[RECORDING_TAPS_MAX];
    for (size_t i = recording_list_taps(recording, list); i-- > 0;) {
        if (last)
            tap_settle(list[i]);
        tap_take_totals(list[i], &taps);
    }
    total[COUNTER_DROPPED] += taps.dropped;
    total[COUNTER_RING_BYTES] += taps.ring_bytes;
    total[COUNTER_SHED_STACKS] += taps.shed_stacks;
    total[COUNTER_CPU_NS] += output_take_cost(recording);
    total[COUNTER_LOST_TASK_RECORDS] +=
        gain_since(&output->lost_task_records, recording->recorder->tracker->n_lost);
    quality_put(&recording->quality, time, notes);
}

void output_flush_early(Recording *recording) {
    Window *window = recording->output.window;

    /* This batch may be the last that a recovery finds. */
    if (recording->request.durable) {
        if (symbol_picker_has_jit(window->symbols) && window->batch.records.size < JIT_BATCH_SIZE)
            return;
        symbol_picker_put_changing(window->symbols, &window->batch.notes);
    }
    output_submit(recording, (SpoolJob){}, 0);
}

void output_flush(Recording *recording, uint64_t time) {
    output_put_notes(recording, time, false);
    output_submit(recording, (SpoolJob){}, time);
}

static bool recording_includes_kernel(const Recording *recording) {
    const EventList *list = &recording->plan.events;

    for (size_t i = 0; i < list->n_events; i++)
        if (!list->events[i].attr.exclude_kernel)
            return true;
    return false;
}

void output_end_window(Recording *recording, uint64_t time) {
    if (recording_includes_kernel(recording))
        window_mention_kernel(recording->output.window);
    output_put_notes(recording, time, true);
    output_submit(recording, (SpoolJob){.closes = true}, time);
    window_free(TAKE_PTR(recording->output.window));
}

static void output_cut(Recording *recording, uint64_t time) {
    time = MAX(time, recording->output.window->time);
    waiting_survey(recording, time);
    output_end_window(recording, time);
    output_start_window(recording, time);
}

void recording_cut(Recording *recording) {
    if (recording->output.window)
        output_cut(recording, recorder_drain(recording->recorder));
}

void output_advance(Recording *recording, uint64_t time) {
    Output *output = &recording->output;

    /* After a long stop, one window spans it, and not a row of empty ones. */
    if (time >= output->deadline && !spool_is_full(output->spool)) {
        output_cut(recording, time - (time - output->deadline) % recording->request.window_time);
        recording->recorder->has_cut = true;
    }
}

void output_tend(Recording *recording, uint64_t time) {
    Output *output = &recording->output;
    bool rolls = recording->request.window_time > 0 || recording->request.window_size > 0;

    spool_collect(output->spool);
    if (!output->window)
        return;

    window_prune(output->window);
    if (!spool_is_full(output->spool)) {
        if (output->cut_wanted && rolls)
            output_cut(recording, time);
        else if (time >= output->start + PACE_INTERVAL_MIN / 2)
            output_flush(recording, time);
    }

    if (spool_is_stalled(output->spool, time))
        output_fail(recording, "the disk has stalled; check it");
}
