#pragma once

/* One way to measure on one PMU: the metrics to show and the events that they need. */

#include <jansson.h>

#include "collectors/topdown/metric-resolver.h"
#include "common/perfdata/topdown-plan.h"

/* The events that a metric needs, in the order in which its formula names them. */
typedef struct TopdownNeeds {
    uint16_t *events;
    size_t n_events;
    int level;
} TopdownNeeds;

typedef struct TopdownRecipe {
    json_t *json; /* a plan's "events", "symbols" and "metrics" */

    struct perf_event_attr *events;
    size_t n_events;
    TopdownNeeds *needs; /* of the metrics that can work, the most important first */
    size_t n_needs;

    /* Intel's metrics register: events that count only behind `slots`, which leads them. */
    TopdownGroup slots_group;
} TopdownRecipe;

/* Takes the shares of the pipeline from the table `shares`, if that is not nullptr, and the metrics
 * and groups in `wanted` from the resolver's. Fails only if a share of level 1 cannot work. */
int topdown_recipe_make(MetricResolver *resolver, const MetricTable *shares, char *const *wanted,
                        TopdownRecipe *ret, Error *error);
void topdown_recipe_done(TopdownRecipe *recipe);

/* The event that every share of level 1 needs, or -1. */
int topdown_recipe_anchor(const TopdownRecipe *recipe);

const char *topdown_recipe_event_name(const TopdownRecipe *recipe, size_t event);
