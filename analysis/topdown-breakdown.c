#include "analysis/topdown-breakdown.h"

#include <ctype.h>
#include <math.h>

#include "common/alloc.h"
#include "common/text.h"

static const struct {
    const char *name, *meaning;
} meanings[] = {
    {"frontend_bound", "slots stay empty because instructions are not fetched and decoded in time"},
    {"bad_speculation", "slots go to work that is thrown away"},
    {"backend_bound", "slots wait for data or for an execution unit"},
    {"retiring", "slots do useful work"},
    {"smt_contention", "slots go to the core's other thread"},
    {"frontend_stalled_cycles", "cycles pass with no instruction to issue"},
    {"backend_stalled_cycles", "cycles wait for data or for an execution unit"},
};

typedef struct Breakdown {
    const TopdownPlan *plan;
    double *counts, *values;
    double enabled, running;
} Breakdown;

void topdown_sum_add_time(TopdownSum *sum, uint64_t start_wall, uint64_t end_wall) {
    sum->start_wall = sum->end_wall == 0 ? start_wall : MIN(sum->start_wall, start_wall);
    sum->end_wall = MAX(sum->end_wall, end_wall);
    sum->duration += end_wall - start_wall;
}

void topdown_sum_add_counts(TopdownSum *sum, const TopdownPlan *plan, const TopdownCounts *row) {
    size_t i = 0;

    while (i < sum->n_terms && sum->terms[i].plan != plan)
        i++;
    if (i == sum->n_terms)
        *ARRAY_APPEND(sum->terms, sum->n_terms) = (TopdownTerm){plan, topdown_tally_new(plan)};
    topdown_tally_add(sum->terms[i].tally, row);
}

void topdown_sum_done(TopdownSum *sum) {
    for (size_t i = 0; i < sum->n_terms; i++)
        topdown_tally_free(sum->terms[i].tally);
    free(sum->terms);
}

static size_t count_known(const double *counts, size_t n) {
    size_t known = 0;

    for (size_t i = 0; i < n; i++)
        known += !isnan(counts[i]);
    return known;
}

/* Counts must cover the same time to be divided by each other. So a term in which a group never ran
 * gives way to those that are more complete, and only lowers the share that was measured. */
static void add_up(Breakdown *breakdown, const TopdownSum *sum) {
    size_t n = breakdown->plan->n_events, most_known = 0;
    _cleanup_free_ double *counts = NEW(double, n);
    double used = 0;

    for (size_t i = 0; i < n; i++)
        breakdown->counts[i] = NAN;

    for (size_t t = 0; t < sum->n_terms; t++) {
        double enabled, running;

        topdown_tally_estimate(sum->terms[t].tally, counts);
        topdown_tally_times(sum->terms[t].tally, &enabled, &running);
        breakdown->enabled += enabled;

        size_t known = count_known(counts, n);
        if (known > most_known) {
            memset(breakdown->counts, 0, n * sizeof(double));
            most_known = known;
            used = breakdown->running = 0;
        }
        if (known < most_known)
            continue;
        for (size_t i = 0; i < n; i++)
            breakdown->counts[i] += counts[i];
        breakdown->running += running;
        used += enabled;
    }

    for (size_t i = 0; i < n && used > 0; i++)
        breakdown->counts[i] *= breakdown->enabled / used;
}

static json_t *number_to_json(double value) {
    return json_real(value) ?: json_null();
}

static void put_values(json_t *json, const Breakdown *breakdown) {
    json_t *shares = json_object(), *parts = json_object(), *metrics = json_object();

    for (size_t i = 0; i < breakdown->plan->n_metrics; i++) {
        const TopdownMetric *metric = &breakdown->plan->metrics[i];
        json_t *value = number_to_json(breakdown->values[i]);

        if (metric->level == 1) {
            json_object_set_new(shares, metric->name, value);
        } else if (metric->level == 2) {
            if (!json_object_get(parts, metric->parent))
                json_object_set_new(parts, metric->parent, json_object());
            json_object_set_new(json_object_get(parts, metric->parent), metric->name, value);
        } else {
            json_object_set_new(metrics, metric->name,
                                json_pack("{s:o, s:s, s:s*}", "value", value, "unit", metric->unit,
                                          "failure", metric->failure));
        }
    }
    json_object_set_new(json, "shares", shares);
    json_object_set_new(json, "parts", parts);
    json_object_set_new(json, "metrics", metrics);
}

/* The largest share of level 1, or of the parts of `parent`. -1 if one of them has no data. */
static int find_largest(const Breakdown *breakdown, const char *parent, const char *except) {
    int largest = -1;

    for (size_t i = 0; i < breakdown->plan->n_metrics; i++) {
        const TopdownMetric *metric = &breakdown->plan->metrics[i];

        if (metric->level != (*parent ? 2 : 1) || !streq(metric->parent, parent))
            continue;
        if (isnan(breakdown->values[i]))
            return -1;
        if (!streq(metric->name, except) &&
            (largest < 0 || breakdown->values[i] > breakdown->values[largest]))
            largest = (int)i;
    }
    return largest;
}

char *topdown_title(const char *name) {
    char *title = xstrdup(name);

    for (char *at = title; (at = strchr(at, '_'));)
        *at = ' ';
    for (size_t i = 0; i < (startswith(name, "smt_") ? 3 : 1); i++)
        title[i] = (char)toupper((unsigned char)title[i]);
    return title;
}

static void put_share(Buffer *text, const Breakdown *breakdown, int share) {
    const char *name = breakdown->plan->metrics[share].name, *meaning = "all";
    _cleanup_free_ char *title = topdown_title(name);

    for (size_t i = 0; i < ELEMENTSOF(meanings); i++)
        if (streq(meanings[i].name, name))
            meaning = meanings[i].meaning;
    buffer_printf(text, "%s: %.0f%% of %s", title, 100 * breakdown->values[share], meaning);
}

static void put_mention(Buffer *text, const Breakdown *breakdown, const char *lead, int share) {
    if (share < 0)
        return;

    _cleanup_free_ char *title = topdown_title(breakdown->plan->metrics[share].name);
    _cleanup_free_ char *lower = text_lower(title);
    buffer_printf(text, "; %s is %s (%.0f%%)", lead, startswith(title, "SMT") ? title : lower,
                  100 * breakdown->values[share]);
}

static const char *why_no_data(const Breakdown *breakdown, const TopdownSum *sum) {
    if (sum->end_wall == 0)
        return "there is no reading of that time";
    if (breakdown->enabled == 0)
        return "nothing ran";
    if (breakdown->running == 0)
        return "counters never got their turn, as others held the PMU";
    return "the counters stood still or gave impossible shares";
}

static bool has_share(const TopdownPlan *plan, const char *ending) {
    for (size_t i = 0; i < plan->n_metrics; i++)
        if (plan->metrics[i].level == 1 && endswith(plan->metrics[i].name, ending))
            return true;
    return false;
}

static char *summarise(const Breakdown *breakdown, const TopdownSum *sum) {
    int largest = find_largest(breakdown, "", "");
    Buffer text = {};

    if (!has_share(breakdown->plan, ""))
        return xasprintf("Topdown is unavailable: %s.", breakdown->plan->reason);
    if (largest < 0)
        return xasprintf("No data: %s.", why_no_data(breakdown, sum));

    const char *name = breakdown->plan->metrics[largest].name;
    put_share(&text, breakdown, largest);
    if (streq(name, "retiring"))
        put_mention(&text, breakdown, "the largest loss", find_largest(breakdown, "", name));
    else
        put_mention(&text, breakdown, "the largest part", find_largest(breakdown, name, ""));
    buffer_printf(&text, ".");
    return buffer_take_string(&text);
}

static void put_details(json_t *json, const Breakdown *breakdown, const TopdownSum *sum) {
    const TopdownPlan *plan = breakdown->plan;
    _cleanup_free_ char *summary = summarise(breakdown, sum);
    json_t *counts = json_object(), *name;
    size_t i;

    json_array_foreach(json_object_get(plan->json, "events"), i, name)
        json_object_set_new(counts, json_string_value(name),
                            number_to_json(round(breakdown->counts[i])));

    json_object_set_new(json, "basis",
                        json_string(has_share(plan, "_cycles") ? "cycles" : "slots"));
    json_object_set_new(json, "summary", text_to_json(summary));
    json_object_set_new(json, "counts", counts);
}

void topdown_breakdown_put(json_t *json, const TopdownPlan *plan, const TopdownSum *sum,
                           uint64_t duration, bool in_full) {
    _cleanup_free_ double *counts = NEW(double, plan->n_events);
    Breakdown breakdown = {.plan = plan, .counts = counts};

    add_up(&breakdown, sum);
    _cleanup_free_ double *values = topdown_plan_evaluate(plan, counts, duration);
    topdown_plan_settle(plan, values);
    breakdown.values = values;

    int largest = find_largest(&breakdown, "", "");
    json_object_set_new(json, "measured",
                        breakdown.enabled > 0
                            ? number_to_json(breakdown.running / breakdown.enabled)
                            : json_null());
    json_object_set_new(json, "bottleneck",
                        text_to_json(largest < 0 ? nullptr : plan->metrics[largest].name));
    put_values(json, &breakdown);
    if (in_full)
        put_details(json, &breakdown, sum);
}
