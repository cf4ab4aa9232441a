#pragma once

/* One group of counters, open on one CPU or task. */

#include "collectors/topdown/topdown-recipe.h"
#include "collectors/topdown/topdown-scope.h"
#include "common/perfdata/topdown-reading.h"

typedef struct CounterOptions {
    bool user_only;
    bool pinned;
    bool inherit;
    bool from_exec; /* start then, not now */
} CounterOptions;

typedef struct CounterGroup {
    int fds[TOPDOWN_GROUP_MAX];
    size_t n_fds;
} CounterGroup;

int counter_group_open(const TopdownRecipe *recipe, const TopdownGroup *events,
                       const TopdownTarget *target, CounterOptions options, CounterGroup *ret,
                       Error *error);
void counter_group_done(CounterGroup *group);

int counter_group_switch(const CounterGroup *group, bool on);

/* The totals since it was opened. -ENOSPC if it is pinned and the PMU has no room for it. -ENODEV
 * if the kernel has taken it apart, as it does when the CPU goes offline. */
int counter_group_read(const CounterGroup *group, TopdownCounts *ret);
