#pragma once

/* What the store knows of one of its folders. The folder is the truth; this saves reading it for
 * every decision. */

#include "common/u64map.h"
#include "daemon/store/window-file.h"

/* One instant on both clocks. */
typedef struct StoreClock {
    uint64_t wall, steady;
} StoreClock;

typedef enum WindowState {
    WINDOW_STATE_FINISHED,
    WINDOW_STATE_OPEN,
    WINDOW_STATE_ABANDONED, /* a journal that waits to be finished */
    WINDOW_STATE_DAMAGED,   /* a journal that cannot be */
} WindowState;

typedef struct StoredWindow {
    uint64_t start_wall, end_wall, size;

    /* Its start on CLOCK_MONOTONIC, which no step of the clock and no suspend moves. Negative if
     * that was before this boot. */
    int64_t start;

    WindowState state;
    bool seen;
    struct StoredWindow *prev, *next;
} StoredWindow;

/* What the settings say about a shelf. */
typedef struct ShelfRules {
    uint64_t keep_for; /* UINT64_MAX: no limit */
    uint64_t max_use;  /* if not 0, its own limit, and the store's limits pass it by */
    bool compress;
} ShelfRules;

typedef struct Shelf {
    char *name;
    ShelfRules rules;
    int watch; /* inotify's; negative while the folder has to be read in full */

    StoredWindow *windows; /* oldest first */
    U64Map by_start, journals;
    uint64_t use;       /* bytes of disk */
    bool unsorted;      /* see shelf_sort() */
    bool lost_a_window; /* an open one was removed */
    struct Shelf *next;
} Shelf;

Shelf *shelf_new(const char *name);
void shelf_free(Shelf *shelf);

/* Adds the window, or updates the one with that `start_wall`, which keeps its `start`. */
void shelf_put(Shelf *shelf, const StoredWindow *window);
void shelf_remove(Shelf *shelf, StoredWindow *window);
void shelf_sort(Shelf *shelf);

static inline WindowFileKind window_kind(WindowState state) {
    return state == WINDOW_STATE_FINISHED ? WINDOW_FINISHED : WINDOW_JOURNAL;
}

static inline uint64_t window_use(const StoredWindow *window) {
    return ALIGN_TO(window->size, 4 * KIB);
}

/* These read the disk. A window that is new to the shelf is taken to have been named by the wall
 * clock as it ran at `before` or as it runs now, whichever makes it younger. */
void shelf_read_window(Shelf *shelf, const char *root, uint64_t start_wall, StoreClock before);
void shelf_read_journals(Shelf *shelf, const char *root, StoreClock before);
int shelf_read_folder(Shelf *shelf, const char *root, StoreClock before);

StoreClock store_clock_now(void);
