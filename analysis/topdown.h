#pragma once

/* The pipeline breakdown of recordings, from their notes alone. */

#include <jansson.h>

#include "common/error.h"
#include "common/perfdata/header.h"

/* How many different plans the files may hold between them. */
#define TOPDOWN_PLANS_MAX 4096

typedef enum TopdownBy {
    TOPDOWN_BY_PMU,
    TOPDOWN_BY_INTERVAL,
    TOPDOWN_BY_SOCKET,
    TOPDOWN_BY_DIE,
    TOPDOWN_BY_CORE,
} TopdownBy;

/* In the order above, and ended by nullptr. */
extern const char *const topdown_by_names[];

/* All zeros gives the totals of all readings. */
typedef struct TopdownOptions {
    TopdownBy by;
    uint64_t interval;               /* 0: each reading */
    uint64_t since_wall, until_wall; /* 0: no bound */
} TopdownOptions;

typedef struct TopdownSummary TopdownSummary;

TopdownSummary *topdown_summary_new(const TopdownOptions *options);
void topdown_summary_free(TopdownSummary *summary);
DEFINE_CLEANUP(TopdownSummary *, topdown_summary_free)

/* Takes in one file. Notes without topdown are no failure. */
int topdown_summary_add(TopdownSummary *summary, const PerfHeader *header, const Buffer *notes,
                        Error *error);

/* What `tacho topdown --json` prints: {"pmus": [...]}. Counts are added up only where PMU, CPU,
 * scope and formulas agree, so files of different kinds give an entry each. */
json_t *topdown_summary_to_json(const TopdownSummary *summary);
