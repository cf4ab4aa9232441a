#pragma once

/* Made-up recordings for the tests of the file format. */

#include <elf.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/io.h"
#include "common/perfdata/finisher.h"
#include "common/perfdata/journal.h"
#include "common/perfdata/reader.h"
#include "common/strv.h"
#include "tests/unit/unit.h"

#define SAMPLE_TYPE (STORED_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN)
#define BOOT_TIME (100 * NSEC_PER_SEC)
#define BOOT_WALL (UINT64_C(1700000000) * NSEC_PER_SEC)

static inline int memory_file(const void *data, size_t size) {
    int fd = memfd_create("recording", MFD_CLOEXEC);

    assert_true(fd >= 0);
    assert_int_equal(io_write_all(fd, data, size), 0);
    return fd;
}

static inline Buffer contents_of(int fd) {
    Buffer contents = {};

    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_int_equal(io_read_rest(fd, GIB, &contents), 0);
    return contents;
}

static inline Reader *reader_of(int fd) {
    Reader *reader = nullptr;
    Error error;

    if (reader_open_fd(dup(fd), "recording", &reader, &error) < 0)
        fail_msg("%s", error.message);
    return reader;
}

static inline void add_event(PerfHeader *header, const char *name, uint64_t config) {
    uint64_t id = 40 + header->n_events;

    perf_header_add_event(header, &(PerfEvent){
                                      .attr = {.type = PERF_TYPE_SOFTWARE,
                                               .config = config,
                                               .sample_type = SAMPLE_TYPE,
                                               .sample_freq = 99,
                                               .freq = 1,
                                               .precise_ip = 1,
                                               .sample_id_all = 1},
                                      .name = (char *)name,
                                      .ids = &id,
                                      .n_ids = 1,
                                  });
}

/* The least that a window says. It starts `start` after BOOT_TIME. */
static inline PerfHeader plain_header(uint64_t start) {
    PerfHeader header = {
        .host = {.hostname = xstrdup("db1"),
                 .arch = xstrdup("x86_64"),
                 .boot_id = xstrdup("0b6e6bd4-7d0c-4f7e-8a55-3c1d2e9f4a10"),
                 .e_machine = EM_X86_64},
        .reference_time = BOOT_TIME + start,
        .reference_wall = BOOT_WALL + start,
    };

    add_event(&header, "cpu-clock", PERF_COUNT_SW_CPU_CLOCK);
    return header;
}

static inline void batch_add(JournalBatch *batch, Record record) {
    record_encode(&batch->records, &record, SAMPLE_TYPE);
    if (record.type != PERF_RECORD_SAMPLE)
        return;
    if (batch->n_samples++ == 0)
        batch->first_sample = record.time;
    batch->last_sample = record.time;
}

static inline void batch_append(Journal *journal, JournalBatch *batch, uint64_t until) {
    batch->until = until;
    assert_int_equal(journal_append(journal, batch), 0);
    journal_batch_done(batch);
}

static inline int finished(int journal_fd, FinishOptions options) {
    int fd = memory_file(nullptr, 0);
    Error error;

    if (finish_journal(journal_fd, &options, fd, nullptr, &error) < 0)
        fail_msg("%s", error.message);
    return fd;
}
