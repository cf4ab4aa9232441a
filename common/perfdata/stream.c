#include "common/perfdata/stream.h"

#include "common/alloc.h"
#include "common/perfdata/format.h"
#include "common/perfdata/record.h"

/* Holds any record, and stays in the CPU's cache. */
#define BUFFER_SIZE (192 * KIB)

/* Types that neither the kernel nor any tool is near to using are taken for damage. */
#define PLAUSIBLE_TYPES 256

void stream_done(RecordStream *stream) {
    ZSTD_freeDCtx(stream->unpacker);
    free(stream->stored.data);
    free(stream->expanded.data);
    free(stream->aligned);
    free(stream->checksum);
}

Cursor stream_body(const RecordStream *stream, const struct perf_event_header *record) {
    return (Cursor){.at = (const uint8_t *)(record + 1),
                    .left = record->size - sizeof(*record),
                    .swap = stream->file->swap};
}

static int stream_damaged(RecordStream *stream, const char *what) {
    perf_file_damaged(stream->file, stream->offset, "%s", what);
    stream->ended = true;
    return 0;
}

static size_t stream_buffer_left(const StreamBuffer *buffer) {
    return buffer->end - buffer->at;
}

/* Moves what is left to the front. */
static void stream_buffer_rewind(StreamBuffer *buffer) {
    buffer->data = buffer->data ?: xreallocarray(nullptr, BUFFER_SIZE, 1);
    memmove(buffer->data, buffer->data + buffer->at, stream_buffer_left(buffer));
    buffer->end -= TAKE_VALUE(buffer->at, 0);
}

static bool header_is_plausible(const struct perf_event_header *header) {
    return header->size >= sizeof(*header) && header->type != 0 &&
           (header->type & ~TOOL_RECORD_SIMPLEPERF) < PLAUSIBLE_TYPES;
}

/* nullptr if the buffer does not hold a whole record. */
static inline struct perf_event_header *stream_cut(RecordStream *stream, StreamBuffer *buffer) {
    struct perf_event_header header;

    if (stream_buffer_left(buffer) < sizeof(header))
        return nullptr;

    uint8_t *bytes = buffer->data + buffer->at;
    memcpy(&header, bytes, sizeof(header));
    if (stream->file->swap)
        header = (struct perf_event_header){bswap_32(header.type), bswap_16(header.misc),
                                            bswap_16(header.size)};
    if (!header_is_plausible(&header)) {
        stream_damaged(stream, "a record has no valid header");
        return nullptr;
    }
    if (stream_buffer_left(buffer) < header.size)
        return nullptr;

    buffer->at += header.size;
    if ((uintptr_t)bytes % sizeof(uint64_t) != 0) {
        stream->aligned = stream->aligned ?: xreallocarray(nullptr, UINT16_MAX, 1);
        bytes = memcpy(stream->aligned, bytes, header.size);
    }
    return stream->file->swap ? memcpy(bytes, &header, sizeof(header)) : (void *)bytes;
}

static int stream_read(RecordStream *stream) {
    StreamBuffer *buffer = &stream->stored;

    while (stream->unread.size == 0 && stream->next_extent < stream->file->n_extents)
        stream->unread = stream->file->extents[stream->next_extent++];

    if (stream->unread.size == 0) {
        stream->ended = true;
        if (stream_buffer_left(buffer) > 0 || stream_buffer_left(&stream->expanded) > 0)
            return stream_damaged(stream, "the data ends in the middle of a record");
        return 0;
    }

    stream_buffer_rewind(buffer);
    size_t n = MIN(stream->unread.size, BUFFER_SIZE - buffer->end);

    int r = perf_file_read(stream->file, stream->unread.offset, buffer->data + buffer->end, n);
    if (r < 0)
        return r == -ENODATA ? stream_damaged(stream, "the file shrank while it was read") : r;
    if (stream->checksum)
        checksum_add(stream->checksum, buffer->data + buffer->end, n);

    buffer->end += n;
    stream->unread.offset += n;
    stream->unread.size -= n;
    return 0;
}

static void stream_expand(RecordStream *stream) {
    stream_buffer_rewind(&stream->expanded);
    stream->unpacker = stream->unpacker ?: must_allocate(ZSTD_createDCtx());

    ZSTD_outBuffer to = {stream->expanded.data, BUFFER_SIZE, stream->expanded.end};
    if (ZSTD_isError(ZSTD_decompressStream(stream->unpacker, &to, &stream->packed))) {
        stream_damaged(stream, "compressed records cannot be expanded");
        return;
    }
    stream->expanded.end = to.pos;
    stream->expanding = stream->packed.pos < stream->packed.size || to.pos == to.size;
}

static void stream_start_expanding(RecordStream *stream, const struct perf_event_header *record) {
    Cursor body = stream_body(stream, record);
    uint64_t size = record->type == TOOL_RECORD_COMPRESSED2 ? cursor_u64(&body) : body.left;

    if (body.overrun || size > body.left) {
        stream_damaged(stream, "a compressed record is too short for its contents");
        return;
    }

    /* The record itself may be a copy, which an expanded one would overwrite. */
    stream->packed = (ZSTD_inBuffer){stream->stored.data + stream->stored.at - body.left, size, 0};
    stream->expanding = size > 0;
}

/* Some records are followed by bytes that their size does not count. */
static void stream_skip_payload(RecordStream *stream, const struct perf_event_header *record) {
    Cursor body = stream_body(stream, record);
    uint64_t size = 0;

    if (record->type == TOOL_RECORD_TRACING_DATA)
        size = cursor_u32(&body);
    else if (record->type == TOOL_RECORD_AUXTRACE)
        size = cursor_u64(&body);
    else if (record->type >= TOOL_RECORD_SIMPLEPERF)
        size = (uint64_t)record->misc << 16;

    size_t buffered = MIN(size, stream_buffer_left(&stream->stored));
    if (size - buffered > stream->unread.size) {
        stream_damaged(stream, "the data ends in the middle of a record");
        return;
    }
    stream->stored.at += buffered;
    stream->unread.offset += size - buffered;
    stream->unread.size -= size - buffered;
}

/* Returns 1 for a record, and 0 after any other step forward. */
static inline int stream_step(RecordStream *stream, struct perf_event_header **ret) {
    if ((*ret = stream_cut(stream, &stream->expanded)))
        return 1;
    if (stream->ended)
        return 0;
    if (stream->expanding) {
        stream_expand(stream);
        return 0;
    }

    stream->offset = stream->unread.offset - stream_buffer_left(&stream->stored);
    struct perf_event_header *record = *ret = stream_cut(stream, &stream->stored);
    if (!record)
        return stream->ended ? 0 : stream_read(stream);
    if (record->type < RECORD_TYPE_TOOL_FIRST)
        return 1;

    if (record->type != TOOL_RECORD_COMPRESSED && record->type != TOOL_RECORD_COMPRESSED2) {
        stream_skip_payload(stream, record);
        return !stream->ended;
    }
    if (!stream->leave_compressed)
        stream_start_expanding(stream, record);
    return stream->leave_compressed;
}

int stream_next(RecordStream *stream, struct perf_event_header **ret) {
    int r = 0;

    while (r == 0 && !stream->ended)
        r = stream_step(stream, ret);
    return r;
}
