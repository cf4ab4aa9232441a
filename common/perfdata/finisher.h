#pragma once

/* Makes one perf.data file out of journals and finished files of one boot of one host. Closing a
 * window, recovering one, `dump` and `export --format perf` all come here. */

#include "common/error.h"

typedef struct FinishOptions {
    bool compress;
    bool pipe;                       /* perf's pipe mode */
    bool old_bits;                   /* leave out features above 31 */
    uint64_t since_wall, until_wall; /* 0: no bound */
} FinishOptions;

typedef struct FinishResult {
    uint64_t n_samples, n_lost, size;
    uint64_t start_wall, end_wall;
} FinishResult;

/* Sources are in time order and are opened one at a time. `out_fd` need not be seekable. */
int finish_files(char *const *paths, const FinishOptions *options, int out_fd, FinishResult *ret,
                 Error *error);

/* The same for one open journal. Its records are copied as they are where the options allow. */
int finish_journal(int journal_fd, const FinishOptions *options, int out_fd, FinishResult *ret,
                   Error *error);
