#pragma once

/* The side of the store that waits for the disk: it holds the lock, keeps the shelves in step with
 * their folders, finishes abandoned journals and evicts. It belongs to one thread at a time. */

#include "config/settings.h"
#include "daemon/store/shelf.h"

typedef struct NamedRules {
    char name[SECTION_NAME_MAX + 1];
    ShelfRules rules;
} NamedRules;

typedef struct StoreRules {
    Quota max_use, keep_free, incidents_max_use;
    NamedRules shelves[SETTINGS_RECORDINGS_MAX + 1];
    size_t n_shelves;
} StoreRules;

typedef struct Keeper {
    char *root;
    int lock_fd;
    int inotify_fd; /* readable when a folder has changed; may be negative */
    StoreRules rules;

    Shelf *shelves;
    StoreClock refreshed;
    uint64_t max_use, free; /* as of the last keeper_tidy() */
    uint64_t recover_after; /* after a failure to finish a journal */
    Error recover_error;
} Keeper;

/* Fails if another daemon has the store, or if it is not ours to write. */
int keeper_init(Keeper *keeper, const char *root, Error *error);
void keeper_done(Keeper *keeper);

int keeper_refresh(Keeper *keeper, Error *error);
int keeper_tidy(Keeper *keeper, Error *error);
