#pragma once

/* Unwinding in the kernel. Loading the program takes long enough to matter, and a program attached
 * later would miss the events that threads have inherited by then. So each event gets a gate at
 * once: a few instructions that hand the sample to the program if there is one, and otherwise let
 * it through. */

#include "collectors/bpf/known-code.h"
#include "collectors/bpf/outlet.h"

#define KERNEL_UNWINDER_SLOTS 32

typedef struct KernelUnwinder KernelUnwinder;

/* Touches the kernel only when it is asked for a gate. */
KernelUnwinder *kernel_unwinder_new(KnownCode *known);
void kernel_unwinder_free(KernelUnwinder *unwinder);
DEFINE_CLEANUP(KernelUnwinder *, kernel_unwinder_free)

/* Returns a program for PERF_EVENT_IOC_SET_BPF. Its messages will go to the outlet of this slot,
 * with `event` as their index. */
int kernel_unwinder_open_gate(KernelUnwinder *unwinder, unsigned slot, uint32_t event,
                              SampleFilter filter, Error *error);
void kernel_unwinder_close_gate(int fd);

/* Starts loading on a thread of its own, unless that has been done. There must be a gate. */
void kernel_unwinder_load(KernelUnwinder *unwinder);

/* 1 if the program is loaded, 0 if not yet, or why it could not be. */
int kernel_unwinder_check(KernelUnwinder *unwinder, bool wait, Error *error);

/* Sets the map and the index of a slot's outlet. */
void kernel_unwinder_place_outlet(const KernelUnwinder *unwinder, unsigned slot,
                                  OutletConfig *config);

/* Has the slot's samples of a process or cgroup, which was seen at `time`, dropped from now on. */
void kernel_unwinder_drop(KernelUnwinder *unwinder, unsigned slot, uint64_t id, uint64_t time);
void kernel_unwinder_forget_drops(KernelUnwinder *unwinder);

/* Whether this process can unwind in the kernel, found out by loading the program. */
int kernel_unwinder_probe(Error *error);
