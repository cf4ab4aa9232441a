#pragma once

/* Times are nanoseconds of CLOCK_MONOTONIC, unless their name says "wall": those count from the
 * Unix epoch. */

#include <stdint.h>
#include <time.h>

#define NSEC_PER_USEC UINT64_C(1000)
#define NSEC_PER_MSEC UINT64_C(1000000)
#define NSEC_PER_SEC UINT64_C(1000000000)
#define NSEC_PER_MINUTE (60 * NSEC_PER_SEC)
#define NSEC_PER_HOUR (60 * NSEC_PER_MINUTE)
#define NSEC_PER_DAY (24 * NSEC_PER_HOUR)

static inline uint64_t timespec_to_nsec(struct timespec time) {
    return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_read(clockid_t clock) {
    struct timespec time = {};

    clock_gettime(clock, &time);
    return timespec_to_nsec(time);
}

static inline uint64_t clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

static inline uint64_t clock_wall(void) {
    return clock_read(CLOCK_REALTIME);
}
