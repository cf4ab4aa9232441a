#pragma once

/* Takes a recording's batches to its journal on a thread of its own, so that draining the rings
 * never waits for the disk. */

#include "common/perfdata/journal.h"
#include "daemon/recorder/recorder.h"

typedef struct Spool Spool;

typedef struct SpoolJob {
    uint64_t window;    /* its start time, which also tells the windows apart */
    bool opens, closes; /* the window */
    bool host_changed;  /* describe the host anew */
    JournalBatch batch;
    uint64_t n_lost; /* that the batch reports */

    /* The outcome. Once a write has failed, so do the rest of that window's. */
    bool written, closed;
    uint64_t journal_size;
    Error error; /* empty if nothing failed */

    /* The rest is the spool's own. */
    Spool *spool;
    uint64_t start_wall;
} SpoolJob;

typedef struct SpoolConfig {
    WindowSink sink;
    void *sink_userdata;
    bool compress, durable;
    void (*done)(void *userdata, const SpoolJob *job); /* called from the event loop */
    void *userdata;
} SpoolConfig;

/* Takes over the header, and adds the host and the time to it for each window. */
int spool_new(sd_event *loop, const SpoolConfig *config, PerfHeader *header, Spool **ret);
void spool_free(Spool *spool);

/* Takes over the job's batch, and leaves an empty one in its place. */
void spool_submit(Spool *spool, const SpoolJob *job, JournalBatch *batch);

/* A small job that went well wakes nobody, and gets its `done` from this. */
void spool_collect(Spool *spool);

/* Calls `done` from the event loop once all earlier jobs are. It may free the spool. */
void spool_barrier(Spool *spool, void (*done)(void *userdata), void *userdata);

/* Too much is waiting to take on more. */
bool spool_is_full(const Spool *spool);

/* It has work, and has finished none for a long time. */
bool spool_is_stalled(const Spool *spool, uint64_t now);
