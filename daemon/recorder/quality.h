#pragma once

/* How far a recording can be trusted, and what it cost. */

#include "collectors/unwind/unwind-end.h"
#include "common/buffer.h"

typedef enum Counter {
    COUNTER_LOST,
    COUNTER_DROPPED,
    COUNTER_THROTTLED,
    COUNTER_LOST_TASK_RECORDS,
    COUNTER_SHED_STACKS,
    COUNTER_STACKS,
    COUNTER_BPF_STACKS,
    COUNTER_RING_BYTES,
    COUNTER_CPU_NS,
    COUNTER_STACK_ENDS, /* the first of one for each UnwindEnd */
    COUNTER_COUNT = COUNTER_STACK_ENDS + UNWIND_END_COUNT,
} Counter;

typedef struct Quality {
    uint64_t total[COUNTER_COUNT];
    uint64_t noted[COUNTER_COUNT];
} Quality;

static inline void quality_count_stack(Quality *quality, UnwindEnd end) {
    if (end != UNWIND_NO_USER) {
        quality->total[COUNTER_STACKS]++;
        quality->total[COUNTER_STACK_ENDS + end]++;
    }
}

/* Appends NOTE_COUNTERS with what has been gained since the previous call. */
void quality_put(Quality *quality, uint64_t time, Buffer *notes);
