#pragma once

/* Keeps the rolling recordings within CPUBudget=. It looks only while one of them samples. */

#include "daemon/rolling.h"

typedef struct Governor {
    RollingContext *context;
    double budget;
    double used; /* the share of all CPUs that the daemon took in the last period */

    uint64_t since, cpu_time; /* the start of this period; 0 while nothing samples */
    uint64_t until;
    uint64_t debt; /* see budget_next_debt() */
    unsigned n_guests;
    bool disturbed;
} Governor;

void governor_init(Governor *governor, RollingContext *context);

/* Call this when a recording may have started. */
void governor_wake(Governor *governor);

/* What a client asks for is not held against the rolling recordings: a period in which such work
 * went on is not judged. */
void governor_guest_begin(Governor *governor);
void governor_guest_end(Governor *governor);
