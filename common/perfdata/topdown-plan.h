#pragma once

/* NOTE_TOPDOWN_PLAN: what one core PMU counts and the formulas that give the counts a meaning. It
 * is JSON, holds for the whole file, and is all that a reader needs. */

#include <jansson.h>

#include "common/error.h"

#define TOPDOWN_PLAN_VERSION 1
#define TOPDOWN_PLAN_SIZE_MAX (4 * MIB)
#define TOPDOWN_EVENTS_MAX 512
#define TOPDOWN_METRICS_MAX 1024
#define TOPDOWN_GROUP_MAX 32

/* Events that are counted at the same time. */
typedef struct TopdownGroup {
    uint16_t events[TOPDOWN_GROUP_MAX];
    size_t n_events;
} TopdownGroup;

typedef struct TopdownMetric {
    const char *name;
    const char *symbol;  /* the formula that gives it */
    int level;           /* 1 or 2 for a share of the pipeline; 0 for one asked for by name */
    const char *parent;  /* at level 2 */
    double scale;        /* gives a share of 1, or at level 0 a value in `unit` */
    const char *unit;    /* at level 0 */
    const char *failure; /* why this host cannot give it, or nullptr */
} TopdownMetric;

/* Its text belongs to `json`, and only `pmu` and `cpuid` may be nullptr. */
typedef struct TopdownPlan {
    json_t *json;
    uint32_t id; /* by which readings name it */
    const char *pmu, *cpuid, *mechanism, *reason, *scope;
    const char *recording; /* nullptr if it has no name. Two can count the same work at once */

    size_t n_events;
    TopdownGroup *groups;
    size_t n_groups;
    int anchor; /* an event, cycles as a rule, that makes the groups it leads comparable; or -1 */

    TopdownMetric *metrics; /* each share of level 1 is followed by its parts */
    size_t n_metrics;

    struct TopdownSymbol *symbols;
    size_t n_symbols;
} TopdownPlan;

uint32_t topdown_plan_id(const void *text, size_t size);

/* -EBADMSG if it is damaged or of another version. */
int topdown_plan_parse(const void *text, size_t size, TopdownPlan **ret, Error *error);
void topdown_plan_free(TopdownPlan *plan);
DEFINE_CLEANUP(TopdownPlan *, topdown_plan_free)

/* Whether the two differ at most in how they group the events, so that their counts add up. */
bool topdown_plan_is_like(const TopdownPlan *a, const TopdownPlan *b);

/* Each metric's value for a count of each event over `duration` nanoseconds, in an array for the
 * caller to free. NaN stands for "no data". */
double *topdown_plan_evaluate(const TopdownPlan *plan, const double *counts, uint64_t duration);

/* Brings shares that noise has pushed out of range back in. Where they are impossible it makes all
 * of them NaN. */
void topdown_plan_settle(const TopdownPlan *plan, double *values);
