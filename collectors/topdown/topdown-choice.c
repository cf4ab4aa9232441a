#include "collectors/topdown/topdown-choice.h"

#include <sched.h>
#include <stdio.h>

#include "collectors/topdown/topdown-trial.h"
#include "common/alloc.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/text.h"

#define UNAVAILABLE "unavailable"

/* Two of the sets share their names, so the one with more of them goes first. */
static const struct {
    const char *formulas, *source;
    const char *events[6];
} kernel_sets[] = {
    {"shares",
     "the kernel's slots and topdown metric events",
     {"slots", "topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"}},
    {"total-slots",
     "the kernel's topdown-total-slots events",
     {"topdown-total-slots", "topdown-slots-issued", "topdown-slots-retired",
      "topdown-fetch-bubbles", "topdown-recovery-bubbles"}},
    {"shares",
     "the kernel's Atom topdown events",
     {"topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"}},
};

#define object(choice, ...)                                                                        \
    ({                                                                                             \
        _cleanup_free_ char *objection = xasprintf(__VA_ARGS__);                                   \
        strv_append(&(choice)->objections, objection);                                             \
    })

/* Returns the index of the set that the PMU has whole, or -1. */
static int find_kernel_set(TopdownChoice *choice) {
    bool partial = false;

    for (size_t set = 0; set < ELEMENTSOF(kernel_sets); set++) {
        bool whole = true;

        for (const char *const *event = kernel_sets[set].events; *event; event++) {
            bool present = pmu_has_event(choice->pmu, *event);

            whole &= present;
            partial |= present;
        }
        if (whole)
            return (int)set;
    }
    object(choice, partial ? "the kernel names only part of a set of topdown events"
                           : "the kernel names no topdown events");
    return -1;
}

/* With SMT the kernel has the older events count for both threads of a core. */
static bool counts_whole_cores(const Pmu *pmu) {
    _cleanup_(pmu_event_done) PmuEvent event = {};

    return pmu_event_read(pmu, "topdown-total-slots", &event, nullptr) >= 0 &&
           strstr(event.terms, "any") && !strstr(event.terms, "any=0");
}

/* Fails as topdown_recipe_make() does. */
static int add_candidate(TopdownChoice *choice, MetricResolver *resolver, const MetricTable *shares,
                         const char *mechanism, const char *source, Error *error) {
    TopdownCandidate *candidate = &choice->candidates[choice->n_candidates];

    int r = topdown_recipe_make(resolver, shares, choice->scope->sampling->metrics,
                                &candidate->recipe, error);
    if (r < 0)
        return r;

    candidate->mechanism = mechanism;
    candidate->source = source ? xstrdup(source) : nullptr;
    choice->n_candidates++;
    return 0;
}

static int add_kernel_events(TopdownChoice *choice, MetricResolver *resolver, MetricTable *formulas,
                             Error *error) {
    int set = find_kernel_set(choice);

    if (set < 0)
        return 0;
    if (!resolver->core_wide && counts_whole_cores(choice->pmu)) {
        object(choice, "with SMT on, %s count only for whole cores", kernel_sets[set].source);
        return 0;
    }

    /* The kernel has named these events, so a failure to encode them is a failure to detect. */
    int r = metric_table_load_kernel(kernel_sets[set].formulas, formulas, error);
    if (r >= 0)
        r = add_candidate(choice, resolver, formulas, "kernel-events", kernel_sets[set].source,
                          error);
    if (r < 0)
        error_prefix(error, "cannot use %s of %s", kernel_sets[set].source, choice->pmu->name);
    return r;
}

static void add_json_metrics(TopdownChoice *choice, MetricResolver *resolver) {
    const char *folder = choice->scope->sampling->metric_tables;
    _cleanup_free_ char *source =
        folder ? xasprintf("the table %s in %s", resolver->table->model, folder)
               : xasprintf("the built-in table %s", resolver->table->model);
    Error error;

    if (add_candidate(choice, resolver, resolver->table, "json-metrics", source, &error) < 0)
        object(choice, "%s does not serve: %s", source, error.message);
}

static int add_candidates(TopdownChoice *choice, const PmuList *pmus, Error *error) {
    const Sampling *sampling = choice->scope->sampling;
    const Pmu *pmu = choice->pmu;
    _cleanup_(metric_table_done) MetricTable formulas = {}, table = {};
    _cleanup_(metric_resolver_done) MetricResolver resolver = {
        .pmus = pmus,
        .pmu = pmu,
        .kernel = &formulas,
        .table = &table,
        .core_wide = topdown_scope_is_core_wide(choice->scope),
    };
    Error no_table;

    int r =
        pmu ? metric_table_load(sampling->metric_tables, pmu->cpuid, pmu->name, &table, &no_table)
            : 0;
    if (r < 0 && r != -ENODEV)
        return error_set(error, r, "%s", no_table.message);

    if (pmu && pmu->core && sampling->topdown != TOPDOWN_JSON_METRICS) {
        int added = add_kernel_events(choice, &resolver, &formulas, error);
        if (added < 0)
            return added;
    }

    if (pmu && sampling->topdown == TOPDOWN_KERNEL_EVENTS)
        object(choice, "the settings allow only kernel-events");
    else if (r < 0)
        object(choice, "%s", no_table.message);
    else if (pmu)
        add_json_metrics(choice, &resolver);

    return add_candidate(choice, &resolver, nullptr, UNAVAILABLE, nullptr, error);
}

int topdown_choice_init(TopdownChoice *choice, const TopdownScope *scope, const PmuList *pmus,
                        const Pmu *pmu, Error *error) {
    *choice = (TopdownChoice){
        .scope = scope, .pmu = pmu, .hybrid = pmus->n_cores > 1, .group_max = TOPDOWN_GROUP_MAX};

    if (!pmu || !pmu->core)
        object(choice, "this host has no core PMU, as is usual in a virtual machine");
    return add_candidates(choice, pmus, error);
}

void topdown_choice_done(TopdownChoice *choice) {
    for (size_t i = 0; i < choice->n_candidates; i++) {
        free(choice->candidates[i].source);
        topdown_recipe_done(&choice->candidates[i].recipe);
    }
    strv_free(choice->objections);
    topdown_plan_freep(&choice->plan);
    free(choice->plan_text);
    *choice = (TopdownChoice){};
}

/* What is used, or else all that stands in the way. */
static char *explain(const TopdownChoice *choice) {
    const char *source = choice->candidates[choice->chosen].source;
    Buffer text = {};

    if (source)
        buffer_printf(&text, "%s", source);
    STRV_FOREACH(objection, choice->objections)
        if (!source || !streq(choice->candidates[choice->chosen].mechanism, "kernel-events"))
            buffer_printf(&text, "%s%s", text.size > 0 ? "; " : "", *objection);
    return buffer_take_string(&text);
}

static json_t *groups_to_json(const TopdownTrial *trial) {
    json_t *groups = json_array();

    for (size_t g = 0; g < trial->n_groups; g++) {
        json_t *group = json_array();

        for (size_t i = 0; i < trial->groups[g].n_events; i++)
            json_array_append_new(group, json_integer(trial->groups[g].events[i]));
        json_array_append_new(groups, group);
    }
    return groups;
}

/* Without a trial, the plan counts nothing. */
static int make_plan(TopdownChoice *choice, const TopdownTrial *trial, Error *error) {
    const TopdownCandidate *candidate = &choice->candidates[choice->chosen];
    _cleanup_free_ char *reason = explain(choice), *whose = topdown_scope_describe(choice->scope);
    _cleanup_free_ char *scope =
        xasprintf("%s%s", whose, trial && trial->user_only ? ", in user mode only" : "");
    const Pmu *pmu = choice->pmu;
    _cleanup_json_ json_t *json = must_allocate(json_pack(
        "{s:i, s:o*, s:o*, s:s, s:o, s:o}", "version", TOPDOWN_PLAN_VERSION, "pmu",
        pmu ? text_to_json(pmu->name) : nullptr, "cpuid",
        pmu && pmu->cpuid ? text_to_json(pmu->cpuid) : nullptr, "mechanism", candidate->mechanism,
        "reason", text_to_json(reason), "scope", text_to_json(scope)));

    if (choice->scope->recording)
        json_object_set_new(json, "recording", text_to_json(choice->scope->recording));
    if (trial && json_array_size(json_object_get(candidate->recipe.json, "metrics")) > 0) {
        json_object_update(json, candidate->recipe.json);
        json_object_set_new(json, "groups", groups_to_json(trial));
        json_object_set_new(json, "anchor", json_integer(trial->anchor));
    }

    topdown_plan_freep(&choice->plan);
    choice->plan = nullptr;
    free(choice->plan_text);
    choice->plan_text = must_allocate(json_dumps(json, JSON_COMPACT));
    return topdown_plan_parse(choice->plan_text, strlen(choice->plan_text), &choice->plan, error);
}

void topdown_choice_give_up(TopdownChoice *choice, const char *why) {
    strv_free(TAKE_PTR(choice->objections));
    object(choice, "%s", why);
    choice->chosen = choice->n_candidates - 1;
    make_plan(choice, nullptr, nullptr);
}

static int try_candidate(TopdownChoice *choice, bool elsewhere, Error *error) {
    _cleanup_(topdown_trial_done) TopdownTrial trial = {
        .recipe = &choice->candidates[choice->chosen].recipe,
        .group_max = choice->group_max,
        .spare = topdown_scope_is_tasks(choice->scope) || topdown_scope_is_cgroup(choice->scope) ||
                 cpuset_count(&choice->scope->sampling->cpus) > 0,
        .elsewhere = elsewhere,
    };

    int r = topdown_trial_group(&trial, error);
    if (r >= 0)
        r = make_plan(choice, &trial, error);
    if (r >= 0)
        r = topdown_trial_count(&trial, choice->plan, error);
    choice->user_only = trial.user_only;
    return r;
}

static int try_candidates(TopdownChoice *choice, bool elsewhere) {
    Error error;

    for (;; choice->chosen++) {
        int r = try_candidate(choice, elsewhere, &error);
        bool denied = r == -EACCES || r == -EPERM;

        if (r >= 0)
            return 0;
        if (denied || choice->chosen == choice->n_candidates - 1) {
            topdown_choice_give_up(choice, error.message);
            return denied ? -EACCES : 0;
        }
        object(choice, "%s failed a trial: %s", choice->candidates[choice->chosen].source,
               error.message);
    }
}

int topdown_choice_confirm(TopdownChoice *choice) {
    CpuSet before = {};

    if (!choice->pmu || sched_getaffinity(0, sizeof(before), (cpu_set_t *)&before) < 0)
        return try_candidates(choice, false);

    /* A thread's counters run only while it is on one of their PMU's CPUs. */
    CpuSet allowed = before;
    cpuset_intersect(&allowed, &choice->pmu->cpus);
    if (cpuset_equal(&allowed, &before))
        return try_candidates(choice, false);

    bool moved = sched_setaffinity(0, sizeof(allowed), (cpu_set_t *)&allowed) == 0;
    int r = try_candidates(choice, !moved);
    sched_setaffinity(0, sizeof(before), (cpu_set_t *)&before);
    return r;
}

int topdown_describe(const PmuList *pmus, const Pmu *pmu, const Sampling *sampling,
                     TopdownVerdict *ret, Error *error) {
    _cleanup_(topdown_choice_done) TopdownChoice choice = {};
    const Sampling defaults = {};
    TopdownScope scope;

    topdown_scope_init(&scope, sampling ?: &defaults, 0);
    int r = topdown_choice_init(&choice, &scope, pmus, pmu, error);
    if (r < 0)
        return r;

    _cleanup_free_ char *described = explain(&choice);
    ret->mechanism = choice.candidates[0].mechanism;
    if (!sysroot_is_live() || choice.n_candidates == 1) {
        snprintf(ret->reason, sizeof(ret->reason), "%s", described);
    } else if (topdown_choice_confirm(&choice) < 0) {
        snprintf(ret->reason, sizeof(ret->reason), "%s; not confirmed: %s", described,
                 choice.plan->reason);
    } else {
        ret->mechanism = choice.candidates[choice.chosen].mechanism;
        snprintf(ret->reason, sizeof(ret->reason), "%s", choice.plan->reason);
    }
    return 0;
}
