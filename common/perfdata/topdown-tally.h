#pragma once

/* Adds up rows of one plan, and estimates what its events would have counted had they never had to
 * take turns. */

#include "common/perfdata/topdown-reading.h"

typedef struct TopdownTally TopdownTally;

/* Borrows the plan. */
TopdownTally *topdown_tally_new(const TopdownPlan *plan);
void topdown_tally_free(TopdownTally *tally);
DEFINE_CLEANUP(TopdownTally *, topdown_tally_free)

void topdown_tally_add(TopdownTally *tally, const TopdownCounts *row);

/* A count for each event of the plan: NaN for one that never ran. */
void topdown_tally_estimate(const TopdownTally *tally, double *ret_counts);

/* The values of the plan's metrics for those counts, in an array for the caller to free. */
double *topdown_tally_evaluate(const TopdownTally *tally, uint64_t duration);

/* The nanoseconds of the group that ran for the least part of its time. */
void topdown_tally_times(const TopdownTally *tally, double *ret_enabled, double *ret_running);
