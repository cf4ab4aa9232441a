#pragma once

/* Tries a recipe on the calling thread. No description says how many counters the watchdog and the
 * samplers have left, or whether a hypervisor lets them count. */

#include "collectors/topdown/counter-group.h"

typedef struct TopdownTrial {
    const TopdownRecipe *recipe;
    size_t group_max; /* events */
    bool spare;       /* leave a counter for a sampler that does not watch this thread */
    bool elsewhere;   /* the thread cannot run on this PMU's CPUs: only opening can be tried */
    bool user_only;   /* set if the kernel allows no more */
    int anchor;

    TopdownGroup *groups;
    size_t n_groups;
} TopdownTrial;

/* Packs the events into as few groups as really run. An event that cannot be counted is left out,
 * and is a failure only if level 1 needs it. */
int topdown_trial_group(TopdownTrial *trial, Error *error);

/* Does a little work, and checks that the plan's shares show it. */
int topdown_trial_count(TopdownTrial *trial, const TopdownPlan *plan, Error *error);

void topdown_trial_done(TopdownTrial *trial);
