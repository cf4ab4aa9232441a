#include "collectors/pmu/event-resolver.h"

#include "collectors/pmu/generic-event.h"
#include "collectors/pmu/tracepoint.h"
#include "common/alloc.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/text.h"
#include "config/value.h"

static int resolver_load(EventResolver *resolver, Error *error) {
    int r = resolver->loaded ? 0 : pmu_list_load(&resolver->pmus, error);

    resolver->loaded = r >= 0;
    return r;
}

static int resolver_load_tables(EventResolver *resolver, Error *error) {
    if (resolver->tables)
        return 0;

    resolver->tables = NEW(MetricTable, resolver->pmus.n_cores);
    for (size_t i = 0; i < resolver->pmus.n_cores; i++) {
        const Pmu *pmu = &resolver->pmus.pmus[i];

        int r = metric_table_load(resolver->metric_tables, pmu->cpuid, pmu->name,
                                  &resolver->tables[i], error);
        if (r < 0 && r != -ENODEV)
            return r;
    }
    return 0;
}

void event_resolver_done(EventResolver *resolver) {
    for (size_t i = 0; resolver->tables && i < resolver->pmus.n_cores; i++)
        metric_table_done(&resolver->tables[i]);
    free(resolver->tables);
    pmu_list_done(&resolver->pmus);
}

static bool is_hybrid(const EventResolver *resolver) {
    return resolver->pmus.n_cores > 1;
}

/* A sole core PMU is not tied to its CPUs, so that it also serves those that come online later. */
static Event *event_add(const EventResolver *resolver, const Pmu *pmu, const EventSpec *spec,
                        EventList *into) {
    Event *event = ARRAY_APPEND(into->events, into->n_events);
    bool copy = pmu && pmu->core && is_hybrid(resolver) && !streq(spec->name, pmu->name);

    if (pmu && (!pmu->core || is_hybrid(resolver)))
        event->cpus = pmu->cpus;

    if (!copy)
        event->name = xstrdup(spec->text);
    else if (streq(spec->name, "cpu"))
        event->name = xasprintf("%s/%s/%s", pmu->name, spec->terms, spec->modifiers);
    else
        event->name = xasprintf("%s/%s%s%s/%s", pmu->name, spec->name, spec->terms ? "," : "",
                                spec->terms ?: "", spec->modifiers);
    return event;
}

/* For an event that belongs to no PMU in sysfs, and so takes only the terms that all events take.
 */
static int apply_common_terms(Event *event, const char *name, const char *terms, Error *error) {
    _cleanup_free_ char *copy = xstrdup(name);

    return pmu_encode(&(Pmu){.name = copy, .type = event->attr.type}, terms ?: "", &event->attr,
                      error);
}

/* x86 wants the PMU's type in the upper half of a generic event's config. Arm before Linux 6.6
 * refuses that, and every version finds the PMU by the CPU that the event is opened on. */
static void aim_generic(const EventResolver *resolver, const Pmu *pmu, Event *event) {
    if (is_hybrid(resolver) && startswith(pmu->name, "cpu_"))
        event->attr.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
}

/* Each way to look up a name on one PMU returns 1 if it set `event`, and 0 for "not here". */
typedef int (*Lookup)(EventResolver *resolver, const Pmu *pmu, const char *name, const char *terms,
                      Event *event, Error *error);

static int lookup_generic(EventResolver *resolver, const Pmu *pmu, const char *name,
                          const char *terms, Event *event, Error *error) {
    struct perf_event_attr attr = {};

    if (!pmu->core || !generic_event_find(name, &attr) || attr.type == PERF_TYPE_SOFTWARE)
        return 0;

    event->attr = attr;
    aim_generic(resolver, pmu, event);
    return apply_common_terms(event, name, terms, error) ?: 1;
}

static bool raw_parse(const char *name, uint64_t *ret) {
    return *name == 'r' && number_parse_u64(name + 1, 16, ret) >= 0;
}

static int encode_both(const Pmu *pmu, const char *first, const char *terms, Event *event,
                       Error *error) {
    _cleanup_free_ char *all = xasprintf("%s,%s", first, terms ?: "");

    return pmu_encode(pmu, all, &event->attr, error) ?: 1;
}

static int lookup_sysfs(EventResolver *resolver, const Pmu *pmu, const char *name,
                        const char *terms, Event *event, Error *error) {
    uint64_t code;

    if (!pmu_has_event(pmu, name) && !(pmu->core && raw_parse(name, &code)))
        return 0;
    return encode_both(pmu, name, terms, event, error);
}

static int lookup_table(EventResolver *resolver, const Pmu *pmu, const char *name,
                        const char *terms, Event *event, Error *error) {
    if (!pmu->core)
        return 0;

    int r = resolver_load_tables(resolver, error);
    if (r < 0)
        return r;

    const MetricEvent *found =
        metric_table_event(&resolver->tables[pmu - resolver->pmus.pmus], name);
    if (!found)
        return 0;

    r = pmu_encode(pmu, found->terms, &event->attr, error);
    if (r < 0) {
        error_prefix(error, "%s", found->name);
        return r;
    }

    /* The table's period is a mere hint, which must not override the recording's rate. */
    event->attr.sample_period = 0;
    return encode_both(pmu, "", terms, event, error);
}

static int lookup_name(EventResolver *resolver, const Pmu *pmu, const char *name, const char *terms,
                       Event *event, Error *error) {
    static const Lookup lookups[] = {lookup_sysfs, lookup_generic, lookup_table};
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(lookups) && r == 0; i++)
        r = lookups[i](resolver, pmu, name, terms, event, error);
    return r;
}

/* The body of "pmu/body/", which may start with an event's name. */
static int lookup_body(EventResolver *resolver, const Pmu *pmu, const char *name, const char *body,
                       Event *event, Error *error) {
    _cleanup_free_ char *copy = xstrdup(body);
    char *terms = copy;
    const char *first = text_strip(strsep(&terms, ","));
    int r = 0;

    if (*first && !strchr(first, '='))
        r = lookup_name(resolver, pmu, first, terms, event, error);
    return r ?: encode_both(pmu, "", body, event, error);
}

static bool pmu_is_offline(const Pmu *pmu) {
    return pmu->core && cpuset_next(&pmu->cpus, 0) < 0;
}

/* Returns how many of the `n` PMUs from `first` on know the event. */
static int resolve_on(EventResolver *resolver, size_t first, size_t n, Lookup lookup,
                      const EventSpec *spec, EventList *into, Error *error) {
    int found = 0;

    for (size_t i = first; i < first + n; i++) {
        const Pmu *pmu = &resolver->pmus.pmus[i];
        Event event = {};

        int r =
            pmu_is_offline(pmu) ? 0 : lookup(resolver, pmu, spec->name, spec->terms, &event, error);
        if (r < 0)
            return r;
        if (r > 0)
            event_add(resolver, pmu, spec, into)->attr = event.attr;
        found += r;
    }
    return found;
}

static void name_add(char ***names, const char *name) {
    if (!strv_contains(*names, name))
        strv_append(names, name);
}

int event_resolver_names(EventResolver *resolver, char ***ret, Error *error) {
    int r = resolver_load(resolver, error);
    if (r >= 0)
        r = resolver_load_tables(resolver, error);
    if (r < 0)
        return r;

    *ret = generic_event_names();
    for (size_t i = 0; i < resolver->pmus.n_pmus; i++) {
        _cleanup_(strv_freep) char **events = pmu_event_names(&resolver->pmus.pmus[i]);

        STRV_FOREACH(event, events)
            name_add(ret, *event);
        for (size_t j = 0; i < resolver->pmus.n_cores && j < resolver->tables[i].n_events; j++)
            name_add(ret, resolver->tables[i].events[j].name);
    }
    return 0;
}

static int name_unknown(EventResolver *resolver, const EventSpec *spec, Error *error) {
    _cleanup_(strv_freep) char **names = nullptr;
    Suggestion suggestion = {.typed = spec->name};

    if (spec->terms && streq(spec->name, "cpu"))
        return error_set(error, -ENOENT,
                         "this host has no core PMU for %.100s (virtual machines often have none); "
                         "cpu-clock works everywhere",
                         spec->text);

    for (size_t i = 0; spec->terms && i < resolver->pmus.n_pmus; i++)
        suggestion_consider(&suggestion, resolver->pmus.pmus[i].name);
    event_resolver_names(resolver, &names, nullptr);
    STRV_FOREACH(name, names)
        suggestion_consider(&suggestion, *name);

    const char *kind = spec->terms ? "PMU or event" : "event";
    if (suggestion.best)
        return suggestion_refuse(&suggestion, kind, error);
    return error_set(error, -ENOENT,
                     "unknown %s '%.100s'; try cycles or cpu-clock, or see 'tacho host --events'",
                     kind, spec->name);
}

/* These return the number of events added. */
static int resolve_pmu(EventResolver *resolver, const EventSpec *spec, EventList *into,
                       Error *error) {
    const PmuList *list = &resolver->pmus;
    const Pmu *pmu = pmu_list_find(list, spec->name);

    if (pmu && pmu_is_offline(pmu))
        return error_set(error, -ENODEV, "all CPUs of the PMU %s are offline", pmu->name);
    if (pmu)
        return resolve_on(resolver, pmu - list->pmus, 1, lookup_body, spec, into, error);
    if (streq(spec->name, "cpu"))
        return resolve_on(resolver, 0, list->n_cores, lookup_body, spec, into, error);
    return 0;
}

static int resolve_name(EventResolver *resolver, const EventSpec *spec, EventList *into,
                        Error *error) {
    size_t cores = resolver->pmus.n_cores, others = resolver->pmus.n_pmus - cores;

    /* A generic name keeps its meaning even if a PMU has an event of that name. */
    int r = resolve_on(resolver, 0, cores, lookup_generic, spec, into, error);
    if (r == 0)
        r = resolve_on(resolver, 0, cores, lookup_name, spec, into, error);
    return r ?: resolve_on(resolver, cores, others, lookup_sysfs, spec, into, error);
}

static int resolve_tracepoint(const EventSpec *spec, EventList *into, Error *error) {
    size_t first = into->n_events;

    int r = tracepoint_find(spec->system, spec->name, into, error);
    for (size_t i = first; i < into->n_events && r >= 0; i++)
        r = apply_common_terms(&into->events[i], into->events[i].name, spec->terms, error);
    return r;
}

static int resolve_plain(const EventResolver *resolver, const EventSpec *spec,
                         const struct perf_event_attr *attr, EventList *into, Error *error) {
    Event *event = event_add(resolver, nullptr, spec, into);

    event->attr = *attr;
    return apply_common_terms(event, spec->name, spec->terms, error);
}

int event_resolve(EventResolver *resolver, const EventSpec *spec, EventList *into, Error *error) {
    struct perf_event_attr attr = {};
    uint64_t code;

    if (spec->system)
        return resolve_tracepoint(spec, into, error);

    bool generic = generic_event_find(spec->name, &attr);
    if (generic && attr.type == PERF_TYPE_SOFTWARE)
        return resolve_plain(resolver, spec, &attr, into, error);

    int r = resolver_load(resolver, error);
    if (r < 0)
        return r;

    /* Without a choice of PMUs, the kernel decides whether it has these. */
    if (generic && !is_hybrid(resolver))
        return resolve_plain(resolver, spec, &attr, into, error);
    if (raw_parse(spec->name, &code) && !is_hybrid(resolver) && !spec->terms)
        return resolve_plain(resolver, spec,
                             &(struct perf_event_attr){.type = PERF_TYPE_RAW, .config = code}, into,
                             error);

    r = spec->terms ? resolve_pmu(resolver, spec, into, error) : 0;
    if (r == 0)
        r = resolve_name(resolver, spec, into, error);
    if (r == 0)
        return name_unknown(resolver, spec, error);
    return MIN(r, 0);
}

unsigned event_max_precision(const EventResolver *resolver, const Event *event) {
    int cpu = cpuset_next(&event->cpus, 0);
    uint64_t most = 0;

    if (event->attr.type == PERF_TYPE_SOFTWARE || event->attr.type == PERF_TYPE_TRACEPOINT)
        return 0;
    for (size_t i = 0; i < resolver->pmus.n_cores; i++)
        if (cpu < 0 || cpuset_has(&resolver->pmus.pmus[i].cpus, cpu))
            number_parse_u64(pmu_cap(&resolver->pmus.pmus[i], "max_precise") ?: "0", 0, &most);
    return (unsigned)MIN(most, PRECISION_MAX);
}
