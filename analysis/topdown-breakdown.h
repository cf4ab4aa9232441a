#pragma once

/* From the counts of some time and place to shares, and to a sentence about them. */

#include "common/perfdata/topdown-tally.h"

typedef struct TopdownTerm {
    const TopdownPlan *plan;
    TopdownTally *tally;
} TopdownTerm;

/* The rows of plans that are alike, with a term for each. All zeros is an empty sum. */
typedef struct TopdownSum {
    TopdownTerm *terms;
    size_t n_terms;
    uint64_t start_wall, end_wall, duration;
} TopdownSum;

void topdown_sum_add_time(TopdownSum *sum, uint64_t start_wall, uint64_t end_wall);
void topdown_sum_add_counts(TopdownSum *sum, const TopdownPlan *plan, const TopdownCounts *row);
void topdown_sum_done(TopdownSum *sum);

/* Sets "measured", "shares", "parts", "metrics" and "bottleneck", and if `in_full` also "basis",
 * "summary" and "counts". `plan` is any of the sum's. */
void topdown_breakdown_put(json_t *json, const TopdownPlan *plan, const TopdownSum *sum,
                           uint64_t duration, bool in_full);

/* "frontend_bound" becomes "Frontend bound". */
char *topdown_title(const char *name);
