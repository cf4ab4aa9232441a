#pragma once

/* Which window goes next. This touches neither the disk nor a clock. */

#include "common/clock.h"
#include "daemon/store/shelf.h"

/* A lack of free space spares the windows of the store's last hour. */
#define RETENTION_SPARED NSEC_PER_HOUR

/* For this long after a boot the wall clock may be anything, and nothing expires by it. */
#define RETENTION_BOOT_GRACE (10 * NSEC_PER_MINUTE)

typedef struct StoreSpace {
    uint64_t max_use, keep_free;
    uint64_t free;
} StoreSpace;

typedef struct Eviction {
    Shelf *shelf;
    StoredWindow *window; /* nullptr: all may stay */
    const char *rule;     /* the setting that asks for it */
} Eviction;

/* The shelves must be sorted. */
Eviction retention_pick(Shelf *shelves, StoreSpace space, StoreClock now);
