#pragma once

/* Whatever the input, what the finisher makes of it must read back whole. */

#include <sys/mman.h>

#include "common/io.h"
#include "common/perfdata/finisher.h"
#include "common/perfdata/reader.h"

static inline int file_of(const uint8_t *data, size_t size) {
    int fd = memfd_create("fuzz", MFD_CLOEXEC);

    if (fd < 0 || io_write_all(fd, data, size) < 0)
        abort();
    return fd;
}

/* nullptr if it cannot be opened. */
static inline Reader *read_through(int fd) {
    Reader *reader;
    Record record;
    size_t event;

    if (reader_open_fd(dup(fd), "fuzz", &reader, nullptr) < 0)
        return nullptr;
    while (reader_next(reader, &record, &event, nullptr) > 0)
        assert(event < reader_header(reader)->n_events);
    return reader;
}

static inline void check_finished(int fd, const FinishResult *result) {
    _cleanup_(reader_freep) Reader *reader = read_through(fd);

    if (!reader || reader_totals(reader).n_samples != result->n_samples)
        abort();
}
