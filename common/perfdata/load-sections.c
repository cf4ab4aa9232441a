/* perf's file mode: a header that points to attributes and data, with features after the data. */

#include <inttypes.h>

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/perf-file.h"

#define EXTENT_SIZE (2 * sizeof(uint64_t))

typedef struct FileHeader {
    uint64_t attr_entry_size;
    Extent attrs, data;
    uint64_t bitmap[FEATURE_BITS / 64];
} FileHeader;

static Extent extent_take(Cursor *in) {
    uint64_t offset = cursor_u64(in);

    return (Extent){offset, cursor_u64(in)};
}

static bool bitmap_has(const uint64_t *bitmap, unsigned bit) {
    return bitmap[bit / 64] >> bit % 64 & 1;
}

/* The bitmap is an array of the writer's longs, whose size is not stored. It matters on a
 * big-endian writer, and shows in where HOSTNAME is. */
static void bitmap_take(Cursor *in, uint64_t bitmap[static FEATURE_BITS / 64]) {
    for (size_t i = 0; i < FEATURE_BITS / 64; i++)
        bitmap[i] = cursor_u64(in);

    if (in->swap != HOST_IS_BIG_ENDIAN && !bitmap_has(bitmap, FEATURE_HOSTNAME) &&
        bitmap_has(bitmap, FEATURE_HOSTNAME + 32))
        for (size_t i = 0; i < FEATURE_BITS / 64; i++)
            bitmap[i] = bitmap[i] << 32 | bitmap[i] >> 32;
}

static int file_header_read(const PerfFile *file, uint64_t size, FileHeader *ret) {
    _cleanup_(buffer_done) Buffer storage = {};
    Cursor in;

    int r = perf_file_view(file, (Extent){0, size}, &storage, &in);
    if (r < 0)
        return r;

    cursor_take(&in, PERF_HEADER_SIZE_PIPE);
    ret->attr_entry_size = cursor_u64(&in);
    ret->attrs = extent_take(&in);
    ret->data = extent_take(&in);
    extent_take(&in);
    bitmap_take(&in, ret->bitmap);
    return 0;
}

static int load_events(PerfFile *file, const FileHeader *header, Error *error) {
    _cleanup_(buffer_done) Buffer storage = {}, id_storage = {};
    uint64_t entry_size = header->attr_entry_size, id_bytes = 0;
    Cursor in, ids;

    if (entry_size < PERF_ATTR_SIZE_VER0 + EXTENT_SIZE || header->attrs.size < entry_size ||
        header->attrs.size / entry_size > EVENTS_MAX ||
        perf_file_view(file, header->attrs, &storage, &in) < 0)
        return error_set(error, -EBADMSG,
                         "its events, at offset %" PRIu64 ", are damaged or cut off",
                         header->attrs.offset);

    while (in.left >= entry_size) {
        PerfEvent *event = ARRAY_APPEND(file->header.events, file->header.n_events);

        attr_take(&in, entry_size - EXTENT_SIZE, &event->attr);
        Extent extent = extent_take(&in);
        if (extent.size == 0)
            continue;

        id_bytes += extent.size;
        if (id_bytes > MIN(file->size, SECTION_SIZE_MAX) ||
            perf_file_view(file, extent, &id_storage, &ids) < 0)
            return error_set(error, -EBADMSG,
                             "the ids of an event, at offset %" PRIu64 ", are damaged or cut off",
                             extent.offset);
        event_take_ids(&ids, extent.size / sizeof(uint64_t), event);
    }
    return 0;
}

static void load_features(PerfFile *file, const FileHeader *header) {
    _cleanup_(buffer_done) Buffer storage = {};
    Extent table = {header->data.offset + header->data.size, 0};
    Cursor entries;

    for (size_t i = 0; i < ELEMENTSOF(header->bitmap); i++)
        table.size += __builtin_popcountll(header->bitmap[i]) * EXTENT_SIZE;
    if (perf_file_view(file, table, &storage, &entries) < 0) {
        perf_file_damaged(file, file->size, "the file ends before it has described its host");
        return;
    }

    for (unsigned bit = 0; bit < FEATURE_BITS; bit++)
        if (bitmap_has(header->bitmap, bit))
            perf_file_load_feature(file, bit, extent_take(&entries));
}

/* The footer repeats enough of the notes for a window to keep its place in a merge. */
static void header_salvage(PerfHeader *header, const PerfSummary *summary) {
    uint64_t since = header->reference_time + (summary->start_wall - header->reference_wall);
    uint64_t length = summary->end_wall - summary->start_wall;

    if (*summary->boot_id && length <= UINT64_MAX - since) {
        header->host.boot_id = xstrdup(summary->boot_id);
        *ARRAY_APPEND(header->spans, header->n_spans) =
            (PerfSpan){since, since + length, summary->start_wall};
    }
}

static int load_notes(PerfFile *file) {
    _cleanup_(buffer_done) Buffer compressed = {};
    Cursor in;

    int r = footer_read(file);
    if (r == -EMEDIUMTYPE && perf_header_is_ours(&file->header))
        perf_file_damaged(
            file, file->size,
            "the notes are missing: the file was cut off, or rewritten by another tool");
    if (r < 0)
        return r == -EMEDIUMTYPE ? 0 : r;

    uint64_t offset = file->footer.notes_offset;
    if (file->footer.version != NOTES_VERSION)
        perf_file_damaged(file, offset,
                          "the notes are of version %" PRIu64 ", which takes a newer tacho",
                          file->footer.version);
    else if (perf_file_view(file, (Extent){offset, file->size - FOOTER_SIZE - offset}, &compressed,
                            &in) < 0 ||
             notes_expand(&compressed, &file->notes) < 0) {
        perf_file_damaged(file, offset, "the notes are damaged, and the symbols with them");
        buffer_done(&file->notes);
        header_salvage(&file->header, &file->footer.summary);
    }
    header_note_apply(&file->notes, &file->header);
    return 0;
}

int sections_load(PerfFile *file, uint64_t header_size, Error *error) {
    FileHeader header;

    if (file_header_read(file, header_size, &header) < 0)
        return error_set(error, -EBADMSG, "it ends at offset %" PRIu64 ", inside its header",
                         file->size);
    if (bitmap_has(header.bitmap, FEATURE_DIR_FORMAT))
        return error_set(error, -EOPNOTSUPP,
                         "its samples are in other files, as 'perf record --threads' leaves them; "
                         "join them with 'perf inject -i FOLDER -o - >FILE'");

    int r = load_events(file, &header, error);
    if (r < 0)
        return r;
    if (header.data.offset > file->size || header.data.offset < header_size)
        return error_set(error, -EBADMSG,
                         "it has no records at offset %" PRIu64 ", where its header puts them",
                         header.data.offset);

    Extent *data = ARRAY_APPEND(file->extents, file->n_extents);
    *data = (Extent){header.data.offset, file->size - header.data.offset};

    /* perf writes the size and the features last, so a run that was killed has neither. */
    if (header.data.size == 0)
        perf_file_damaged(file, file->size,
                          "the file ends unfinished: its writer was killed or is still running");
    else if (header.data.size > data->size)
        perf_file_damaged(file, file->size,
                          "the file is cut off, %" PRIu64 " bytes before the end of its records",
                          header.data.size - data->size);
    else {
        data->size = header.data.size;
        load_features(file, &header);
        r = load_notes(file);
    }
    return r < 0 ? error_set(error, r, "%m") : 0;
}
