#pragma once

/* Other people's paths may lead to a file system that never answers. An errand is a step that
 * follows one: it runs on a thread that can be left behind. */

#include "collectors/binaries/waiter.h"
#include "common/macro.h"

typedef struct ErrandThread ErrandThread;

/* Starts as zeros, apart from the waiter. */
typedef struct Errands {
    Waiter waiter;
    ErrandThread *thread;
} Errands;

void errands_done(Errands *errands);

/* Returns once `run` has, or with -ETIMEDOUT. After any failure `data` is no longer the caller's:
 * it goes to `discard` when nothing uses it any more. */
int errand_run(Errands *errands, void (*run)(void *data), void (*discard)(void *data), void *data);

/* For slow work of our own. Starts `run` and returns; errand_finish() then waits without limit. */
int errand_start(Errands *errands, void (*run)(void *data), void *data);
void errand_finish(Errands *errands);
