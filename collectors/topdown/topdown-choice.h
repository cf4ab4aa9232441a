#pragma once

/* How topdown is measured on one core PMU: by the kernel's events, by JSON metrics, or not at all.
 */

#include "collectors/topdown/topdown-recipe.h"
#include "collectors/topdown/topdown-scope.h"

typedef struct TopdownVerdict {
    const char *mechanism; /* "kernel-events", "json-metrics" or "unavailable" */
    char reason[sizeof(Error)];
} TopdownVerdict;

/* Goes by the description alone under a sysroot, and confirms by counting on the live host. `pmu`
 * is nullptr for a host with no core PMU, and `sampling` for the defaults. "unavailable" is no
 * failure; a description or table that cannot be read is. */
int topdown_describe(const PmuList *pmus, const Pmu *pmu, const Sampling *sampling,
                     TopdownVerdict *ret, Error *error);

typedef struct TopdownCandidate {
    const char *mechanism;
    char *source; /* "the built-in table zen" */
    TopdownRecipe recipe;
} TopdownCandidate;

typedef struct TopdownChoice {
    const TopdownScope *scope;
    const Pmu *pmu;
    bool hybrid;

    /* What the description allows, the best first. The last gives no topdown, only the metrics that
     * were asked for by name. */
    TopdownCandidate candidates[3];
    size_t n_candidates, chosen;
    char **objections; /* to the mechanisms passed over */

    size_t group_max;
    bool user_only;

    /* The outcome, once confirmed or given up. */
    TopdownPlan *plan;
    char *plan_text;
} TopdownChoice;

/* Opens no counter. Borrows `scope` and `pmu`, which may be nullptr, or a stand-in that is not
 * core.
 */
int topdown_choice_init(TopdownChoice *choice, const TopdownScope *scope, const PmuList *pmus,
                        const Pmu *pmu, Error *error);
void topdown_choice_done(TopdownChoice *choice);

/* Moves on to the first candidate that really counts, and makes its plan. Returns -EACCES if it was
 * not allowed to try; the plan then says so. */
int topdown_choice_confirm(TopdownChoice *choice);

/* Makes a plan that counts nothing. */
void topdown_choice_give_up(TopdownChoice *choice, const char *why);
