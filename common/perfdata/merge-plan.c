#include "common/perfdata/merge-plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/perfdata/origins.h"
#include "common/perfdata/tracing-data.h"
#include "common/text.h"

void finish_warn(const FinishOptions *options, const char *format, ...) {
    va_list arguments;
    Error warning;

    va_start(arguments, format);
    vsnprintf(warning.message, sizeof(warning.message), format, arguments);
    va_end(arguments);
    if (options->warn)
        options->warn(options->userdata, warning.message);
}

void plan_close(const Plan *plan, Source *source) {
    if (source->reader != plan->model)
        reader_free(source->reader);
    source->reader = nullptr;
}

static void source_done(const Plan *plan, Source *source) {
    plan_close(plan, source);
    free(source->recording);
    perf_header_done(&(PerfHeader){.events = source->events, .n_events = source->n_events});
}

void plan_done(Plan *plan) {
    for (size_t i = 0; i < plan->n_sources; i++)
        source_done(plan, &plan->sources[i]);
    free(plan->sources);
    reader_free(plan->model);
    perf_header_done(&plan->header);
    free(plan->ids);
}

int plan_open(const Plan *plan, const char *path, Reader **ret, Error *error) {
    Error cause;

    int r = reader_open(path, ret, &cause);
    if (r >= 0)
        return 1;

    /* These are the source's own trouble. Any other would hit the next source too. */
    if (!plan->several ||
        (r != -ENOENT && r != -EBADMSG && r != -EMEDIUMTYPE && r != -ENODATA && r != -EIO))
        return error_set(error, r, "%s", cause.message);

    finish_warn(plan->options, "%s; it is left out", cause.message);
    return 0;
}

bool span_clip(PerfSpan *span, uint64_t since, uint64_t until) {
    if (span->since >= until || span->until < since || (span->until == since && since > 0))
        return false;

    if (since > span->since) {
        span->since_wall += since - span->since;
        span->since = since;
    }
    span->until = MIN(span->until, until);
    return true;
}

/* The instant on the samples' clock, were the span to reach that far. */
static uint64_t span_time(const PerfSpan *span, uint64_t wall) {
    if (wall < span->since_wall)
        return span->since - MIN(span->since, span->since_wall - wall);
    return span->since + MIN(wall - span->since_wall, UINT64_MAX - span->since);
}

/* False if the source has nothing in the wanted span. */
static bool source_set_bounds(Source *source, const PerfSpan *spans, size_t n_spans,
                              const FinishOptions *options) {
    bool found = false;

    for (size_t i = 0; i < n_spans; i++) {
        PerfSpan span = spans[i];
        uint64_t since = options->since_wall ? span_time(&span, options->since_wall) : 0;
        uint64_t until = options->until_wall ? span_time(&span, options->until_wall) : UINT64_MAX;

        if (!span_clip(&span, since, until))
            continue;
        if (!found) {
            source->since = since;
            source->start = span.since;
        }
        source->until = until;
        source->end = MAX(source->end, span.until);
        found = true;
    }
    return found;
}

/* Only tacho's own records can be taken apart and put together again. */
static bool header_can_merge(const PerfHeader *header) {
    for (size_t i = 0; i < header->n_events; i++) {
        const struct perf_event_attr *attr = &header->events[i].attr;

        if ((attr->sample_type & ~(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)) !=
                STORED_SAMPLE_TYPE ||
            !attr->sample_id_all)
            return false;
    }
    return header->n_spans > 0;
}

static bool same_text(const char *a, const char *b) {
    return streq(a ?: "", b ?: "");
}

static int plan_check_host(const Plan *plan, const char *path, const PerfHeader *header,
                           Error *error) {
    const HostInfo *a = &reader_header(plan->model)->host, *b = &header->host;
    bool same_boot = a->boot_id && same_text(a->boot_id, b->boot_id);
    const char *why;

    if (same_boot && !plan->foreign && header_can_merge(header))
        return 0;

    if (!same_text(a->hostname, b->hostname) ||
        (a->machine_id && b->machine_id && !streq(a->machine_id, b->machine_id)))
        why = "they are from different hosts";
    else if (a->boot_id && b->boot_id && !same_boot)
        why = "they are from different boots";
    else
        why = "they may be from different boots, which only tacho's own recordings tell";
    return error_set(error, -EXDEV,
                     "cannot merge '%s' and '%s': %s; write each to a file of its own",
                     plan->model_path, path, why);
}

/* In a merged file, the first event is of the longest recording. */
static char *notes_recording_name(const Buffer *notes) {
    _cleanup_(origins_done) Origins origins = origins_load(notes, 1);
    const json_t *identity = origins_find(&origins, 0, 0);

    if (!identity)
        return nullptr;
    return xstrdup(json_string_value(json_object_get(identity, "recording")) ?: "");
}

static void source_describe(Source *source, const Reader *reader) {
    const PerfHeader *header = reader_header(reader);
    PerfHeader copy = {};

    for (size_t i = 0; i < header->n_events; i++) {
        PerfEvent event = header->events[i];

        event.n_ids = 0;
        perf_header_add_event(&copy, &event);
    }
    source->events = copy.events;
    source->n_events = copy.n_events;
    source->recording = notes_recording_name(reader_notes(reader));
    source->first_sample = MAX(header->first_sample, source->since);
    source->last_sample = MIN(header->last_sample, source->until);

    /* A wait that ends after the span has a part in it. In perf's files it has no certain time. */
    for (size_t i = 0; i < source->n_events && header_can_merge(header); i++)
        source->has_waits |= perf_event_is_wait(&source->events[i]);
    if (source->has_waits)
        source->first_sample = MIN(source->first_sample, source->until - 1);
}

/* A journal is renamed when it is finished, and what came through a pipe has no name. */
static bool reader_can_reopen(const Reader *reader, const char *path) {
    const PerfFile *file = reader_file(reader);
    struct stat st;

    return file->layout != LAYOUT_JOURNAL && !streq(path, "-") && fstat(file->fd, &st) == 0 &&
           st.st_nlink > 0;
}

int plan_add(Plan *plan, const char *path, Reader *taken, Error *error) {
    _cleanup_(reader_freep) Reader *reader = taken;
    const PerfHeader *header = reader_header(reader);
    const FinishOptions *options = plan->options;
    bool foreign = !header_can_merge(header);
    Source source = {.path = path};

    if (foreign && plan->several && reader_damage(reader)) {
        finish_warn(options, "'%s' is left out: %s", path, reader_damage(reader));
        return 0;
    }
    if (foreign && (options->since_wall || options->until_wall) && !header->reference_wall)
        return error_set(error, -EINVAL, "cannot cut '%s' by time: it has no wall-clock reference",
                         path);

    PerfSpan always = {.until = UINT64_MAX, .since_wall = perf_header_wall(header, 0)};
    if (!source_set_bounds(&source, foreign ? &always : header->spans,
                           foreign ? 1 : header->n_spans, options))
        return 0;

    int r = plan->model ? plan_check_host(plan, path, header, error) : 0;
    if (r < 0)
        return r;

    source_describe(&source, reader);
    tracing_data_merge(&plan->header.tracing_data, &header->tracing_data);
    if (!plan->model) {
        plan->model = reader;
        plan->model_path = path;
        plan->foreign = foreign;
    }
    if (reader == plan->model || !reader_can_reopen(reader, path))
        source.reader = TAKE_PTR(reader);
    *ARRAY_APPEND(plan->sources, plan->n_sources) = source;
    return 0;
}

static int compare_by_start(const void *left, const void *right) {
    const Source *a = left, *b = right;

    return CMP(a->start, b->start) ?: CMP(b->end, a->end);
}

static int compare_by_recording(const void *left, const void *right) {
    const Source *a = left, *b = right;
    int order = CMP(b->recording_length, a->recording_length) ?: strcmp(a->recording, b->recording);

    return order ?: compare_by_start(a, b);
}

/* A window that has lost its notes goes with its neighbour, or it would get events of its own. */
static void plan_name_sources(Plan *plan) {
    const char *name = nullptr;

    for (size_t i = 0; i < plan->n_sources && !name; i++)
        name = plan->sources[i].recording;
    for (size_t i = 0; i < plan->n_sources; i++)
        name = plan->sources[i].recording = plan->sources[i].recording ?: xstrdup(name ?: "");
}

/* The longest recording comes first, so that its events keep their plain names. */
static void plan_sort_by_recording(Plan *plan) {
    Source *end = plan->sources + plan->n_sources;

    qsort(plan->sources, plan->n_sources, sizeof(Source), compare_by_recording);
    for (Source *first = plan->sources, *next = first; first < end;) {
        uint64_t length = 0;

        for (; next < end && streq(next->recording, first->recording); next++)
            length += next->end - next->start;
        for (; first < next; first++)
            first->recording_length = length;
    }
    qsort(plan->sources, plan->n_sources, sizeof(Source), compare_by_recording);
}

/* A window that closes while its folder is being listed is seen both as a journal and finished. */
static void plan_drop_copies(Plan *plan) {
    size_t n = 1;

    for (size_t i = 1; i < plan->n_sources; i++) {
        Source *source = &plan->sources[i], *previous = &plan->sources[n - 1];

        if (source->start == previous->start && streq(source->recording, previous->recording) &&
            source->first_sample == previous->first_sample)
            source_done(plan, source);
        else
            plan->sources[n++] = *source;
    }
    plan->n_sources = n;
}

/* A dump or incident repeats the windows that it was made of. */
static void plan_check_overlaps(const Plan *plan) {
    for (const Source *source = plan->sources + 1; source < plan->sources + plan->n_sources;
         source++)
        if (*source->recording && streq(source->recording, source[-1].recording) &&
            source->first_sample < MIN(source[-1].last_sample, source->last_sample)) {
            finish_warn(plan->options,
                        "'%s' and '%s' cover some of the same time; their samples are kept apart, "
                        "as events of their own",
                        source[-1].path, source->path);
            return;
        }
}

int plan_complete(Plan *plan, Error *error) {
    if (plan->n_sources == 0)
        return error_set(error, -ENODATA, "%s",
                         plan->options->since_wall || plan->options->until_wall
                             ? "nothing was recorded in that span"
                             : "there is no recording to read");

    if (plan->foreign) {
        const PerfHeader *header = reader_header(plan->model);

        for (size_t i = 0; i < header->n_events; i++)
            perf_header_add_event(&plan->header, &header->events[i]);
        return 0;
    }

    plan_name_sources(plan);
    plan_sort_by_recording(plan);
    plan_drop_copies(plan);
    plan_check_overlaps(plan);

    int r = plan_join_events(plan, error);
    qsort(plan->sources, plan->n_sources, sizeof(Source), compare_by_start);
    return r;
}
