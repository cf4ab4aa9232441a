#pragma once

/* Streams anyone's perf.data, or a journal, in the host's byte order and in time order. */

#include "common/error.h"
#include "common/perfdata/header.h"
#include "common/perfdata/record.h"

typedef struct Reader Reader;

/* "-" is stdin. */
int reader_open(const char *path, Reader **ret, Error *error);
void reader_free(Reader *reader);
DEFINE_CLEANUP(Reader *, reader_free)

const PerfHeader *reader_header(const Reader *reader);

/* For note_next(). Empty if another program wrote the file. */
const Buffer *reader_notes(const Reader *reader);

/* Returns 1 and a record that lasts until the next call, or 0 at the end. `ret_event` is the index
 * of its event in the header. Damage ends the stream early: see reader_damage(). */
int reader_next(Reader *reader, Record *ret, size_t *ret_event, Error *error);

/* What was wrong with the file so far and at which offset, or NULL. */
const char *reader_damage(const Reader *reader);
