#include "common/perfdata/writer.h"

#include <fcntl.h>

#include "common/io.h"
#include "common/perfdata/feature.h"
#include "common/perfdata/packer.h"
#include "common/perfdata/scratch.h"

#define WRITE_SIZE (32 * KIB)
#define ATTR_ENTRY_SIZE (STORED_ATTR_SIZE + 2 * sizeof(uint64_t))

static int writer_target(const Writer *writer) {
    return writer->scratch_fd >= 0 ? writer->scratch_fd : writer->fd;
}

static void writer_write(Writer *writer, const void *data, size_t size) {
    if (writer->failure == 0)
        writer->failure = io_write_all(writer_target(writer), data, size);
}

static void writer_flush(Writer *writer) {
    writer_write(writer, writer->pending.data, writer->pending.size);
    writer->pending.size = 0;
}

void writer_put(Writer *writer, const void *data, size_t size) {
    if (size == 0)
        return;

    checksum_add(writer->checksum, data, size);
    writer->size += size;

    if (writer->pending.size + size > WRITE_SIZE)
        writer_flush(writer);
    if (size > WRITE_SIZE)
        writer_write(writer, data, size);
    else
        buffer_put(&writer->pending, data, size);
}

static void writer_put_buffer(Writer *writer, Buffer *buffer) {
    writer_put(writer, buffer->data, buffer->size);
    buffer->size = 0;
}

/* Empties `body`. False if that was too large for a record. */
static bool writer_put_record(Writer *writer, uint32_t type, Buffer *body) {
    struct perf_event_header record = {.type = type, .size = sizeof(record) + body->size};
    bool fits = sizeof(record) + body->size <= UINT16_MAX;

    if (fits) {
        writer_put(writer, &record, sizeof(record));
        writer_put(writer, body->data, body->size);
    }
    body->size = 0;
    return fits;
}

static bool feature_goes_in_pipe(unsigned bit) {
    return bit != FEATURE_TRACING_DATA && bit != FEATURE_BUILD_ID && bit != FEATURE_BRANCH_STACK &&
           bit != FEATURE_CACHE && bit != FEATURE_HYBRID_TOPOLOGY;
}

static int writer_begin_pipe(Writer *writer, const PerfHeader *header, Error *error) {
    _cleanup_(buffer_done) Buffer out = {};

    buffer_put_u64(&out, PERF_MAGIC);
    buffer_put_u64(&out, PERF_HEADER_SIZE_PIPE);
    writer_put_buffer(writer, &out);

    for (size_t i = 0; i < header->n_events; i++) {
        attr_put(&out, &header->events[i].attr);
        buffer_put(&out, header->events[i].ids, header->events[i].n_ids * sizeof(uint64_t));
        if (!writer_put_record(writer, TOOL_RECORD_ATTR, &out))
            return error_set(error, -E2BIG, "%s has too many ids for pipe mode; write a file",
                             header->events[i].name);
    }

    /* A feature too large for a record, such as the topology of a huge host, is left out. */
    for (unsigned bit = 0; bit < FEATURE_OLD_END; bit++) {
        out.size = 0;
        buffer_put_u64(&out, bit);
        if (feature_goes_in_pipe(bit) && feature_encode(bit, header, &out))
            writer_put_record(writer, TOOL_RECORD_FEATURE, &out);
    }
    out.size = 0;

    if (header->tracing_data.size > 0) {
        size_t size = ALIGN_TO(header->tracing_data.size, 8);

        buffer_put_u32(&out, size);
        buffer_put_u32(&out, 0);
        writer_put_record(writer, TOOL_RECORD_TRACING_DATA, &out);
        buffer_put(&out, header->tracing_data.data, header->tracing_data.size);
        buffer_put_zeros(&out, size - header->tracing_data.size);
    }
    for (size_t i = 0; i < header->n_binaries; i++)
        binary_put(&out, &header->binaries[i], TOOL_RECORD_BUILD_ID);
    writer_put_buffer(writer, &out);
    return 0;
}

int writer_begin(Writer *writer, int fd, const PerfHeader *header, const FinishOptions *options,
                 Error *error) {
    _cleanup_(buffer_done) Buffer attrs = {};

    *writer = (Writer){.options = options, .fd = fd, .scratch_fd = -1, .checksum = checksum_new()};
    if (options->pipe)
        return writer_begin_pipe(writer, header, error);

    off_t start = lseek(fd, 0, SEEK_CUR);
    if (start >= 0 && !(fcntl(fd, F_GETFL) & O_APPEND))
        writer->start = start;
    else if ((writer->scratch_fd = scratch_open(error)) < 0)
        return writer->scratch_fd;

    buffer_put_zeros(&writer->pending, PERF_HEADER_SIZE);
    writer->size = PERF_HEADER_SIZE;

    for (size_t i = 0; i < header->n_events; i++) {
        const PerfEvent *event = &header->events[i];

        attr_put(&attrs, &event->attr);
        buffer_put_u64(&attrs, writer->size);
        buffer_put_u64(&attrs, event->n_ids * sizeof(uint64_t));
        writer_put(writer, event->ids, event->n_ids * sizeof(uint64_t));
    }
    writer->attrs_offset = writer->size;
    writer_put_buffer(writer, &attrs);
    writer->data_offset = writer->size;
    return 0;
}

/* Returns the bitmap. */
static uint64_t writer_put_features(Writer *writer, const PerfHeader *header) {
    _cleanup_(buffer_done) Buffer bodies = {};
    uint64_t bitmap = 0, table[FEATURE_END][2];
    size_t n = 0;

    for (unsigned bit = 0; bit < (writer->options->old_bits ? FEATURE_OLD_END : FEATURE_END);
         bit++) {
        size_t start = bodies.size;

        if (feature_encode(bit, header, &bodies)) {
            bitmap |= UINT64_C(1) << bit;
            table[n][0] = start;
            table[n++][1] = bodies.size - start;
        }
    }
    for (size_t i = 0; i < n; i++)
        table[i][0] += writer->size + n * sizeof(table[0]);

    writer_put(writer, table, n * sizeof(table[0]));
    writer_put_buffer(writer, &bodies);
    return bitmap;
}

static void writer_end_file(Writer *writer, const PerfHeader *header, const Buffer *notes,
                            const PerfSummary *summary) {
    _cleanup_(buffer_done) Buffer out = {};

    /* To perf, an empty data section means that the writer died. */
    if (writer->size == writer->data_offset) {
        records_put_round(&out);
        writer_put_buffer(writer, &out);
    }

    uint64_t data_size = writer->size - writer->data_offset;
    uint64_t bitmap = writer_put_features(writer, header);
    uint64_t words[PERF_HEADER_SIZE / sizeof(uint64_t)] = {
        PERF_MAGIC,
        PERF_HEADER_SIZE,
        ATTR_ENTRY_SIZE,
        writer->attrs_offset,
        writer->data_offset - writer->attrs_offset,
        writer->data_offset,
        data_size,
        [9] = bitmap,
    };

    footer_put_checked(&out, summary, writer->size);
    writer_put(writer, notes->data, notes->size);
    writer_put_buffer(writer, &out);
    checksum_add(writer->checksum, words, sizeof(words));
    footer_put_checksum(&out, checksum_value(writer->checksum));
    writer_put_buffer(writer, &out);
    writer_flush(writer);

    if (writer->failure == 0 &&
        pwrite(writer_target(writer), words, sizeof(words), (off_t)writer->start) != sizeof(words))
        writer->failure = negative_errno();
}

int writer_end(Writer *writer, const PerfHeader *header, const Buffer *notes, FinishResult *result,
               Error *error) {
    PerfSummary summary = {.n_samples = result->n_samples, .n_lost = result->n_lost};

    summary_describe(&summary, header);
    if (writer->options->pipe)
        writer_flush(writer);
    else
        writer_end_file(writer, header, notes, &summary);

    if (writer->failure == 0 && writer->scratch_fd >= 0)
        writer->failure = lseek(writer->scratch_fd, 0, SEEK_SET) < 0
                              ? negative_errno()
                              : scratch_copy(writer->scratch_fd, writer->fd);
    if (writer->failure < 0)
        return io_write_error(error, writer->failure, "cannot write the recording");

    for (size_t i = 0; i < header->n_binaries; i++)
        result->n_derived_ids += build_id_is_derived(&header->binaries[i].build_id);
    result->size = writer->size;
    result->start_wall = summary.start_wall;
    result->end_wall = summary.end_wall;
    return 0;
}

void writer_done(Writer *writer) {
    closep(&writer->scratch_fd);
    buffer_done(&writer->pending);
    free(writer->checksum);
}
