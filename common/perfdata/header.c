#include "common/perfdata/header.h"

#include "common/alloc.h"
#include "common/strv.h"

void perf_header_done(PerfHeader *header) {
    host_info_done(&header->host);
    free(header->version);
    strv_free(header->command_line);

    for (size_t i = 0; i < header->n_events; i++) {
        free(header->events[i].name);
        free(header->events[i].ids);
    }
    free(header->events);

    for (size_t i = 0; i < header->n_binaries; i++)
        free(header->binaries[i].path);
    free(header->binaries);

    buffer_done(&header->tracing_data);
    free(header->spans);
    *header = (PerfHeader){};
}

void perf_header_add_event(PerfHeader *header, const PerfEvent *event) {
    PerfEvent copy = *event;

    copy.name = xstrdup(event->name);
    copy.ids = xmemdup(event->ids, event->n_ids * sizeof(uint64_t));
    *ARRAY_APPEND(header->events, header->n_events) = copy;
}

void perf_header_add_binary(PerfHeader *header, const PerfBinary *binary) {
    PerfBinary copy = *binary;

    copy.path = xstrdup(binary->path);
    *ARRAY_APPEND(header->binaries, header->n_binaries) = copy;
}

static int span_compare(const void *a, const void *b) {
    return CMP(((const PerfSpan *)a)->since, ((const PerfSpan *)b)->since);
}

static bool span_continues(const PerfSpan *span, const PerfSpan *next) {
    uint64_t expected_wall = span->since_wall + (next->since - span->since);

    return next->since <= span->until + SPAN_SLACK &&
           next->since_wall - expected_wall + SPAN_SLACK <= 2 * SPAN_SLACK;
}

void perf_header_join_spans(PerfHeader *header) {
    PerfSpan *last = header->spans;

    if (header->n_spans == 0)
        return;

    qsort(header->spans, header->n_spans, sizeof(PerfSpan), span_compare);
    for (size_t i = 1; i < header->n_spans; i++)
        if (span_continues(last, &header->spans[i]))
            last->until = MAX(last->until, header->spans[i].until);
        else
            *++last = header->spans[i];
    header->n_spans = last - header->spans + 1;
}

uint64_t perf_header_wall(const PerfHeader *header, uint64_t time) {
    if (header->n_spans == 0)
        return header->reference_wall ? header->reference_wall + (time - header->reference_time)
                                      : 0;

    /* The last span that has begun by then, or else the first. */
    const PerfSpan *span = header->spans;
    for (size_t n = header->n_spans; n > 1; n -= n / 2)
        if (span[n / 2].since <= time)
            span += n / 2;
    return span->since_wall + (time - span->since);
}

bool perf_header_is_ours(const PerfHeader *header) {
    return header->version && startswith(header->version, "tacho");
}

bool perf_event_is_wait(const PerfEvent *event) {
    return event->name &&
           (startswith(event->name, EVENT_SLEEPING) || startswith(event->name, EVENT_RUNNABLE));
}
