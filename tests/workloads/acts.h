#pragma once

#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static inline double seconds(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Defines a function that burns `ms` of CPU time, and then prints who ran it and when, for a test
 * to hold against the recording. */
#define DEFINE_BURN(name)                                                                          \
    __attribute__((noinline)) void name(int ms);                                                   \
    void name(int ms) {                                                                            \
        double start = seconds(CLOCK_MONOTONIC);                                                   \
        double until = seconds(CLOCK_THREAD_CPUTIME_ID) + ms / 1e3;                                \
        char comm[16];                                                                             \
                                                                                                   \
        while (seconds(CLOCK_THREAD_CPUTIME_ID) < until)                                           \
            for (int i = 0; i < 400000; i++)                                                       \
                __asm__ volatile("");                                                              \
        prctl(PR_GET_NAME, comm);                                                                  \
        dprintf(STDOUT_FILENO, "%d %.9f %.9f %s %s\n", gettid(), start, seconds(CLOCK_MONOTONIC),  \
                __func__, comm);                                                                   \
    }
