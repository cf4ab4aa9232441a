#pragma once

/* Lays out one perf.data file from what it is handed: events first, then records, then the rest. */

#include "common/perfdata/finisher.h"
#include "common/perfdata/footer.h"

typedef struct Writer {
    const FinishOptions *options;
    int fd;
    int scratch_fd; /* stands in for an `fd` that cannot seek back to the header */
    uint64_t start; /* where in the descriptor the file begins */

    Buffer pending;
    uint64_t size, data_offset, attrs_offset;
    Checksum *checksum; /* of what has been written after the header */
    int failure;        /* the first; later writes do nothing */
} Writer;

#define WRITER_INIT ((Writer){.fd = -1, .scratch_fd = -1})

/* The header's events must be final. In pipe mode all of it must be. */
int writer_begin(Writer *writer, int fd, const PerfHeader *header, const FinishOptions *options,
                 Error *error);

/* Bytes of the data section. */
void writer_put(Writer *writer, const void *data, size_t size);

/* Reports any failure since the beginning. `notes` are compressed. Completes `result`, whose counts
 * must be set. */
int writer_end(Writer *writer, const PerfHeader *header, const Buffer *notes, FinishResult *result,
               Error *error);

void writer_done(Writer *writer);
