#include "analysis/scan.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/inputs.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/format.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/timespan.h"

#define NO_EVENT UINT32_MAX

/* What becomes of the samples of one of a file's events. */
typedef struct Route {
    uint32_t events[2]; /* its own and the wall time, or NO_EVENT */
    SampleState state;
} Route;

/* One run. */
typedef struct Pass {
    Scan *scan;
    const ScanVisitor *visitor;
    U64Map covered; /* the times read so far, as a Space for each recording of each boot */
    bool overlap_told;
} Pass;

static void pass_done(Pass *pass) {
    U64MAP_FOREACH(entry, &pass->covered)
        space_unref(entry->pointer);
    u64map_done(&pass->covered);
}

void scan_done(Scan *scan) {
    free(scan->events);
    u64map_done(&scan->hosts);
}

static bool is_clock(const PerfEvent *event) {
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           (event->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
            event->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

static SampleState event_state(const char *name) {
    if (startswith(name, EVENT_SLEEPING))
        return STATE_SLEEPING;
    return startswith(name, EVENT_RUNNABLE) ? STATE_RUNNABLE : STATE_RUNNING;
}

static bool name_begins_with(const char *name, const char *word) {
    const char *rest = startswith(name, word);

    return rest && (!*rest || *rest == ':' || *rest == '/');
}

/* Takes a name with or without its PMU and modifiers, and the three kinds of time by their usual
 * words. */
static bool event_is_wanted(const char *pattern, const char *name, bool on_cpu) {
    const char *slash = strchr(name, '/');

    return !pattern || name_begins_with(name, pattern) ||
           (slash && name_begins_with(slash + 1, pattern)) || pattern_matches(pattern, name) ||
           (streq(pattern, "on-cpu") && on_cpu) ||
           (streq(pattern, "off-cpu") && startswith(name, EVENT_SLEEPING)) ||
           (streq(pattern, "wall") && streq(name, EVENT_WALL));
}

static uint32_t scan_add_event(Scan *scan, const Source *source, const char *name, bool nanoseconds,
                               bool on_cpu) {
    Event event = {namer_add_text(scan->namer, name), source->recording,
                   .nanoseconds = nanoseconds};
    size_t i = 0;

    while (i < scan->n_events &&
           (scan->events[i].name != event.name || scan->events[i].recording != event.recording))
        i++;
    if (i == scan->n_events)
        *ARRAY_APPEND(scan->events, scan->n_events) = event;
    return event_is_wanted(scan->selection->event, name, on_cpu) ? i : NO_EVENT;
}

/* Two events of one file may have one name, and then they sampled the same work twice. `seen`
 * counts each name. */
static char *event_distinct_name(Scan *scan, const PerfEvent *event, U64Map *seen) {
    const char *name = event->name ?: "[unknown]";
    TextId text = namer_add_text(scan->namer, name);
    uint64_t n = u64map_get(seen, text) + 1;

    u64map_put(seen, text, n);
    return n > 1 ? xasprintf("%s#%" PRIu64, name, n) : xstrdup(name);
}

static Route *scan_make_routes(Scan *scan, const Source *source) {
    const PerfHeader *header = source->header;
    Route *routes = NEW(Route, header->n_events);
    _cleanup_(u64map_done) U64Map seen = {};
    Route *clock = nullptr;
    bool waits = false;

    for (size_t i = 0; i < header->n_events; i++) {
        const PerfEvent *event = &header->events[i];
        _cleanup_free_ char *name = event_distinct_name(scan, event, &seen);
        bool on_cpu = is_clock(event) || strstr(name, "cycles");

        routes[i].state = event_state(name);
        bool off_cpu = routes[i].state != STATE_RUNNING;
        routes[i].events[0] =
            scan_add_event(scan, source, name, is_clock(event) || off_cpu, on_cpu);
        routes[i].events[1] = NO_EVENT;
        if (!clock && is_clock(event))
            clock = &routes[i];
        waits |= off_cpu;
    }

    /* Only a clock measures the time on a CPU: a cycle has no fixed length. In a merged
     * file, "EVENT@RECORDING" covers the same time again. */
    for (size_t i = 0; clock && waits && i < header->n_events; i++)
        if (&routes[i] == clock ||
            (routes[i].state != STATE_RUNNING && !strchr(header->events[i].name, '@')))
            routes[i].events[1] = scan_add_event(scan, source, EVENT_WALL, true, false);
    return routes;
}

static void pass_deliver(Pass *pass, Sample *sample, const Route *route) {
    Scan *scan = pass->scan;

    scan->n_samples++;
    scan->first_time = MIN(scan->first_time, sample->time);
    scan->last_time = MAX(scan->last_time, sample->time);

    for (size_t i = 0; i < ELEMENTSOF(route->events); i++) {
        if ((sample->event = route->events[i]) == NO_EVENT)
            continue;

        Event *event = &scan->events[sample->event];
        event->n_samples++;
        event->weight += sample->weight;
        event->state_weights[sample->state] += sample->weight;
        pass->visitor->sample(pass->visitor->userdata, sample);
    }
}

static int pass_read_records(Pass *pass, Source *source, Reader *reader, Error *error) {
    Scan *scan = pass->scan;
    _cleanup_free_ Route *routes = scan_make_routes(scan, source);
    uint64_t time = 0;
    size_t n_routes = source->header->n_events, index;
    Record record;
    int r;

    while ((r = reader_next(reader, &record, &index, error)) > 0) {
        if (record.type != PERF_RECORD_SAMPLE) {
            replay_apply(source->replay, &record);
            continue;
        }
        if (index >= n_routes || (routes[index].events[0] & routes[index].events[1]) == NO_EVENT)
            continue;

        time = record.time < PERF_TIME_MADE_UP ? record.time : time;
        Sample sample = {
            .source = source,
            .record = &record,
            .state = routes[index].state,
            .weight = record.sample.period,
            .time = source_time(source, time),
        };
        if (selection_takes(scan->selection, &sample))
            pass_deliver(pass, &sample, &routes[index]);
    }

    scan->n_lost += reader_totals(reader).n_lost;
    return r;
}

/* Windows follow each other, but a dump or an incident is made of them. */
static void pass_check_overlap(Pass *pass, const Source *source) {
    const PerfHeader *header = source->header;
    uint32_t versions = 0;

    if (pass->overlap_told || !header->host.boot_id || source->recording == TEXT_NONE)
        return;

    uint64_t boot = namer_add_text(source->namer, header->host.boot_id);
    uint64_t key = boot << 32 | source->recording;
    Space *times = u64map_get_pointer(&pass->covered, key);
    if (space_overlaps(times, header->first_sample, header->last_sample)) {
        log_warning("'%s' covers time that an earlier file of its host covered, and samples that "
                    "are in both count twice; give windows, or a dump or incident, but not both",
                    source->path);
        pass->overlap_told = true;
    }

    space_map(&times, (Span){header->first_sample, header->last_sample, .object = pass}, &versions);
    if (times)
        u64map_put_pointer(&pass->covered, key, times);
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
        if (++scan->n_unreadable == n)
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

int scan_require_samples(const Scan *scan, Error *error) {
    const Selection *selection = scan->selection;
    _cleanup_(buffer_done) Buffer names = {};

    if (scan->n_samples > 0)
        return 0;
    if (!selection->event && !selection->n_filters && !selection_has_span(selection))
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
                     selection->event, selection->n_filters ? " passes the filters" : "",
                     (char *)names.data);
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
