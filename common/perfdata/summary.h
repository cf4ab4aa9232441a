#pragma once

/* What a journal or a file of tacho's covers, found without reading its records. */

#include "common/macro.h"

#define BOOT_ID_SIZE 40

typedef struct PerfSummary {
    bool journal;
    uint64_t size;
    uint64_t start_wall, end_wall; /* 0 if unknown */
    uint64_t n_samples, n_lost;
    char boot_id[BOOT_ID_SIZE]; /* "" if unknown */
} PerfSummary;

/* A finished file takes one read, and a journal one for each batch; neither is checked for damage.
 * -EMEDIUMTYPE if tacho did not write this, or its end has been cut off. -ENODATA for an empty
 * file, or a journal that was cut off before its header was whole. */
int perf_summary_read(int fd, PerfSummary *ret);
int perf_summary_read_at(int dir_fd, const char *path, PerfSummary *ret);
