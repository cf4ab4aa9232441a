#pragma once

/* Turns a sample's user registers and stack copy into return addresses. One serves all recordings.
 * Single-threaded. */

#include "collectors/unwind/row-cache.h"
#include "collectors/unwind/unwind-end.h"
#include "collectors/unwind/unwind-state.h"
#include "common/perfdata/record.h"

typedef struct Unwinder Unwinder;

/* Leaf first. Every address but the first lies in an executable mapping,
 * so no other contents of the stack can be among them. */
typedef struct UserStack {
    UnwindEnd end;
    size_t n_frames;
    uint64_t addresses[UNWIND_FRAMES_MAX];
    const Mapping *mappings[UNWIND_FRAMES_MAX]; /* only the first can be nullptr */

    /* The same addresses, where PERF_CONTEXT_USER marks each that follows no
     * call: a signal's trampoline, and the instruction that it interrupted. */
    const uint64_t *chain;
    size_t n_chain;
} UserStack;

/* What a BPF program did of a walk, going by what it had been told of the process. */
typedef struct StartedWalk {
    uint64_t version; /* of the mappings that it had been told */
    uint64_t digest;  /* of the rule of each address */
    const uint64_t *addresses;
    size_t n_addresses;
    bool has_signal;

    /* With UNWIND_GOES_ON, the rest is to be walked from the state. */
    UnwindEnd end;
    const UnwindState *state;
    StackCopy copy;
} StartedWalk;

/* Makes the event's samples carry what a walk needs. It returns false, and changes nothing, on an
 * architecture that has only frame-pointer chains. */
bool unwinder_prepare_attr(struct perf_event_attr *attr);

/* For counters: "whole", "no-rule". */
const char *unwind_end_name(UnwindEnd end);

Unwinder *unwinder_new(BinarySet *binaries);
void unwinder_free(Unwinder *unwinder);
DEFINE_CLEANUP(Unwinder *, unwinder_free)

/* The result replaces the user part of the sample's chain, and is valid until the next call. This
 * may wait for the child that reads unwind tables. */
const UserStack *unwinder_walk(Unwinder *unwinder, Process *process, const Record *sample);

/* The same for a walk that the kernel began. Only its leaf is kept if it went by other rules than
 * those of the mappings that the process had at `time`. */
const UserStack *unwinder_finish(Unwinder *unwinder, Process *process, uint64_t time,
                                 const StartedWalk *started);

RowCache *unwinder_rows(Unwinder *unwinder);

/* For UnwindState. */
uint64_t unwind_code_mask(void);
