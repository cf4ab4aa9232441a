#pragma once

/* The files of a recording between two times, ready for finish_files(): flush the recording, ask
 * store_query() for the span, and open the excerpt on a thread that may wait for the disk. */

#include "common/perfdata/summary.h"
#include "daemon/store/store.h"

typedef struct ExcerptFile {
    char *path;
    int fd; /* holds a journal, which may be finished and removed at any moment; else -1 */
    PerfSummary summary;
} ExcerptFile;

typedef struct ExcerptBoot {
    char id[BOOT_ID_SIZE];
    uint64_t start_wall, end_wall; /* of its files */
} ExcerptBoot;

typedef struct Excerpt {
    ExcerptFile *files;
    size_t n_files;
    ExcerptBoot *boots; /* oldest first */
    size_t n_boots;
    size_t n_unreadable;
    Error unreadable; /* about the last of those */
} Excerpt;

void excerpt_open(Excerpt *excerpt, const char *root, const WindowList *list, uint64_t since_wall,
                  uint64_t until_wall);
void excerpt_done(Excerpt *excerpt);

/* nullptr if the excerpt has nothing of that boot. */
ExcerptBoot *excerpt_find_boot(const Excerpt *excerpt, const char *id);

/* Ends with nullptr. Free only the array. */
char **excerpt_paths(const Excerpt *excerpt, const ExcerptBoot *boot);

/* Why recording began at this time after a gap, as the file there tells it; or nullptr. */
char *excerpt_start_reason(const Excerpt *excerpt, uint64_t start_wall);
