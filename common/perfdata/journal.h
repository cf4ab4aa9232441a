#pragma once

/* The open window: a header, then batches, only ever appended. Each is checksummed, so whatever a
 * crash leaves is readable up to the last whole batch. */

#include "common/perfdata/header.h"
#include "common/perfdata/packer.h"

typedef struct JournalBatch {
    Buffer records; /* whole records in time order, none older than an earlier batch's */
    Buffer notes;
    PerfBinary *binaries; /* those that the records mention for the first time */
    size_t n_binaries;
    uint64_t n_samples, first_sample, last_sample;
    uint64_t until; /* the journal now covers everything up to this time */
} JournalBatch;

void journal_batch_done(JournalBatch *batch);

typedef struct Journal Journal;

/* Borrows `fd`, an empty file, and `packer`, which may have served another journal or be nullptr
 * for no compression. The window starts at the header's reference time. */
int journal_create(int fd, const PerfHeader *header, ZSTD_CCtx *packer, Journal **ret);
int journal_append(Journal *journal, const JournalBatch *batch);
uint64_t journal_size(const Journal *journal);
void journal_free(Journal *journal);
DEFINE_CLEANUP(Journal *, journal_free)
