#pragma once

/* A recording's use of the unwinder in the kernel. Until that is loaded, and for each sample that
 * it cannot walk, stacks arrive as copies. */

#include "collectors/bpf/kernel-unwinder.h"
#include "daemon/recorder/recorder.h"

typedef struct KernelStacks {
    int *gates; /* for each event, or -1; nullptr if the recording does without */
    Outlet *outlet;
    uint64_t n_copies;
} KernelStacks;

/* Before the events are opened. Fails only if BPF was insisted on. */
int kernel_stacks_open(Recording *recording, Error *error);
void kernel_stacks_close(Recording *recording);

/* For TapConfig, with the recording as its userdata. */
int kernel_stacks_attach(void *userdata, int cpu, size_t event, int fd, Error *error);

/* After a drain: loads the program once that pays, and turns to it once it is loaded. */
void kernel_stacks_advance(Recording *recording);

/* For a sample that came with a copy, or with `message`. */
const UserStack *kernel_stacks_walk(Recording *recording, Process *process, const Record *sample,
                                    const Message *message);

/* For a sample that the recording's scope does not have. */
void kernel_stacks_reject(Recording *recording, const Record *sample);
