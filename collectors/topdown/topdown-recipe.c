#include "collectors/topdown/topdown-recipe.h"

#include "common/alloc.h"
#include "common/strv.h"
#include "common/text.h"
#include "common/u64map.h"

#define INTEL_SLOTS UINT64_C(0x0400)
#define INTEL_METRIC_FIRST UINT64_C(0x8000)
#define INTEL_METRIC_INDEX UINT64_C(0x0f00)

/* The shares of level 1 in the order in which they are shown, under the names that they have on
 * every CPU. A share of level 2 that is in no "<parent>_group" is placed by a word of its name. */
static const struct {
    const char *name, *alias;
    const char *words[4];
} level_1[] = {
    {"frontend_bound", nullptr, {"frontend", "fetch"}},
    {"bad_speculation", "slots_lost_misspeculation_fraction", {"mispred", "miss_pred", "clears"}},
    {"backend_bound", nullptr, {"backend", "memory", "core_bound"}},
    {"retiring", "retired_fraction", {"retiring"}},
    {"smt_contention", nullptr, {nullptr}},
    {"frontend_stalled_cycles", nullptr, {nullptr}},
    {"backend_stalled_cycles", nullptr, {nullptr}},
};

typedef struct Builder {
    MetricResolver *resolver;
    TopdownRecipe *recipe;
    json_t *names, *symbols, *metrics;
} Builder;

static bool same_event(const struct perf_event_attr *a, const struct perf_event_attr *b) {
    return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
           a->config2 == b->config2 && a->exclude_user == b->exclude_user &&
           a->exclude_kernel == b->exclude_kernel;
}

static bool needs_has(const TopdownNeeds *needs, int event) {
    for (size_t i = 0; i < needs->n_events; i++)
        if (needs->events[i] == event)
            return true;
    return false;
}

static int add_event(Builder *builder, const MetricSymbol *symbol);

static void join_slots_group(Builder *builder, const MetricSymbol *symbol, int event) {
    const MetricSymbol *slots = metric_resolve(builder->resolver, "slots");
    TopdownGroup *group = &builder->recipe->slots_group;

    if (slots->failure || slots->attr.config != INTEL_SLOTS ||
        symbol->attr.type != slots->attr.type || group->n_events == TOPDOWN_GROUP_MAX ||
        (symbol->attr.config & ~INTEL_METRIC_INDEX) != INTEL_METRIC_FIRST)
        return;

    if (group->n_events == 0) {
        int leader = add_event(builder, slots);

        if (leader < 0)
            return;
        group->events[group->n_events++] = leader;
    }
    group->events[group->n_events++] = event;
}

/* Two names for one encoding share a counter. */
static int add_event(Builder *builder, const MetricSymbol *symbol) {
    TopdownRecipe *recipe = builder->recipe;
    int event = 0;

    for (; event < (int)recipe->n_events; event++)
        if (same_event(&recipe->events[event], &symbol->attr))
            return event;
    if (event == TOPDOWN_EVENTS_MAX)
        return -E2BIG;

    *ARRAY_APPEND(recipe->events, recipe->n_events) = symbol->attr;
    json_array_append_new(builder->names, json_string(symbol->name));
    join_slots_group(builder, symbol, event);
    return event;
}

/* Puts the symbol and all that it uses into the plan. */
static int add_symbol(Builder *builder, const MetricSymbol *symbol, U64Map *seen,
                      TopdownNeeds *needs) {
    if (symbol->kind == METRIC_SYMBOL_DURATION || u64map_get(seen, (uintptr_t)symbol))
        return 0;
    u64map_put(seen, (uintptr_t)symbol, true);

    json_t *json;
    if (symbol->kind == METRIC_SYMBOL_EVENT) {
        int event = add_event(builder, symbol);
        if (event < 0)
            return event;
        if (!needs_has(needs, event))
            *ARRAY_APPEND(needs->events, needs->n_events) = event;
        json = json_pack("{s:i, s:o*}", "event", event, "scale",
                         symbol->scale == 1 ? nullptr : json_real(symbol->scale));
    } else {
        json = symbol->formula ? json_string(symbol->formula) : json_real(symbol->value);
    }
    json_object_set_new(builder->symbols, symbol->name, json);

    int r = 0;
    for (size_t i = 0; i < symbol->n_uses && r >= 0; i++)
        r = add_symbol(builder, symbol->uses[i], seen, needs);
    return r;
}

/* Returns the entry of "metrics" for the caller to complete, or nullptr if the metric cannot work.
 */
static json_t *add_metric(Builder *builder, const Metric *metric, const char *name, int level,
                          Error *error) {
    const MetricSymbol *symbol = metric_resolve(builder->resolver, metric->name);
    _cleanup_(u64map_done) U64Map seen = {};
    TopdownRecipe *recipe = builder->recipe;
    TopdownNeeds needs = {.level = level};

    if (symbol->failure) {
        error_format(error, 0, "%s", symbol->failure);
        return nullptr;
    }
    if (add_symbol(builder, symbol, &seen, &needs) < 0) {
        free(needs.events);
        error_format(error, 0, "no more than %d events can be counted", TOPDOWN_EVENTS_MAX);
        return nullptr;
    }
    *ARRAY_APPEND(recipe->needs, recipe->n_needs) = needs;

    bool percent = *metric->unit == '%' || startswith(metric->unit, "percent");
    double scale = level > 0 && percent ? metric->scale / 100 : metric->scale;
    return json_pack("{s:s, s:s, s:o*, s:o*}", "name", name, "symbol", symbol->name, "level",
                     level > 0 ? json_integer(level) : nullptr, "scale",
                     scale == 1 ? nullptr : json_real(scale));
}

static void append_metric(Builder *builder, json_t *entry) {
    if (json_array_size(builder->metrics) < TOPDOWN_METRICS_MAX)
        json_array_append(builder->metrics, entry);
    json_decref(entry);
}

static const char *short_name(const Metric *metric) {
    return startswith(metric->name, "tma_") ?: startswith(metric->name, "kernel_") ?: metric->name;
}

static bool is_of_level(const Metric *metric, int level) {
    return metric_in_group(metric, level == 1 ? "TopdownL1" : "TopdownL2") ||
           metric_in_group(metric, level == 1 ? "PipelineL1" : "PipelineL2");
}

static const Metric *find_share(const MetricTable *table, size_t share) {
    for (size_t i = 0; i < table->n_metrics; i++) {
        const Metric *metric = &table->metrics[i];

        if (strcasecmp(short_name(metric), level_1[share].name) != 0 &&
            !streq(metric->name, level_1[share].alias ?: level_1[share].name))
            continue;
        if (is_of_level(metric, 1) || endswith(metric->name, "_stalled_cycles"))
            return metric;
    }
    return nullptr;
}

static int find_parent(const Metric *metric) {
    for (size_t share = 0; share < ELEMENTSOF(level_1); share++) {
        _cleanup_free_ char *group = xasprintf("tma_%s_group", level_1[share].name);

        if (metric_in_group(metric, group) || metric_in_group(metric, startswith(group, "tma_")))
            return (int)share;
    }
    for (size_t share = 0; share < ELEMENTSOF(level_1); share++)
        for (const char *const *word = level_1[share].words; *word; word++)
            if (strcasestr(metric->name, *word))
                return (int)share;
    return -1;
}

/* A part that this host cannot measure is left out. */
static void add_parts(Builder *builder, const MetricTable *table, size_t share) {
    for (size_t i = 0; i < table->n_metrics; i++) {
        const Metric *metric = &table->metrics[i];

        if (!is_of_level(metric, 2) || find_parent(metric) != (int)share)
            continue;

        json_t *entry = add_metric(builder, metric, short_name(metric), 2, nullptr);
        if (entry) {
            json_object_set_new(entry, "parent", json_string(level_1[share].name));
            append_metric(builder, entry);
        }
    }
}

static int add_shares(Builder *builder, const MetricTable *table, Error *error) {
    _cleanup_json_ json_t *entries = json_object();

    /* All of level 1 goes first, so that its events come to be counted together. */
    for (size_t share = 0; share < ELEMENTSOF(level_1); share++) {
        const Metric *metric = find_share(table, share);
        const char *name = level_1[share].name;

        /* Stalled cycles are for CPUs that cannot count slots. */
        if (!metric || (endswith(name, "_cycles") && json_object_get(entries, "frontend_bound")))
            continue;
        if (json_object_set_new(entries, name, add_metric(builder, metric, name, 1, error)) < 0)
            return -ENOENT;
    }
    if (json_object_size(entries) == 0)
        return error_set(error, -ENOENT, "it has no topdown metrics");

    for (size_t share = 0; share < ELEMENTSOF(level_1); share++)
        if (json_array_append(builder->metrics, json_object_get(entries, level_1[share].name)) == 0)
            add_parts(builder, table, share);
    return 0;
}

static void add_failure(Builder *builder, const char *name, const char *failure) {
    append_metric(builder, json_pack("{s:o, s:o}", "name", text_to_json(name), "failure",
                                     text_to_json(failure)));
}

static bool is_called(const Metric *metric, const char *name) {
    return strcasecmp(metric->name, name) == 0 || metric_in_group(metric, name);
}

static void add_wanted(Builder *builder, char *const *wanted) {
    const MetricTable *table = builder->resolver->table;
    _cleanup_free_ bool *added = NEW(bool, table->n_metrics);
    Error error;

    STRV_FOREACH(name, wanted) {
        bool found = false;

        for (size_t i = 0; i < table->n_metrics; i++) {
            const Metric *metric = &table->metrics[i];

            if (!is_called(metric, *name))
                continue;
            found = true;
            if (TAKE_VALUE(added[i], true))
                continue;

            json_t *entry = add_metric(builder, metric, metric->name, 0, &error);
            if (entry) {
                json_object_set_new(entry, "unit", json_string(metric->unit));
                append_metric(builder, entry);
            } else {
                add_failure(builder, metric->name, error.message);
            }
        }
        if (!found)
            add_failure(builder, *name,
                        "the tables have no such metric or group for this CPU; --metric-tables "
                        "takes a copy of the kernel's, which have more");
    }
}

int topdown_recipe_make(MetricResolver *resolver, const MetricTable *shares, char *const *wanted,
                        TopdownRecipe *ret, Error *error) {
    _cleanup_(topdown_recipe_done) TopdownRecipe recipe = {};
    Builder builder = {resolver, &recipe, json_array(), json_object(), json_array()};

    recipe.json = must_allocate(json_pack("{s:o, s:o, s:o}", "events", builder.names, "symbols",
                                          builder.symbols, "metrics", builder.metrics));

    int r = shares ? add_shares(&builder, shares, error) : 0;
    if (r < 0)
        return r;
    add_wanted(&builder, wanted);

    *ret = TAKE_STRUCT(recipe);
    return 0;
}

void topdown_recipe_done(TopdownRecipe *recipe) {
    for (size_t i = 0; i < recipe->n_needs; i++)
        free(recipe->needs[i].events);
    free(recipe->needs);
    free(recipe->events);
    json_decref(recipe->json);
    *recipe = (TopdownRecipe){};
}

int topdown_recipe_anchor(const TopdownRecipe *recipe) {
    if (recipe->slots_group.n_events > 0 || recipe->n_needs == 0 || recipe->needs[0].level != 1)
        return -1;

    for (int event = 0; event < (int)recipe->n_events; event++) {
        bool shared = true;

        for (size_t i = 0; i < recipe->n_needs; i++)
            shared &= recipe->needs[i].level != 1 || needs_has(&recipe->needs[i], event);
        if (shared)
            return event;
    }
    return -1;
}

const char *topdown_recipe_event_name(const TopdownRecipe *recipe, size_t event) {
    return json_string_value(json_array_get(json_object_get(recipe->json, "events"), event));
}
