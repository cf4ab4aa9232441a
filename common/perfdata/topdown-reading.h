#pragma once

/* NOTE_TOPDOWN_READING: what the counters of one plan have gained since the reading before, in a
 * row for each core that ran. A reading needs no other, so any of them can be left out. */

#include "common/buffer.h"
#include "common/cursor.h"
#include "common/host-info.h"
#include "common/perfdata/topdown-plan.h"

/* A row has one of these for each group of its plan. */
typedef struct TopdownCounts {
    uint64_t enabled, running; /* nanoseconds */
    uint64_t counts[TOPDOWN_GROUP_MAX];
} TopdownCounts;

typedef struct TopdownReading {
    uint32_t plan_id;
    uint64_t duration; /* it ends at the note's time */
    Cursor rows;
} TopdownReading;

static inline int topdown_place_compare(const HostCpu *a, const HostCpu *b) {
    return CMP(a->socket_id, b->socket_id) ?: CMP(a->die_id, b->die_id) ?: CMP(a->core_id, b->core_id);
}

void topdown_reading_put_head(Buffer *into, const TopdownPlan *plan, uint64_t duration);

/* The ids of `place` are -1 for counts that followed a task from CPU to CPU. */
void topdown_reading_put_row(Buffer *into, const TopdownPlan *plan, HostCpu place,
                             const TopdownCounts *row);

/* Both return -EBADMSG for damage. The second returns 1 for a row and 0 at the end. */
int topdown_reading_open(const void *data, size_t size, TopdownReading *ret);
int topdown_reading_next(TopdownReading *reading, const TopdownPlan *plan, HostCpu *ret_place,
                         TopdownCounts *ret_row);
