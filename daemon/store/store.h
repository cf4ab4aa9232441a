#pragma once

/* The store, as the event loop sees it. A thread of its own does the work (keeper.h), whenever a
 * folder changes and at least once a minute. Windows are written by others (window-file.h). */

#include <systemd/sd-event.h>

#include "config/settings.h"
#include "daemon/store/shelf.h"

typedef struct Store Store;

typedef struct ShelfSummary {
    char name[SECTION_NAME_MAX + 1];
    uint64_t n_finished, use;
    uint64_t oldest_wall; /* the start of the oldest window, open ones included; 0 if none */
    uint64_t newest_wall; /* the end of the newest finished one; 0 if none */
} ShelfSummary;

/* As of the thread's last round. */
typedef struct StoreSummary {
    ShelfSummary *shelves;
    size_t n_shelves;
    uint64_t max_use, free;
    Error error; /* empty while all is well */
} StoreSummary;

typedef struct ListedWindow {
    const char *shelf; /* lasts as long as the store */
    uint64_t start_wall, end_wall, size;
    WindowState state;
} ListedWindow;

/* The windows of each shelf are together, oldest first. */
typedef struct WindowList {
    ListedWindow *windows;
    size_t n_windows;
} WindowList;

typedef struct StoreQuery {
    const char *shelf; /* in any letter case; nullptr for all */
    uint64_t since_wall, until_wall;

    /* Called from the event loop. It owns `list.windows`. */
    void (*done)(void *userdata, WindowList list);
    void *userdata;
} StoreQuery;

/* `window_lost` is told when somebody removes an open window. */
int store_new(sd_event *loop, const Settings *settings,
              void (*window_lost)(void *userdata, const char *shelf), void *userdata, Store **ret,
              Error *error);
void store_free(Store *store);

const char *store_root(const Store *store);
const StoreSummary *store_summary(const Store *store);

/* Takes over the limits. The folder stays the same. */
void store_configure(Store *store, const Settings *settings);

/* Asks for a round now. */
void store_tidy(Store *store);

/* Finds the windows that overlap a span, open ones included. */
void store_query(Store *store, const StoreQuery *query);
