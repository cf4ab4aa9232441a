#pragma once

/* The files of the store. A window is ROOT/SHELF/START.journal while it is open, and is written to
 * START.partial on its way to START.perf.data. Whoever writes one of the first two holds a lock on
 * it, so one that can be locked was left behind. All of this waits for the disk, on any thread. */

#include "common/error.h"
#include "common/perfdata/finisher.h"

typedef enum WindowFileKind {
    WINDOW_FINISHED,
    WINDOW_JOURNAL,
    WINDOW_PARTIAL,
} WindowFileKind;

/* Names give the start to the millisecond. */
char *window_path(const char *root, const char *shelf, uint64_t start_wall, WindowFileKind kind);
bool window_name_parse(const char *name, uint64_t *ret_start_wall, WindowFileKind *ret_kind);

/* Makes the folders if need be, and marks the shelf as tacho's. */
int shelf_folder_make(const char *root, const char *shelf, Error *error);
bool shelf_folder_is_marked(const char *root, const char *shelf);

/* Returns a new, locked journal. If that start is taken, moves it to the next free millisecond. */
int window_begin(const char *root, const char *shelf, uint64_t *start_wall, Error *error);

/* Returns the file, locked, or -EWOULDBLOCK while it is being written. */
int window_claim(const char *path);

/* Turns a locked journal into a finished window. After a failure the journal is still there;
 * -EBADMSG and -EMEDIUMTYPE say that trying again is of no use. A journal with nothing in it just
 * goes. */
int window_finish(const char *root, const char *shelf, uint64_t start_wall, int journal_fd,
                  bool compress, Error *error);

/* Stores what `produce` writes, durably and under its name only when whole. -EEXIST if taken. */
typedef int (*WindowProducer)(void *userdata, int out_fd, FinishResult *ret, Error *error);
int window_publish(const char *root, const char *shelf, uint64_t start_wall, WindowProducer produce,
                   void *userdata, Error *error);
