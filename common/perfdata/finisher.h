#pragma once

/* Makes one perf.data file out of journals and finished files of one boot of one host. Closing a
 * window, recovering one, `dump` and `export --format perf` all come here. */

#include "common/buffer.h"
#include "common/error.h"

typedef struct FinishOptions {
    bool compress;
    bool pipe;                       /* perf's pipe mode */
    bool old_bits;                   /* leave out features above 31 */
    uint64_t since_wall, until_wall; /* 0: no bound */
    const Buffer *notes;             /* more notes for the file, or nullptr */

    /* Both may be nullptr. `gap` is called for each part of the wanted span that no source covers,
     * and `warn` for a source that is damaged or has vanished. */
    void (*gap)(void *userdata, uint64_t since_wall, uint64_t until_wall);
    void (*warn)(void *userdata, const char *message);
    void *userdata;
} FinishOptions;

typedef struct FinishResult {
    uint64_t n_samples, n_lost, size;
    uint64_t start_wall, end_wall;
    size_t n_derived_ids; /* binaries that stock perf will not find */
} FinishResult;

/* Sources come in any order, and are open only while their time is being written. Where two
 * recordings overlap, the shorter one's events get names of their own, so that no time counts
 * twice. `out_fd` need not be seekable. -ENODATA if no source covers any of the span; -EXDEV for
 * different hosts or boots. */
int finish_files(char *const *paths, const FinishOptions *options, int out_fd, FinishResult *ret,
                 Error *error);

/* The same for one open journal. Its records are copied as they are where the options allow.
 * -ENODATA if it ends before its header does. */
int finish_journal(int journal_fd, const FinishOptions *options, int out_fd, FinishResult *ret,
                   Error *error);
