#include "collectors/topdown/topdown-trial.h"

#include <math.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/perfdata/topdown-tally.h"

#define WORK_SIZE (256 * KIB)

/* Page faults and cold caches stall both ends of any pipeline. */
static void do_some_work(void) {
    void *pages =
        mmap(nullptr, WORK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages != MAP_FAILED) {
        explicit_bzero(pages, WORK_SIZE);
        munmap(pages, WORK_SIZE);
    }
}

/* A pinned group either runs at once or fails, whatever flexible groups are waiting for their turn.
 * Pinned to this thread, it yields to every other pinned event and so cannot break a sampler. */
static int run_group(TopdownTrial *trial, const TopdownGroup *events, bool work, TopdownCounts *ret,
                     Error *error) {
    _cleanup_(counter_group_done) CounterGroup group = {};
    const TopdownTarget self = {.pid = 0, .cpu = -1};
    CounterOptions options = {.pinned = true, .user_only = trial->user_only};

    int r = counter_group_open(trial->recipe, events, &self, options, &group, error);
    if (r == -EACCES && !trial->user_only && trial->n_groups == 0) {
        options.user_only = true;
        r = counter_group_open(trial->recipe, events, &self, options, &group, error);
        trial->user_only = r >= 0;
    }
    if (r < 0 || trial->elsewhere)
        return r;

    if (work)
        do_some_work();
    r = counter_group_read(&group, ret);
    if (r == -ENOSPC || (r >= 0 && ret->running == 0))
        return error_set(error, -ENOSPC, "other users have left no counter for %s",
                         topdown_recipe_event_name(trial->recipe, events->events[0]));
    return r < 0 ? error_set(error, r, "cannot read the counters: %m") : 0;
}

static int check_fit(TopdownTrial *trial, TopdownGroup group, Error *error) {
    TopdownCounts counts;

    /* A second copy of a member stands in for the sampler. */
    if (trial->spare && group.n_events > 1 && group.n_events < TOPDOWN_GROUP_MAX) {
        group.events[group.n_events] = group.events[group.n_events - 1];
        group.n_events++;
    }
    return run_group(trial, &group, false, &counts, error);
}

static bool is_placed(const TopdownTrial *trial, int event) {
    for (size_t g = 0; g < trial->n_groups; g++)
        for (size_t i = 0; i < trial->groups[g].n_events; i++)
            if (trial->groups[g].events[i] == event)
                return true;
    return false;
}

static int extend(TopdownTrial *trial, TopdownGroup *group, const uint16_t *events, size_t n,
                  Error *error) {
    TopdownGroup larger = *group;

    if (group->n_events + n > trial->group_max)
        return error_set(error, -E2BIG, "too many events for one group");
    for (size_t i = 0; i < n; i++)
        larger.events[larger.n_events++] = events[i];

    int r = check_fit(trial, larger, error);
    if (r >= 0)
        *group = larger;
    return r;
}

static int start_group(TopdownTrial *trial, int leader, const uint16_t *events, size_t n,
                       Error *error) {
    TopdownGroup group = {.events = {leader}, .n_events = leader >= 0};

    int r = extend(trial, &group, events, n, error);
    if (r >= 0)
        *ARRAY_APPEND(trial->groups, trial->n_groups) = group;
    return r;
}

/* Into the newest group, or else into a new one. */
static int place_together(TopdownTrial *trial, const uint16_t *events, size_t n, Error *error) {
    size_t n_fixed = trial->recipe->slots_group.n_events > 0;

    if (trial->n_groups > n_fixed &&
        extend(trial, &trial->groups[trial->n_groups - 1], events, n, nullptr) >= 0)
        return 0;
    return start_group(trial, trial->anchor, events, n, error);
}

/* The events of one formula stay together if they can: differences of counts suffer most. */
static int place_needs(TopdownTrial *trial, const TopdownNeeds *needs, Error *error) {
    _cleanup_free_ uint16_t *events = NEW(uint16_t, needs->n_events);
    size_t n = 0;

    for (size_t i = 0; i < needs->n_events; i++)
        if (needs->events[i] != trial->anchor && !is_placed(trial, needs->events[i]))
            events[n++] = needs->events[i];
    if (n == 0 || (n > 1 && place_together(trial, events, n, nullptr) >= 0))
        return 0;

    int r = 0;
    for (size_t i = 0; i < n && r >= 0; i++)
        if (place_together(trial, &events[i], 1, nullptr) < 0)
            r = start_group(trial, -1, &events[i], 1, error);
    return r;
}

int topdown_trial_group(TopdownTrial *trial, Error *error) {
    const TopdownRecipe *recipe = trial->recipe;
    TopdownCounts counts;
    int r;

    trial->anchor = topdown_recipe_anchor(recipe);
    if (recipe->slots_group.n_events > 0) {
        r = run_group(trial, &recipe->slots_group, false, &counts, error);
        if (r < 0)
            return r;
        *ARRAY_APPEND(trial->groups, trial->n_groups) = recipe->slots_group;
    }

    for (int level = 1; level <= 3; level++)
        for (size_t i = 0; i < recipe->n_needs; i++) {
            if (recipe->needs[i].level != level % 3)
                continue;
            r = place_needs(trial, &recipe->needs[i], error);
            if (r < 0 && level == 1)
                return r;
        }

    if (trial->anchor >= 0 && !is_placed(trial, trial->anchor))
        return start_group(trial, -1, &(uint16_t){trial->anchor}, 1, error);
    return 0;
}

/* The work is too short to judge the shares by their size. But it always stalls and retires, and a
 * share that is computed from counters that stand still comes out as exactly zero, or below it. */
static int check_shares(const TopdownPlan *plan, const double *values, Error *error) {
    int n_negative = 0;

    for (size_t i = 0; i < plan->n_metrics; i++) {
        const char *name = plan->metrics[i].name;

        if (plan->metrics[i].level != 1 || streq(name, "bad_speculation") ||
            streq(name, "smt_contention"))
            continue;
        if (isnan(values[i]) || values[i] == 0 || (values[i] < 0 && ++n_negative > 1))
            return error_set(error, -ENODATA,
                             "the counters for %s open but do not count, as under some hypervisors",
                             name);
    }
    return 0;
}

int topdown_trial_count(TopdownTrial *trial, const TopdownPlan *plan, Error *error) {
    _cleanup_(topdown_tally_freep) TopdownTally *tally = topdown_tally_new(plan);
    _cleanup_free_ TopdownCounts *row = NEW(TopdownCounts, plan->n_groups);

    if (trial->elsewhere || plan->n_groups == 0)
        return 0;
    for (size_t g = 0; g < plan->n_groups; g++) {
        int r = run_group(trial, &plan->groups[g], true, &row[g], error);
        if (r < 0)
            return r;
    }

    topdown_tally_add(tally, row);
    _cleanup_free_ double *values = topdown_tally_evaluate(tally, row[0].enabled);
    return check_shares(plan, values, error);
}

void topdown_trial_done(TopdownTrial *trial) {
    free(trial->groups);
}
