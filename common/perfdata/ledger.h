#pragma once

/* A window tells of each thread and mapping once, before the first sample that needs it. When
 * windows are cut or interleaved, the ledger holds these records back until a sample that is kept
 * needs them, and tells them again when another window's FORK has made a reader forget them. */

#include "common/perfdata/record.h"
#include "common/u64map.h"

typedef struct KernelRange KernelRange;

/* Set the first two members; the rest starts as zeros. */
typedef struct Ledger {
    void (*emit)(void *userdata, const Record *record);
    void *userdata;

    U64Map processes;
    U64Map cgroups; /* id to path, or to a mark once told */
    KernelRange *kernel;
    size_t n_kernel;
} Ledger;

/* Takes a record of tacho's from one of the sources, all in time order. False if it is of a type
 * that describes nothing. */
bool ledger_add(Ledger *ledger, const void *source, const Record *record);

/* Emits what is still untold about the sample's process and cgroup. */
void ledger_settle(Ledger *ledger, const Record *sample);

/* Drops what only this source's samples could have needed. */
void ledger_forget(Ledger *ledger, const void *source);

void ledger_done(Ledger *ledger);
