/* The features that tell what was recorded: events, their groups, and binaries. */

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/swap.h"

#define MISC_BUILD_ID_SIZE 0x8000
#define BINARY_HEAD_SIZE 36

static_assert(sizeof(struct perf_event_attr) >= STORED_ATTR_SIZE, "kernel headers are too old");

void attr_put(Buffer *out, const struct perf_event_attr *attr) {
    struct perf_event_attr stored = *attr;

    stored.size = STORED_ATTR_SIZE;
    buffer_put(out, &stored, STORED_ATTR_SIZE);
}

void attr_take(Cursor *in, size_t size, struct perf_event_attr *ret) {
    const void *bytes = cursor_take(in, size);

    memset(ret, 0, sizeof(*ret));
    if (bytes)
        memcpy(ret, bytes, MIN(size, STORED_ATTR_SIZE));
    if (in->swap)
        swap_attr(ret);
}

void event_take_ids(Cursor *in, size_t n, PerfEvent *event) {
    for (size_t i = 0; i < n; i++)
        *ARRAY_APPEND(event->ids, event->n_ids) = cursor_u64(in);
}

bool event_desc_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, header->n_events);
    buffer_put_u32(out, STORED_ATTR_SIZE);
    for (size_t i = 0; i < header->n_events; i++) {
        const PerfEvent *event = &header->events[i];

        attr_put(out, &event->attr);
        buffer_put_u32(out, event->n_ids);
        feature_put_string(out, event->name);
        buffer_put(out, event->ids, event->n_ids * sizeof(uint64_t));
    }
    return header->n_events > 0;
}

/* Events that the header has already are only given their names. */
void event_desc_decode(Cursor *in, PerfHeader *header) {
    uint32_t n = feature_take_count(in, PERF_ATTR_SIZE_VER0), attr_size = cursor_u32(in);
    bool defines = header->n_events == 0;

    for (uint32_t i = 0; i < MIN(n, EVENTS_MAX) && !in->overrun; i++) {
        PerfEvent event = {};

        attr_take(in, attr_size, &event.attr);
        uint32_t n_ids = feature_take_count(in, sizeof(uint64_t));
        event.name = feature_take_string(in);
        event_take_ids(in, n_ids, &event);

        if (defines && !in->overrun)
            *ARRAY_APPEND(header->events, header->n_events) = TAKE_STRUCT(event);
        else if (i < header->n_events && !header->events[i].name && *event.name)
            header->events[i].name = TAKE_PTR(event.name);
        free(event.name);
        free(event.ids);
    }
}

bool group_desc_encode(const PerfHeader *header, Buffer *out) {
    uint32_t n = 0;

    for (size_t i = 0; i < header->n_events; i++)
        n += header->events[i].group_size > 1;

    buffer_put_u32(out, n);
    for (size_t i = 0; i < header->n_events; i++)
        if (header->events[i].group_size > 1) {
            feature_put_string(out, "{anon_group}");
            buffer_put_u32(out, i);
            buffer_put_u32(out, header->events[i].group_size);
        }
    return n > 0;
}

void group_desc_decode(Cursor *in, PerfHeader *header) {
    for (uint32_t n = feature_take_count(in, 3 * sizeof(uint32_t)); n > 0; n--) {
        free(feature_take_string(in));
        uint64_t leader = cursor_u32(in), size = cursor_u32(in);

        if (size == 0 || leader + size > header->n_events) {
            in->overrun = true;
            return;
        }
        header->events[leader].group_size = size;
    }
}

void binary_put(Buffer *out, const PerfBinary *binary, uint32_t type) {
    size_t length = strnlen(binary->path, PATH_MAX);
    size_t size = BINARY_HEAD_SIZE + ALIGN_TO(length + 1, 64);

    if (type != 0)
        size = ALIGN_TO(size, 8);

    buffer_put_u32(out, type);
    buffer_put_u16(out, MISC_BUILD_ID_SIZE |
                            (binary->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER));
    buffer_put_u16(out, size);
    buffer_put_u32(out, UINT32_MAX); /* the host, not a guest */
    buffer_put(out, binary->build_id.bytes, BUILD_ID_MAX);
    buffer_put_u8(out, binary->build_id.size);
    buffer_put_zeros(out, 3);
    buffer_put(out, binary->path, length);
    buffer_put_zeros(out, size - BINARY_HEAD_SIZE - length);
}

bool build_ids_encode(const PerfHeader *header, Buffer *out) {
    size_t start = out->size;

    for (size_t i = 0; i < header->n_binaries; i++)
        if (header->binaries[i].build_id.size > 0)
            binary_put(out, &header->binaries[i], 0);
    return out->size > start;
}

void binary_take(Cursor *in, uint16_t misc, PerfHeader *header) {
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

    cursor_u32(in);
    const uint8_t *id = cursor_take(in, BUILD_ID_MAX + 4);
    if (!id || mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;

    PerfBinary *binary = ARRAY_APPEND(header->binaries, header->n_binaries);
    binary->path = xstrndup((const char *)in->at, in->left);
    binary->kernel = mode == PERF_RECORD_MISC_KERNEL;
    binary->build_id.size =
        misc & MISC_BUILD_ID_SIZE ? MIN(id[BUILD_ID_MAX], BUILD_ID_MAX) : BUILD_ID_MAX;
    memcpy(binary->build_id.bytes, id, binary->build_id.size);
}

void build_ids_decode(Cursor *in, PerfHeader *header) {
    while (in->left > 0) {
        cursor_u32(in);
        uint16_t misc = cursor_u16(in);
        size_t size = cursor_u16(in) - sizeof(struct perf_event_header);
        Cursor entry = {.at = cursor_take(in, size), .left = size};

        if (entry.at)
            binary_take(&entry, misc, header);
        in->overrun |= entry.overrun;
    }
}
