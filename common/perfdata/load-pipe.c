/* perf's pipe mode: what a header would hold comes as records, anywhere among the others. */

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/stream.h"

#define EVENT_UPDATE_NAME 2

static void pipe_add_event(PerfFile *file, Cursor in, uint64_t offset) {
    Cursor peek = in;

    cursor_u32(&peek);
    uint32_t size = cursor_u32(&peek) ?: PERF_ATTR_SIZE_VER0;
    if (size < PERF_ATTR_SIZE_VER0 || size > in.left || file->header.n_events >= EVENTS_MAX) {
        perf_file_damaged(file, offset, "an event's attributes are malformed");
        return;
    }

    PerfEvent *event = ARRAY_APPEND(file->header.events, file->header.n_events);
    attr_take(&in, size, &event->attr);
    event_take_ids(&in, in.left / sizeof(uint64_t), event);
}

/* perf names an event by its first id. */
static void pipe_update_event(PerfHeader *header, Cursor in) {
    uint64_t kind = cursor_u64(&in), id = cursor_u64(&in);
    const char *name = cursor_string(&in);

    for (size_t i = 0; kind == EVENT_UPDATE_NAME && *name && i < header->n_events; i++) {
        PerfEvent *event = &header->events[i];

        if (!event->name && event->n_ids > 0 && event->ids[0] == id)
            event->name = xstrdup(name);
    }
}

/* Notes where the features are. Those that refer to events may come before them. */
static void pipe_apply(const RecordStream *stream, const struct perf_event_header *record,
                       Extent features[static FEATURE_END]) {
    Cursor in = stream_body(stream, record);
    uint64_t end = stream->offset + record->size;

    if (record->type == TOOL_RECORD_ATTR)
        pipe_add_event(stream->file, in, stream->offset);
    else if (record->type == TOOL_RECORD_EVENT_UPDATE)
        pipe_update_event(&stream->file->header, in);
    else if (record->type == TOOL_RECORD_BUILD_ID)
        binary_take(&in, record->misc, &stream->file->header);
    else if (record->type == TOOL_RECORD_TRACING_DATA)
        features[FEATURE_TRACING_DATA] = (Extent){end, cursor_u32(&in)};
    else if (record->type == TOOL_RECORD_FEATURE) {
        uint64_t bit = cursor_u64(&in);

        if (bit < FEATURE_END)
            features[bit] = (Extent){end - in.left, in.left};
    }
}

int pipe_load(PerfFile *file, Error *error) {
    _cleanup_(stream_done) RecordStream stream = {.file = file, .leave_compressed = true};
    Extent features[FEATURE_END] = {};
    struct perf_event_header *record;
    int r;

    file->layout = LAYOUT_PIPE;
    *ARRAY_APPEND(file->extents, file->n_extents) =
        (Extent){PERF_HEADER_SIZE_PIPE, file->size - PERF_HEADER_SIZE_PIPE};

    while ((r = stream_next(&stream, &record)) > 0)
        pipe_apply(&stream, record, features);
    if (r < 0)
        return error_set(error, r, "%m");
    if (file->header.n_events == 0)
        return error_set(error, -EBADMSG, "it has no events: %s",
                         file->damage ?: "its writer stopped before it had recorded anything");

    for (unsigned bit = 0; bit < FEATURE_END; bit++)
        perf_file_load_feature(file, bit, features[bit]);
    return 0;
}
