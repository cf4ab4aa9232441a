#pragma once

/* The kernel's functions that send a task into a signal handler and back. They replace its user
 * registers one at a time, so a sample taken there can hold a mixture of two frames. */

#include <stddef.h>
#include <stdint.h>

#include "common/range.h"

#define SIGNAL_FUNCTIONS_MAX 16

/* All zeros knows of none. */
typedef struct SignalCode {
    Range functions[SIGNAL_FUNCTIONS_MAX];
    size_t n_functions;
    Range entry; /* where interrupts and faults come in */
} SignalCode;

/* Takes each of the image's symbols, in ascending order. */
void signal_code_see(SignalCode *code, uint64_t address, const char *name);

/* Whether this frame of a kernel chain is where code was stopped, and not a return address. */
static inline bool signal_code_was_stopped_at(const SignalCode *code, const uint64_t *frames,
                                              size_t i) {
    return i == 0 || (range_has(code->entry, frames[i - 1]) && !range_has(code->entry, frames[i]));
}

/* Whether the task with these kernel frames was stopped in such a function itself. What they call,
 * such as the scheduler, runs while the registers are whole. */
bool signal_code_was_running(const SignalCode *code, const uint64_t *frames, size_t n);
