#pragma once

/* Streams anyone's perf.data, or a journal, in the host's byte order and in time order. */

#include "common/perfdata/perf-file.h"
#include "common/perfdata/record.h"

typedef struct Reader Reader;

/* "-" is stdin. */
int reader_open(const char *path, Reader **ret, Error *error);

/* Takes `fd`. `name` is for messages. */
int reader_open_fd(int fd, const char *name, Reader **ret, Error *error);

void reader_free(Reader *reader);
DEFINE_CLEANUP(Reader *, reader_free)

const PerfHeader *reader_header(const Reader *reader);

/* For note_next(). Empty if another program wrote the file. */
const Buffer *reader_notes(const Reader *reader);

/* Returns 1 and a record that lasts until the next call, or 0 at the end. `ret_event` is the index
 * of its event in the header. Damage ends the stream early: see reader_damage().
 *
 * A sample that read counters comes once for each that has advanced, with the gain as its period.
 */
int reader_next(Reader *reader, Record *ret, size_t *ret_event, Error *error);

/* What was wrong with the file so far and at which offset, or nullptr. */
const char *reader_damage(const Reader *reader);

/* The same, but each record comes just once, with its bytes, and periods are left alone. */
int reader_next_stored(Reader *reader, Record *ret, size_t *ret_event,
                       const struct perf_event_header **ret_bytes, Error *error);

/* Whether samples are still to come that are older than the records returned. */
bool reader_holds_back(const Reader *reader);

/* Of the records returned so far. */
typedef struct ReaderTotals {
    uint64_t n_samples; /* records, whatever each has read */
    uint64_t n_lost;
    uint64_t first_sample, last_sample;
    bool hardware_trace; /* was passed over */
} ReaderTotals;

ReaderTotals reader_totals(const Reader *reader);

const PerfFile *reader_file(const Reader *reader);
