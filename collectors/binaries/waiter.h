#pragma once

#include "common/clock.h"

/* Waits are counted in ticks, not by the clock: time in which we did not run ourselves says nothing
 * about the other side. */
#define WAIT_TICK_MSEC 4

/* Whatever makes no progress for this long is taken to hang on a file system. */
#define WAIT_STALL_TICKS (5000 / WAIT_TICK_MSEC)

/* What must go on while the recorder waits. */
typedef struct Waiter {
    void (*wait)(void *userdata);
    void *userdata;
} Waiter;

static inline void waiter_tick(const Waiter *waiter) {
    if (waiter->wait)
        waiter->wait(waiter->userdata);
}

static inline struct timespec waiter_next_tick(void) {
    uint64_t time = clock_now() + WAIT_TICK_MSEC * NSEC_PER_MSEC;

    return (struct timespec){(time_t)(time / NSEC_PER_SEC), (long)(time % NSEC_PER_SEC)};
}
