#pragma once

/* A thread that does what may block, one job at a time and in order, so that the event loop never
 * waits for a disk. A job's data belongs to the thread from its submission until `done` runs. */

#include <systemd/sd-event.h>

#include "common/macro.h"

typedef struct Worker Worker;

int worker_new(sd_event *loop, const char *name, Worker **ret);

/* Waits for the jobs that are queued, and runs their `done`. A job's `done` may call this. */
void worker_free(Worker *worker);
DEFINE_CLEANUP(Worker *, worker_free)

/* `run` is called on the thread, then `done` from the event loop. Either may be nullptr. */
void worker_submit(Worker *worker, void (*run)(void *data), void (*done)(void *data), void *data);

/* The same, but it spares the loop a wake-up: unless `run` returns true, `done` waits for a later
 * job's or for worker_collect(). Such a `done` must not free the worker. */
void worker_submit_quietly(Worker *worker, bool (*run)(void *data), void (*done)(void *data),
                           void *data);
void worker_collect(Worker *worker);
