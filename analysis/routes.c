#include "analysis/routes.h"

#include <inttypes.h>

#include "common/alloc.h"

static SampleState event_state(const char *name) {
    if (startswith(name, EVENT_SLEEPING))
        return STATE_SLEEPING;
    return startswith(name, EVENT_RUNNABLE) ? STATE_RUNNABLE : STATE_RUNNING;
}

static bool name_begins_with(const char *name, const char *word) {
    size_t n = strlen(word);

    return strncasecmp(name, word, n) == 0 && (!name[n] || name[n] == ':' || name[n] == '/');
}

/* Takes a name with or without its PMU and modifiers, and the three kinds of time by their usual
 * words. */
static bool event_is_wanted(const char *pattern, const char *name, bool on_cpu) {
    const char *slash = strchr(name, '/');

    return !pattern || name_begins_with(name, pattern) ||
           (slash && name_begins_with(slash + 1, pattern)) || pattern_matches(pattern, name) ||
           (name_begins_with("on-cpu", pattern) && on_cpu) ||
           (name_begins_with("off-cpu", pattern) && startswith(name, EVENT_SLEEPING)) ||
           (name_begins_with("wall", pattern) && streq(name, EVENT_WALL));
}

static uint32_t scan_add_event(Scan *scan, TextId recording, const char *name, bool nanoseconds,
                               bool on_cpu) {
    Event event = {namer_add_text(scan->namer, name), recording, .nanoseconds = nanoseconds};
    uint64_t key = (uint64_t)event.recording << 32 | event.name;

    if (!u64map_get(&scan->event_numbers, key)) {
        *ARRAY_APPEND(scan->events, scan->n_events) = event;
        u64map_put(&scan->event_numbers, key, scan->n_events);
    }

    uint32_t i = u64map_get(&scan->event_numbers, key) - 1;
    return event_is_wanted(scan->selection->event, name, on_cpu) ? i : NO_EVENT;
}

/* A merge adds "@RECORDING" to tell events apart, which the scan does by itself. Two events of one
 * recording may still have one name, and then they sampled the same work twice. `seen` counts each
 * name. */
static char *event_distinct_name(Scan *scan, const Source *source, size_t index, U64Map *seen) {
    _cleanup_free_ char *name = xstrdup(source->header->events[index].name ?: "[unknown]");
    TextId recording = source->current[index]->recording;
    char *at = strrchr(name, '@');

    if (at && at[1] && u64map_get(&source->recordings, namer_add_text(scan->namer, at + 1)))
        *at = '\0';

    uint64_t key = (uint64_t)recording << 32 | namer_add_text(scan->namer, name);
    uint64_t n = u64map_get(seen, key) + 1;
    u64map_put(seen, key, n);
    return n > 1 ? xasprintf("%s#%" PRIu64, name, n) : TAKE_PTR(name);
}

Route *routes_make(Scan *scan, const Source *source) {
    const PerfHeader *header = source->header;
    Route *routes = NEW(Route, header->n_events);
    _cleanup_(u64map_done) U64Map seen = {}, clocks = {}, waits = {};

    for (size_t i = 0; i < header->n_events; i++) {
        const PerfEvent *event = &header->events[i];
        TextId recording = source->current[i]->recording;
        _cleanup_free_ char *name = event_distinct_name(scan, source, i, &seen);
        bool on_cpu = attr_is_clock(&event->attr) || strstr(name, "cycles");

        routes[i].state = event_state(name);
        bool off_cpu = routes[i].state != STATE_RUNNING;
        routes[i].events[0] =
            scan_add_event(scan, recording, name, attr_is_clock(&event->attr) || off_cpu, on_cpu);
        routes[i].events[1] = NO_EVENT;

        /* Only a clock measures the time on a CPU: a cycle has no fixed length. An event whose name
         * had to be changed covers the same time again. */
        bool partial = event->attr.exclude_kernel || event->attr.exclude_user;
        if (attr_is_clock(&event->attr) && !partial && !u64map_get(&clocks, recording)) {
            u64map_put(&clocks, recording, true);
            routes[i].in_wall = true;
        } else if (off_cpu && !strpbrk(name, "@#")) {
            u64map_put(&waits, recording, true);
            routes[i].in_wall = true;
        }
    }

    for (size_t i = 0; i < header->n_events; i++) {
        TextId recording = source->current[i]->recording;

        if (routes[i].in_wall && u64map_get(&clocks, recording) && u64map_get(&waits, recording))
            routes[i].events[1] = scan_add_event(scan, recording, EVENT_WALL, true, false);
    }
    return routes;
}
