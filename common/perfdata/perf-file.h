#pragma once

/* A recording on disk with all but its records loaded, whichever of three ways it is laid out. */

#include "common/cursor.h"
#include "common/error.h"
#include "common/perfdata/footer.h"

typedef enum PerfLayout {
    LAYOUT_FILE,
    LAYOUT_PIPE,
    LAYOUT_JOURNAL,
} PerfLayout;

typedef struct Extent {
    uint64_t offset, size;
} Extent;

typedef struct PerfFile {
    int fd; /* borrowed; seekable */
    uint64_t size;
    PerfLayout layout;
    bool swap;

    PerfHeader header;
    uint64_t features_loaded; /* a bit for each */
    Buffer notes;

    /* Where the records are, in order. */
    Extent *extents;
    size_t n_extents;

    /* A journal fills in the summary alone. */
    bool has_footer;
    Footer footer;

    char *damage; /* the first that was found */
} PerfFile;

/* Needs `fd` set. Fails only if no record could be understood; lesser damage is noted. */
int perf_file_load(PerfFile *file, Error *error);
void perf_file_done(PerfFile *file);

void perf_file_damaged(PerfFile *file, uint64_t offset, const char *format, ...) _printf_(3, 4);

/* -ENODATA if the file ends first. */
int perf_file_read(const PerfFile *file, uint64_t offset, void *data, size_t size);

/* The same into `storage`, with a cursor over it. -EFBIG past SECTION_SIZE_MAX. */
int perf_file_view(const PerfFile *file, Extent extent, Buffer *storage, Cursor *ret);

/* Adds a part of the file to a checksum. */
int perf_file_checksum(const PerfFile *file, Extent extent, Checksum *checksum);

/* Ignores a feature that is unknown or comes twice. `offset` is for reporting damage. */
void perf_file_add_feature(PerfFile *file, uint64_t bit, Cursor body, uint64_t offset);
void perf_file_load_feature(PerfFile *file, unsigned bit, Extent extent);

/* These need `size` set as well, and return -EMEDIUMTYPE if the file is of another kind. */
int footer_read(PerfFile *file);

/* Without `whole`, only the header and the summary are loaded, and batches are not checked. */
int journal_load(PerfFile *file, bool whole);

int sections_load(PerfFile *file, uint64_t header_size, Error *error);
int pipe_load(PerfFile *file, Error *error);
