#pragma once

/* Turns the off-CPU program's messages into samples. It sends a site's stack once and then its
 * totals, again and again; a sample is what the totals have gained. */

#include "collectors/bpf/known-code.h"

typedef enum WaitKind {
    WAIT_ASLEEP,
    WAIT_QUEUED, /* for a CPU */
    WAIT_KIND_COUNT,
} WaitKind;

/* The sample's period is in nanoseconds, and its chain is complete. */
typedef void (*WaitHandler)(void *userdata, Record *sample, WaitKind kind, UnwindEnd end);

typedef struct Waits {
    KnownCode *known;
    ProcessTable *table;
    WaitHandler handle;
    void *userdata;
    U64Map threads;
    size_t unfinished_size;
} Waits;

void waits_done(Waits *waits);

/* `ahead` is for a survey's messages, which can overtake those in the rings. */
void waits_take(Waits *waits, const Message *message, uint64_t time, bool ahead);

/* Forgets the threads whose last message was lost. */
void waits_prune(Waits *waits);
