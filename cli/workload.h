#pragma once

/* The command that `record` runs: started early, but held back until the events are in place. */

#include <sys/types.h>

#include "common/error.h"

typedef struct Workload {
    char *const *argv;
    pid_t pid;   /* 0 if there is none, or once it is reaped */
    int channel; /* -1 once it was released */
} Workload;

/* Call it before blocking signals, starting threads or raising limits: the command inherits none of
 * that. With `spare_stdout`, its output goes to stderr. */
int workload_prepare(Workload *workload, char *const *argv, bool spare_stdout, Error *error);

/* Returns once the command has been executed, or could not be. */
int workload_release(Workload *workload, Error *error);

/* Whether it has exited. If that was a failure, this says so. */
bool workload_reap(Workload *workload);

/* Asks a command that still runs to end. */
void workload_done(Workload *workload);
