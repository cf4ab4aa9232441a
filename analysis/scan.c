#include "analysis/scan.h"

#include <sys/stat.h>

#include "analysis/coverage.h"
#include "analysis/inputs.h"
#include "analysis/routes.h"
#include "common/alloc.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/perfdata/format.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"

/* One wait can fill them all, so the size of a file sets no bound. */
#define INTERVALS_MAX 100000

/* One run. */
typedef struct Pass {
    Scan *scan;
    const ScanVisitor *visitor;
    Coverage covered; /* for each recording of each boot */
    bool overlap_told, copies_told;
} Pass;

static void pass_done(Pass *pass) {
    coverage_done(&pass->covered);
}

void scan_done(Scan *scan) {
    free(scan->events);
    u64map_done(&scan->event_numbers);
    u64map_done(&scan->hosts);
}

static void pass_deliver(Pass *pass, Sample *sample, const Route *route) {
    Scan *scan = pass->scan;

    for (size_t i = 0; i < ELEMENTSOF(route->events); i++) {
        if ((sample->event = route->events[i]) == NO_EVENT)
            continue;

        Event *event = &scan->events[sample->event];
        event->n_samples += !sample->again;
        event->weight += sample->weight;
        event->state_weights[sample->state] += sample->weight;
        pass->visitor->sample(pass->visitor->userdata, sample);
    }
}

/* A wait counts in each interval that it spans. */
static void pass_deliver_wait(Pass *pass, Sample *sample, const Route *route, Range time) {
    sample->lasts = true;
    for (sample->time = time.start; sample->time < time.end; sample->time += sample->weight) {
        sample->weight =
            MIN(time.end - sample->time, key_list_interval_left(pass->visitor->keys, sample->time));
        pass_deliver(pass, sample, route);
        sample->again = true;
    }
}

/* In tacho's files a wait has its sample when it ends. Anything else counts at an instant. */
static uint64_t sample_length(const Sample *sample) {
    bool waited = sample->state != STATE_RUNNING && perf_header_is_ours(sample->source->header);

    return waited && sample->weight <= sample->time ? sample->weight : 0;
}

static int pass_take_sample(Pass *pass, Sample *sample, const Route *route, Error *error) {
    Scan *scan = pass->scan;
    Range time = {sample->time - sample_length(sample), sample->time};

    if (!selection_clip(scan->selection, &time) || !selection_takes(scan->selection, sample))
        return 0;

    scan->n_samples++;
    scan->first_time = MIN(scan->first_time, time.start);
    scan->last_time = MAX(scan->last_time, time.end);
    if (time.start == time.end) {
        pass_deliver(pass, sample, route);
        return 0;
    }

    if (key_list_count_intervals(pass->visitor->keys, scan->last_time - scan->first_time) >
        INTERVALS_MAX)
        return error_set(error, -ERANGE,
                         "the waits spread over more than %d intervals; choose longer ones, or a "
                         "span with --since and --until",
                         INTERVALS_MAX);
    pass_deliver_wait(pass, sample, route, time);
    return 0;
}

static int pass_read_records(Pass *pass, Source *source, Reader *reader, Error *error) {
    Scan *scan = pass->scan;
    _cleanup_free_ Route *routes = routes_make(scan, source);
    uint64_t time = 0;
    size_t n_routes = source->header->n_events, index;
    Record record;
    int r;

    while ((r = reader_next(reader, &record, &index, error)) > 0) {
        if (record.type != PERF_RECORD_SAMPLE) {
            replay_apply(source->replay, &record);
            continue;
        }

        time = record.time < PERF_TIME_MADE_UP ? record.time : time;
        if (source->origins.n_later > 0 && source_advance(source, time))
            free(TAKE_VALUE(routes, routes_make(scan, source)));
        if (index >= n_routes || (routes[index].events[0] & routes[index].events[1]) == NO_EVENT)
            continue;

        Sample sample = {
            .source = source,
            .identity = source->current[index],
            .record = &record,
            .state = routes[index].state,
            .weight = record.sample.period,
            .time = source_time(source, time),
        };
        if ((r = pass_take_sample(pass, &sample, &routes[index], error)) < 0)
            return r;
    }

    scan->n_lost += reader_totals(reader).n_lost;
    return r;
}

/* Windows follow each other, but a dump or an incident is made of them. */
static void pass_check_overlap(Pass *pass, const Source *source) {
    const PerfHeader *header = source->header;
    TextId recording = source->current[0]->recording;
    uint64_t first = header->first_sample, last = MAX(first, header->last_sample);

    if (pass->overlap_told || !header->host.boot_id || recording == TEXT_NONE)
        return;

    uint64_t boot = namer_add_text(source->namer, header->host.boot_id);
    if (coverage_add(&pass->covered, boot << 32 | recording, first, last) < last - first) {
        log_warning("'%s' covers time that an earlier file of its host covered, and samples that "
                    "are in both count twice; give windows, or a dump or incident, but not both",
                    source->path);
        pass->overlap_told = true;
    }
}

static void pass_check_fields(Pass *pass, const Source *source) {
    for (size_t i = 0; i < source->header->n_events; i++) {
        const struct perf_event_attr *attr = &source->header->events[i].attr;

        pass->scan->fields |= attr->sample_type;
        if (attr->sample_type & PERF_SAMPLE_STACK_USER && attr->exclude_callchain_user &&
            pass->scan->n_runs == 1 && !TAKE_VALUE(pass->copies_told, true))
            log_warning("'%s' has copies of stacks, which only perf unwinds, so user code has no "
                        "callers here; 'tacho record' stores whole stacks",
                        source->path);
    }
}

static int pass_read_file(Pass *pass, const char *path, Error *error) {
    _cleanup_(reader_freep) Reader *reader = nullptr;
    Scan *scan = pass->scan;

    if (input_is_outside(path, scan->selection->since_wall, scan->selection->until_wall))
        return 0;

    int r = reader_open(path, &reader, error);
    if (r < 0)
        return r;

    _cleanup_(source_done) Source source;
    source_init(&source, path, reader_header(reader), reader_notes(reader), scan->namer);
    if (selection_has_span(scan->selection) && !source_has_wall_clock(&source))
        return error_set(error, -ENODATA,
                         "'%s' does not tell the time of day, so --since and --until cannot apply; "
                         "perf stores it with -k CLOCK_MONOTONIC",
                         path);
    if (!selection_takes_source(scan->selection, &source))
        return 0;

    uint64_t before = scan->n_samples;
    pass_check_fields(pass, &source);
    source.replay = replay_new(scan->namer, source.header, source.notes);
    if (pass->visitor->source)
        pass->visitor->source(pass->visitor->userdata, &source);
    r = pass_read_records(pass, &source, reader, error);

    scan->n_files++;
    if (scan->n_samples > before) {
        u64map_put(&scan->hosts, source.host, true);
        scan->wall_clock &= source_has_wall_clock(&source);
        if (scan->n_runs == 1)
            pass_check_overlap(pass, &source);
    }
    if (r >= 0 && reader_damage(reader)) {
        scan->n_damaged++;
        if (scan->n_runs == 1)
            log_warning("'%s' is damaged, and only its readable part counts: %s", path,
                        reader_damage(reader));
    }
    return r;
}

static void scan_restart(Scan *scan) {
    for (size_t i = 0; i < scan->n_events; i++) {
        Event *event = &scan->events[i];

        *event = (Event){event->name, event->recording, .nanoseconds = event->nanoseconds};
    }
    u64map_done(&scan->hosts);
    scan->n_runs++;
    scan->n_files = scan->n_unreadable = scan->n_damaged = 0;
    scan->n_samples = scan->n_lost = scan->last_time = 0;
    scan->first_time = UINT64_MAX;
    scan->wall_clock = true;
}

int scan_run(Scan *scan, const ScanVisitor *visitor, Error *error) {
    _cleanup_(pass_done) Pass pass = {.scan = scan, .visitor = visitor};
    size_t n = strv_length(scan->paths);

    scan_restart(scan);
    for (size_t i = 0; i < n; i++) {
        int r = pass_read_file(&pass, scan->paths[i], error);

        if (scan->progress)
            scan->progress(i + 1, n);
        if (r >= 0)
            continue;
        if (r == -ERANGE || ++scan->n_unreadable == n)
            return r;
        if (scan->n_runs == 1)
            log_warning("%s; going on without it", error->message);
    }
    return 0;
}

bool scan_can_repeat(const Scan *scan) {
    struct stat st;

    STRV_FOREACH(path, scan->paths)
        if (streq(*path, "-") || (stat(*path, &st) == 0 && !S_ISREG(st.st_mode)))
            return false;
    return true;
}

/* The option with which perf would have stored what a filter needs, or nullptr. */
static const char *scan_find_missing_option(const Scan *scan) {
    for (size_t i = 0; i < scan->selection->n_filters && scan->fields; i++) {
        KeyKind kind = scan->selection->filters[i]->key.kind;

        if ((kind == KEY_UNIT || kind == KEY_CONTAINER || kind == KEY_CGROUP) &&
            !(scan->fields & PERF_SAMPLE_CGROUP))
            return "--all-cgroups";
        if ((kind == KEY_CPU || kind == KEY_SOCKET) && !(scan->fields & PERF_SAMPLE_CPU))
            return "--sample-cpu";
    }
    return nullptr;
}

int scan_require_samples(const Scan *scan, Error *error) {
    const Selection *selection = scan->selection;
    const char *option = scan_find_missing_option(scan);
    bool filtered = selection->n_filters || selection_has_span(selection);
    _cleanup_(buffer_done) Buffer names = {};

    if (scan->n_samples > 0)
        return 0;
    if (option)
        return error_set(error, -ENODATA,
                         "the samples lack what the filters ask about; perf stores it with %s",
                         option);
    if (!selection->event && !filtered)
        return error_set(error, -ENODATA,
                         "there are no samples; 'tacho info' says what a file holds");
    if (!selection->event || scan->n_events == 0)
        return error_set(error, -ENODATA,
                         "no sample passes the filters; 'tacho report --by KEY' lists the values "
                         "that there are, and 'tacho info' a file's time");

    for (size_t i = 0; i < scan->n_events; i++)
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "",
                      namer_text(scan->namer, scan->events[i].name));
    return error_set(error, -ENODATA, "no sample of the event '%s'%s; the events are %s",
                     selection->event, filtered ? " passes the filters" : "", (char *)names.data);
}

char *scan_event_title(const Scan *scan, const Event *event) {
    const char *name = namer_text(scan->namer, event->name);

    for (size_t i = 0; i < scan->n_events && event->recording != TEXT_NONE; i++)
        if (scan->events[i].n_samples > 0 && scan->events[i].recording != event->recording)
            return xasprintf("%s in %s", name, namer_text(scan->namer, event->recording));
    return xstrdup(name);
}

static json_t *scan_time_to_json(const Scan *scan, uint64_t time) {
    char text[TIME_TEXT_MAX];

    return text_to_json(scan->n_samples > 0 && scan->wall_clock ? timestamp_format(time, text)
                                                                : nullptr);
}

json_t *scan_to_json(const Scan *scan) {
    const U64Entry *host = scan->hosts.count == 1 ? u64map_next(&scan->hosts, nullptr) : nullptr;
    uint64_t span = scan->n_samples > 0 ? scan->last_time - scan->first_time : 0;

    /* Different hosts' own clocks have nothing in common. */
    return must_allocate(json_pack(
        "{sI sI sI sI so so so so sI}", "files", (json_int_t)scan->n_files, "files_damaged",
        (json_int_t)scan->n_damaged, "files_unreadable", (json_int_t)scan->n_unreadable, "hosts",
        (json_int_t)scan->hosts.count, "hostname",
        text_to_json(host ? namer_text(scan->namer, host->key) : nullptr), "start",
        scan_time_to_json(scan, scan->first_time), "end", scan_time_to_json(scan, scan->last_time),
        "span_ns", scan->wall_clock || scan->n_files == 1 ? json_integer(span) : json_null(),
        "lost", (json_int_t)scan->n_lost));
}

json_t *scan_event_to_json(const Scan *scan, const Event *event) {
    _cleanup_free_ char *title = scan_event_title(scan, event);
    const char *recording =
        event->recording == TEXT_NONE ? nullptr : namer_text(scan->namer, event->recording);
    json_t *states = must_allocate(json_object());

    for (SampleState state = 0; state < STATE_COUNT; state++)
        if (event->state_weights[state] > 0)
            json_object_set_new(states, namer_text(scan->namer, sample_state_text(state)),
                                json_integer(event->state_weights[state]));

    return must_allocate(json_pack(
        "{so so so ss sI sI so}", "name", text_to_json(namer_text(scan->namer, event->name)),
        "recording", text_to_json(recording), "title", text_to_json(title), "unit",
        event->nanoseconds ? "nanoseconds" : "count", "samples", (json_int_t)event->n_samples,
        "weight", (json_int_t)event->weight, "states", states));
}
