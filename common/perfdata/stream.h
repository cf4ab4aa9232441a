#pragma once

/* Cuts a file's data into records in the order they are stored, expanding compressed ones. */

#include <zstd.h>

#include "common/perfdata/perf-file.h"

/* Bytes that are waiting to be cut up. */
typedef struct StreamBuffer {
    uint8_t *data;
    size_t at, end;
} StreamBuffer;

/* Set the first three members; the rest starts as zeros. */
typedef struct RecordStream {
    PerfFile *file;
    bool leave_compressed;
    Checksum *checksum; /* takes in all that is read, and is freed with the stream; or nullptr */

    uint64_t offset; /* of the last record, or of the compressed one that it ended in */
    bool ended;

    size_t next_extent;
    Extent unread;
    StreamBuffer stored, expanded;
    ZSTD_DCtx *unpacker;
    ZSTD_inBuffer packed;
    bool expanding;
    void *aligned;
} RecordStream;

/* Returns 1 and a record that lasts until the next call, aligned, with only its header in the
 * host's byte order. Damage is noted in the file, and ends the stream. */
int stream_next(RecordStream *stream, struct perf_event_header **ret);
void stream_done(RecordStream *stream);

Cursor stream_body(const RecordStream *stream, const struct perf_event_header *record);
