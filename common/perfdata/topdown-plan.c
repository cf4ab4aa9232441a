#include "common/perfdata/topdown-plan.h"

#include <math.h>
#include <zlib.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/metric-expr.h"
#include "common/text.h"

/* How far outside 0 to 1 multiplexing and the formulas' own approximations can push a share. */
#define SHARE_SLACK 0.15

/* A formula, an event or a constant. */
typedef struct TopdownSymbol {
    const char *name;
    MetricExpr *formula;
    int event;    /* or -1 */
    double value; /* of an event, what one count stands for */
} TopdownSymbol;

typedef struct Evaluation {
    const TopdownPlan *plan;
    const double *counts;
    double seconds;
    double *values; /* of the formulas that are `known` */
    bool *known;
    int depth;
} Evaluation;

uint32_t topdown_plan_id(const void *text, size_t size) {
    return crc32_z(0, text, size);
}

static int compare_symbols(const void *a, const void *b) {
    return strcmp(((const TopdownSymbol *)a)->name, ((const TopdownSymbol *)b)->name);
}

static bool parse_symbol(TopdownPlan *plan, json_t *json, TopdownSymbol *symbol) {
    if (json_is_string(json))
        return metric_expr_parse(json_string_value(json), &symbol->formula, nullptr) >= 0;
    if (json_is_number(json)) {
        symbol->value = json_number_value(json);
        return true;
    }
    if (json_unpack(json, "{s:i, s?F}", "event", &symbol->event, "scale", &symbol->value) < 0)
        return false;
    return symbol->event >= 0 && (size_t)symbol->event < plan->n_events;
}

static bool parse_symbols(TopdownPlan *plan, json_t *symbols) {
    const char *name;
    json_t *json;

    plan->symbols = NEW(TopdownSymbol, json_object_size(symbols));
    json_object_foreach(symbols, name, json) {
        TopdownSymbol *symbol = &plan->symbols[plan->n_symbols++];

        *symbol = (TopdownSymbol){.name = name, .event = -1, .value = 1};
        if (!parse_symbol(plan, json, symbol))
            return false;
    }
    qsort(plan->symbols, plan->n_symbols, sizeof(TopdownSymbol), compare_symbols);
    return true;
}

static bool parse_groups(TopdownPlan *plan, const json_t *groups) {
    const json_t *members, *event;
    size_t g, i;

    if (json_array_size(groups) > TOPDOWN_EVENTS_MAX)
        return false;
    json_array_foreach(groups, g, members) {
        TopdownGroup *group = ARRAY_APPEND(plan->groups, plan->n_groups);

        group->n_events = json_array_size(members);
        if (group->n_events == 0 || group->n_events > TOPDOWN_GROUP_MAX)
            return false;
        json_array_foreach(members, i, event) {
            if (!json_is_integer(event) || (uint64_t)json_integer_value(event) >= plan->n_events)
                return false;
            group->events[i] = json_integer_value(event);
        }
    }
    return true;
}

static bool parse_metrics(TopdownPlan *plan, const json_t *metrics) {
    json_t *json;
    size_t i;

    if (json_array_size(metrics) > TOPDOWN_METRICS_MAX)
        return false;
    json_array_foreach(metrics, i, json) {
        TopdownMetric *metric = ARRAY_APPEND(plan->metrics, plan->n_metrics);

        *metric = (TopdownMetric){.symbol = "", .parent = "", .scale = 1, .unit = ""};
        if (json_unpack(json, "{s:s, s?s, s?i, s?s, s?F, s?s, s?s}", "name", &metric->name,
                        "symbol", &metric->symbol, "level", &metric->level, "parent",
                        &metric->parent, "scale", &metric->scale, "unit", &metric->unit, "failure",
                        &metric->failure) < 0)
            return false;
    }
    return true;
}

static bool parse_fields(TopdownPlan *plan) {
    json_t *events = nullptr, *symbols = nullptr, *groups = nullptr, *metrics = nullptr;

    if (json_unpack(plan->json, "{s?s, s?s, s?s, s:s, s:s, s:s, s?i, s?o, s?o, s?o, s?o}",
                    "recording", &plan->recording, "pmu", &plan->pmu, "cpuid", &plan->cpuid,
                    "mechanism", &plan->mechanism, "reason", &plan->reason, "scope", &plan->scope,
                    "anchor", &plan->anchor, "events", &events, "symbols", &symbols, "groups",
                    &groups, "metrics", &metrics) < 0)
        return false;

    plan->n_events = json_array_size(events);
    return plan->n_events <= TOPDOWN_EVENTS_MAX && parse_symbols(plan, symbols) &&
           parse_groups(plan, groups) && parse_metrics(plan, metrics);
}

int topdown_plan_parse(const void *text, size_t size, TopdownPlan **ret, Error *error) {
    _cleanup_(topdown_plan_freep) TopdownPlan *plan = NEW(TopdownPlan, 1);

    plan->id = topdown_plan_id(text, size);
    plan->anchor = -1;
    plan->json = size <= TOPDOWN_PLAN_SIZE_MAX ? json_loadb(text, size, 0, nullptr) : nullptr;

    json_int_t version = json_integer_value(json_object_get(plan->json, "version"));
    if (version > TOPDOWN_PLAN_VERSION)
        return error_set(error, -EBADMSG, "its topdown plan needs a newer tacho");
    if (version != TOPDOWN_PLAN_VERSION || !parse_fields(plan))
        return error_set(error, -EBADMSG, "its topdown plan is damaged");

    *ret = TAKE_PTR(plan);
    return 0;
}

void topdown_plan_free(TopdownPlan *plan) {
    for (size_t i = 0; i < plan->n_symbols; i++)
        metric_expr_freep(&plan->symbols[i].formula);
    free(plan->symbols);
    free(plan->groups);
    free(plan->metrics);
    json_decref(plan->json);
    free(plan);
}

bool topdown_plan_is_like(const TopdownPlan *a, const TopdownPlan *b) {
    static const char *const keys[] = {"pmu",       "cpuid",  "mechanism", "scope",
                                       "recording", "events", "symbols",   "metrics"};

    for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
        const json_t *ours = json_object_get(a->json, keys[i]);
        const json_t *theirs = json_object_get(b->json, keys[i]);

        if (ours != theirs && !json_equal(ours, theirs))
            return false;
    }
    return a->n_groups > 0 || streq(a->reason, b->reason);
}

static double look_up(const char *name, void *userdata) {
    Evaluation *run = userdata;
    const TopdownPlan *plan = run->plan;
    const TopdownSymbol *symbol = bsearch(&(TopdownSymbol){.name = name}, plan->symbols,
                                          plan->n_symbols, sizeof(*symbol), compare_symbols);

    if (!symbol)
        return streq(name, "duration_time") ? run->seconds : NAN;
    if (!symbol->formula)
        return symbol->event < 0 ? symbol->value : symbol->value * run->counts[symbol->event];

    size_t i = symbol - plan->symbols;
    if (!run->known[i]) {
        /* A formula that refers to itself finds this NaN. */
        run->known[i] = true;
        run->values[i] = NAN;
        if (run->depth++ <= METRIC_NESTING_MAX)
            run->values[i] = metric_expr_evaluate(symbol->formula, look_up, run);
        run->depth--;
    }
    return run->values[i];
}

double *topdown_plan_evaluate(const TopdownPlan *plan, const double *counts, uint64_t duration) {
    _cleanup_free_ double *values = NEW(double, plan->n_symbols);
    _cleanup_free_ bool *known = NEW(bool, plan->n_symbols);
    Evaluation run = {plan, counts, (double)duration / NSEC_PER_SEC, values, known, 0};
    double *results = NEW(double, plan->n_metrics);

    for (size_t i = 0; i < plan->n_metrics; i++) {
        double value = plan->metrics[i].scale * look_up(plan->metrics[i].symbol, &run);

        results[i] = isfinite(value) ? value : NAN;
    }
    return results;
}

/* Shares that are all zero come from an idle CPU or from counters that do not count. */
static bool shares_are_possible(const TopdownPlan *plan, const double *values) {
    bool counted = false;

    for (size_t i = 0; i < plan->n_metrics; i++) {
        if (plan->metrics[i].level != 1)
            continue;
        if (values[i] < -SHARE_SLACK || values[i] > 1 + SHARE_SLACK)
            return false;
        counted |= values[i] > 0;
    }
    return counted;
}

void topdown_plan_settle(const TopdownPlan *plan, double *values) {
    bool possible = shares_are_possible(plan, values);
    double parent = 1;

    /* A share of level 2 follows its parent in the list. */
    for (size_t i = 0; i < plan->n_metrics; i++) {
        int level = plan->metrics[i].level;

        if (level == 0)
            continue;
        if (!possible)
            values[i] = NAN;
        else if (!isnan(values[i]))
            values[i] = values[i] > 0 ? fmin(values[i], level == 1 ? 1 : parent) : 0;
        if (level == 1)
            parent = isnan(values[i]) ? 1 : values[i];
    }
}
