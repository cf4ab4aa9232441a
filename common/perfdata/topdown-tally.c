#include "common/perfdata/topdown-tally.h"

#include <math.h>

#include "common/alloc.h"

typedef struct GroupSum {
    double enabled, running;
    double covered; /* the enabled time of the rows in which it ran */
    double *counts; /* each row's, scaled up to its enabled time */
} GroupSum;

struct TopdownTally {
    const TopdownPlan *plan;
    GroupSum groups[];
};

TopdownTally *topdown_tally_new(const TopdownPlan *plan) {
    TopdownTally *tally = xcalloc(1, sizeof(*tally) + plan->n_groups * sizeof(GroupSum));

    tally->plan = plan;
    for (size_t g = 0; g < plan->n_groups; g++)
        tally->groups[g].counts = NEW(double, plan->groups[g].n_events);
    return tally;
}

void topdown_tally_free(TopdownTally *tally) {
    for (size_t g = 0; g < tally->plan->n_groups; g++)
        free(tally->groups[g].counts);
    free(tally);
}

void topdown_tally_add(TopdownTally *tally, const TopdownCounts *row) {
    for (size_t g = 0; g < tally->plan->n_groups; g++) {
        double enabled = (double)row[g].enabled, running = (double)row[g].running;
        GroupSum *sum = &tally->groups[g];

        sum->enabled += enabled;
        if (running == 0)
            continue;
        sum->running += running;
        sum->covered += enabled;
        for (size_t i = 0; i < tally->plan->groups[g].n_events; i++)
            sum->counts[i] += (double)row[g].counts[i] * enabled / running;
    }
}

static bool is_anchored(const TopdownTally *tally, size_t g) {
    return tally->plan->groups[g].events[0] == tally->plan->anchor &&
           tally->groups[g].counts[0] > 0;
}

static double scale_by_time(const GroupSum *sum) {
    return sum->enabled / sum->covered;
}

static double estimate_anchor(const TopdownTally *tally) {
    double total = 0, weight = 0;

    for (size_t g = 0; g < tally->plan->n_groups; g++) {
        const GroupSum *sum = &tally->groups[g];

        if (is_anchored(tally, g)) {
            total += sum->counts[0] * scale_by_time(sum) * sum->running;
            weight += sum->running;
        }
    }
    return weight > 0 ? total / weight : NAN;
}

/* Groups that take turns see different bursts of work. Scaling each to the same number of cycles
 * keeps every event's ratio to the cycles that were counted together with it. */
void topdown_tally_estimate(const TopdownTally *tally, double *ret_counts) {
    const TopdownPlan *plan = tally->plan;
    double anchor = estimate_anchor(tally);

    for (size_t i = 0; i < plan->n_events; i++)
        ret_counts[i] = NAN;

    for (size_t g = 0; g < plan->n_groups; g++) {
        const GroupSum *sum = &tally->groups[g];

        if (sum->covered == 0)
            continue;

        /* A group that saw no cycles, while others did, knows nothing of their work. */
        if (plan->groups[g].events[0] == plan->anchor && !is_anchored(tally, g) && !isnan(anchor))
            continue;

        double scale = is_anchored(tally, g) ? anchor / sum->counts[0] : scale_by_time(sum);
        for (size_t i = 0; i < plan->groups[g].n_events; i++)
            ret_counts[plan->groups[g].events[i]] = sum->counts[i] * scale;
    }
}

double *topdown_tally_evaluate(const TopdownTally *tally, uint64_t duration) {
    _cleanup_free_ double *counts = NEW(double, tally->plan->n_events);

    topdown_tally_estimate(tally, counts);
    return topdown_plan_evaluate(tally->plan, counts, duration);
}

void topdown_tally_times(const TopdownTally *tally, double *ret_enabled, double *ret_running) {
    *ret_enabled = *ret_running = 0;
    for (size_t g = 0; g < tally->plan->n_groups; g++) {
        const GroupSum *sum = &tally->groups[g];

        if (*ret_enabled == 0 || sum->running * *ret_enabled < *ret_running * sum->enabled) {
            *ret_enabled = sum->enabled;
            *ret_running = sum->running;
        }
    }
}
