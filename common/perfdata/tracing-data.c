#include "common/perfdata/tracing-data.h"

#include "common/cursor.h"
#include "common/perfdata/format.h"

/* Where the list of systems is: a count, then each one's name and formats. */
typedef struct Systems {
    size_t start, end; /* after the count */
    uint32_t count;
    bool swap;
} Systems;

static void skip_formats(Cursor *in) {
    for (uint32_t n = cursor_u32(in); n > 0 && !in->overrun; n--)
        cursor_take(in, cursor_u64(in));
}

static bool systems_find(const Buffer *data, Systems *ret) {
    Cursor in = {.at = data->data, .left = data->size};

    cursor_string(&in); /* magic and version */
    in.swap = cursor_u8(&in) != HOST_IS_BIG_ENDIAN;
    cursor_u8(&in);  /* size of a long */
    cursor_u32(&in); /* size of a page */
    for (int i = 0; i < 2; i++) {
        cursor_string(&in); /* "header_page", "header_event" */
        cursor_take(&in, cursor_u64(&in));
    }
    skip_formats(&in); /* ftrace's own */

    *ret = (Systems){.count = cursor_u32(&in), .swap = in.swap};
    ret->start = data->size - in.left;
    for (uint32_t i = 0; i < ret->count && !in.overrun; i++) {
        cursor_string(&in);
        skip_formats(&in);
    }
    ret->end = data->size - in.left;
    return !in.overrun;
}

void tracing_data_merge(Buffer *into, const Buffer *from) {
    Systems ours, theirs;
    Buffer merged = {};

    if (into->size == 0) {
        buffer_put(into, from->data, from->size);
        return;
    }
    if (!systems_find(into, &ours) || !systems_find(from, &theirs) ||
        memmem(into->data, into->size, from->data + theirs.start, theirs.end - theirs.start))
        return;

    uint32_t count = ours.count + theirs.count;
    buffer_put(&merged, into->data, ours.start - sizeof(count));
    buffer_put_u32(&merged, ours.swap ? bswap_32(count) : count);
    buffer_put(&merged, from->data + theirs.start, theirs.end - theirs.start);
    buffer_put(&merged, into->data + ours.start, into->size - ours.start);
    buffer_done(into);
    *into = merged;
}
