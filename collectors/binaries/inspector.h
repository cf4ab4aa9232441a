#pragma once

/* The child that parses other people's files, as its parent sees it. It is started when it is first
 * needed, and again after it has died or been stopped. */

#include "collectors/binaries/inspector-protocol.h"
#include "collectors/binaries/waiter.h"

/* Starts as zeros, apart from the waiter. */
typedef struct Inspector {
    Waiter waiter;
    pid_t pid; /* 0: not running, and the next two are void */
    int socket;
    clockid_t cpu_clock;
    uint64_t past_cpu_time;
    uint64_t failed_start; /* when, or 0 */
    pid_t *dying;
    size_t n_dying;
} Inspector;

typedef struct InspectorCall {
    Inspection inspection;
    unsigned slot;
    const void *request;
    size_t size;
    const int *fd; /* or nullptr */
} InspectorCall;

/* The hidden command of that name. */
#define INSPECTOR_COMMAND "inspector"
int inspector_main(int argc, char **argv);

/* For programs that do not have that command. */
void inspector_set_program(const char *path);

/* Returns the handler's result or, with every slot empty afterwards: -ECHILD if the inspector died,
 * talked nonsense or used too much CPU; -ETIMEDOUT if it hung; -EAGAIN if it cannot be started. */
int inspector_call(Inspector *inspector, const InspectorCall *call, Buffer *reply);

void inspector_stop(Inspector *inspector);
void inspector_reap(Inspector *inspector);
void inspector_done(Inspector *inspector);
uint64_t inspector_cpu_time(const Inspector *inspector);
