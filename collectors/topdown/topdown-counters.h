#pragma once

/* The groups of a confirmed choice, open everywhere in its scope. */

#include "collectors/topdown/topdown-choice.h"
#include "common/buffer.h"

typedef struct TopdownCounters TopdownCounters;

/* What a reading shows about the counters themselves. */
typedef struct TopdownHealth {
    bool broken;         /* a CPU has been offline, which ends its counters for good */
    size_t starved_size; /* of the smallest group that waited in vain for its turn, or 0 */
    bool multiplexed;
} TopdownHealth;

/* Borrows the choice, and starts counting. */
int topdown_counters_open(const TopdownChoice *choice, TopdownCounters **ret, Error *error);
void topdown_counters_free(TopdownCounters *counters);
DEFINE_CLEANUP(TopdownCounters *, topdown_counters_free)

/* Appends the body of a NOTE_TOPDOWN_READING. */
TopdownHealth topdown_counters_read(TopdownCounters *counters, Buffer *into);

/* Stops the counters just after a reading, and starts them again. The next reading holds the rest
 * as time in which they were enabled and did not run, just like a wait for their turn. */
void topdown_counters_rest(TopdownCounters *counters);
void topdown_counters_resume(TopdownCounters *counters);
