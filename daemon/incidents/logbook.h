#pragma once

/* The incidents that have been fired, kept in the store so that neither one under way nor a
 * trigger's limits are forgotten in a restart. */

#include <jansson.h>

#include "common/error.h"
#include "common/u64map.h"

#define INCIDENT_REASON_MAX 1024

typedef struct LogbookEntry {
    char *trigger, *reason, *recording, *boot_id;
    json_t *readings; /* until it is closed; may be nullptr */
    uint64_t fired_wall;
    uint64_t since_wall, until_wall; /* the first also names its file */
    uint64_t frequency;
    bool closed; /* saved, or given up */
} LogbookEntry;

/* Oldest first. */
typedef struct Logbook {
    LogbookEntry **entries;
    size_t n_entries;
    U64Map by_start;
} Logbook;

/* Takes over the entry's members, and moves its start to a millisecond that no other has. */
LogbookEntry *logbook_add(Logbook *logbook, LogbookEntry entry);

/* nullptr if no incident starts then. */
const LogbookEntry *logbook_find(const Logbook *logbook, uint64_t since_wall);

/* When the trigger fired, oldest first. */
uint64_t *logbook_firings(const Logbook *logbook, const char *trigger, size_t *ret_n);

/* Forgets what counts for no limit and starts before the store's oldest incident. */
void logbook_prune(Logbook *logbook, uint64_t oldest_stored_wall, uint64_t now_wall,
                   uint64_t cooldown);
void logbook_done(Logbook *logbook);

char *logbook_format(const Logbook *logbook);

/* These wait for the disk. */
int logbook_load(Logbook *logbook, const char *root, Error *error);
int logbook_store(const char *text, const char *root, Error *error);
