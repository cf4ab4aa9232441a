#include "collectors/topdown/metric-resolver.h"

#include <math.h>

#include "collectors/host/cpu-id.h"
#include "collectors/host/host.h"
#include "collectors/host/topology.h"
#include "collectors/pmu/generic-event.h"
#include "common/alloc.h"
#include "common/metric-expr.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/sysroot.h"
#include "common/text.h"
#include "config/metric-files.h"

/* A formula in the course of being resolved. */
typedef struct Visit {
    MetricResolver *resolver;
    MetricSymbol *symbol;
} Visit;

/* Tables spell out the name that their author's core PMU had. */
static int find_pmu(const MetricResolver *resolver, const char *name, const Pmu **ret,
                    Error *error) {
    const Pmu *pmu = pmu_list_find(resolver->pmus, name);

    if (streq(name, resolver->pmu->name) ||
        (!pmu && resolver->pmu->core && (streq(name, "cpu") || startswith(name, "armv"))))
        pmu = resolver->pmu;
    else if (!pmu)
        return error_set(error, -ENOENT, "this host has no PMU called %s", name);
    else if (pmu->core || cpuset_count(&pmu->cpus) > 0)
        return error_set(error, -EINVAL, "%s does not count for the CPUs of %s", name,
                         resolver->pmu->name);
    *ret = pmu;
    return 0;
}

static bool encode_generic(const MetricResolver *resolver, const char *name,
                           struct perf_event_attr *attr) {
    if (!generic_event_find(name, attr))
        return false;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return true;
    if (resolver->pmus->n_cores > 1)
        attr->config |= (uint64_t)resolver->pmu->type << PERF_PMU_TYPE_SHIFT;
    return resolver->pmu->core;
}

/* `body` is an event's name, terms, or both. */
static int encode_body(const MetricResolver *resolver, const Pmu *pmu, const char *body,
                       MetricSymbol *symbol, Error *error) {
    _cleanup_free_ char *first = xstrndup(body, strcspn(body, ","));
    _cleanup_(pmu_event_done) PmuEvent named = {};
    const MetricEvent *event = metric_table_event(resolver->table, first);

    if (event && pmu == resolver->pmu) {
        _cleanup_free_ char *terms = xasprintf("%s%s", event->terms, body + strlen(first));

        return pmu_encode(pmu, terms, &symbol->attr, error);
    }
    if (strchr(first, '='))
        return pmu_encode(pmu, body, &symbol->attr, error);

    int r = pmu_event_read(pmu, first, &named, error);
    if (r == -ENOENT && streq(first, body) && encode_generic(resolver, body, &symbol->attr))
        return 0;
    if (r == -ENOENT)
        return error_set(error, r, "%s has no event %s", pmu->name, first);
    if (r < 0)
        return r;
    symbol->scale = named.scale;
    return pmu_encode(pmu, body, &symbol->attr, error);
}

static int apply_modifiers(const char *modifiers, struct perf_event_attr *attr, Error *error) {
    if (modifiers[strspn(modifiers, "uk:")])
        return error_set(error, -EINVAL, "the modifier '%s' does not give a count", modifiers);
    if (strpbrk(modifiers, "uk")) {
        attr->exclude_user = !strchr(modifiers, 'u');
        attr->exclude_kernel = !strchr(modifiers, 'k');
        attr->exclude_hv = true;
    }
    return 0;
}

/* "name", "name:modifiers" or "pmu@body@modifiers". */
static int resolve_event(const MetricResolver *resolver, MetricSymbol *symbol, Error *error) {
    _cleanup_free_ char *text = xstrdup(symbol->name);
    const Pmu *pmu = resolver->pmu;
    bool names_pmu = strchr(text, '@');
    char *rest = text;

    symbol->kind = METRIC_SYMBOL_EVENT;
    int r = names_pmu ? find_pmu(resolver, strsep(&rest, "@"), &pmu, error) : 0;
    if (r >= 0)
        r = encode_body(resolver, pmu, strsep(&rest, names_pmu ? "@" : ":"), symbol, error);
    if (r < 0)
        return r;

    symbol->attr.sample_period = 0;
    symbol->attr.freq = false;
    return apply_modifiers(rest ?: "", &symbol->attr, error);
}

static double count_topology(const char *what) {
    _cleanup_(host_info_done) HostInfo host = {};
    CpuSet online;

    if (host_online_cpus(&online) < 0)
        return NAN;
    topology_collect(&host, &online);

    size_t n = streq(what, "cpus")          ? host.cpus_available
               : streq(what, "cpus_online") ? cpuset_count(&online)
               : streq(what, "cores")       ? strv_length(host.cores)
               : streq(what, "dies")        ? strv_length(host.dies ?: host.packages)
               : streq(what, "packages")    ? strv_length(host.packages)
                                            : 0;
    return n > 0 ? (double)n : NAN;
}

/* The nominal frequency, which ends the name of many Intel CPUs. */
static double tsc_frequency(void) {
    _cleanup_free_ char *description = cpu_description_read();
    const char *at = description ? strchr(description, '@') : nullptr;

    return at && endswith(at, "GHz") ? strtod(at + 1, nullptr) * 1e9 : NAN;
}

static double read_literal(const MetricResolver *resolver, const char *name) {
    uint64_t value = 0;

    if (streq(name, "#core_wide"))
        return resolver->core_wide;
    if (streq(name, "#has_pmem"))
        return sysroot_exists("/sys/firmware/acpi/tables/NFIT");
    if (streq(name, "#system_tsc_freq"))
        return tsc_frequency();
    if (startswith(name, "#num_"))
        return count_topology(startswith(name, "#num_"));
    if (streq(name, "#smt_on")) {
        sysroot_read_u64(&value, "/sys/devices/system/cpu/smt/active");
        return value > 0;
    }
    if (streq(name, "#slots"))
        number_parse_u64(pmu_cap(resolver->pmu, "slots") ?: "", 0, &value);
    return value > 0 ? (double)value : NAN;
}

/* Of "function(argument)". */
static double answer_call(const MetricResolver *resolver, const char *call) {
    const char *start = strchr(call, '(') + 1;
    _cleanup_free_ char *argument = xstrndup(start, MAX(strlen(start), 1) - 1);

    if (startswith(call, "strcmp_cpuid_str("))
        return resolver->pmu->cpuid && metric_cpuid_matches(argument, resolver->pmu->cpuid);
    if (startswith(call, "has_event("))
        return resolve_event(resolver, &(MetricSymbol){.name = argument}, nullptr) >= 0;

    /* An event of a core has one source. */
    return startswith(call, "source_count(") ? 1 : NAN;
}

static double visit_name(const char *name, void *userdata) {
    const Visit *visit = userdata;
    MetricSymbol *user = visit->symbol;
    MetricSymbol *used = (MetricSymbol *)metric_resolve(visit->resolver, name);

    if (!user->failure && used->resolving)
        user->failure = xasprintf("%s refers to itself", used->name);
    if (!user->failure && used->failure)
        user->failure = xstrdup(used->failure);

    user->depth = MAX(user->depth, used->depth + 1);
    *ARRAY_APPEND(user->uses, user->n_uses) = used;
    return used->value;
}

static int resolve_formula(MetricResolver *resolver, MetricSymbol *symbol, Error *error) {
    _cleanup_(metric_expr_freep) MetricExpr *expr = nullptr;

    symbol->kind = METRIC_SYMBOL_FORMULA;
    int r = metric_expr_parse(symbol->formula, &expr, error);
    if (r < 0) {
        error_prefix(error, "%s", symbol->name);
        return r;
    }

    symbol->resolving = true;
    if (++resolver->depth <= METRIC_NESTING_MAX)
        symbol->value = metric_expr_evaluate(expr, visit_name, &(Visit){resolver, symbol});
    symbol->resolving = false;

    if (resolver->depth-- > METRIC_NESTING_MAX || symbol->depth > METRIC_NESTING_MAX)
        return error_set(error, -E2BIG, "metrics refer to each other more than %d deep",
                         METRIC_NESTING_MAX);
    return 0;
}

static int resolve(MetricResolver *resolver, MetricSymbol *symbol, Error *error) {
    const char *name = symbol->name;
    const Metric *metric =
        metric_table_metric(resolver->kernel, name) ?: metric_table_metric(resolver->table, name);

    if (metric) {
        symbol->formula = metric->formula;
        return resolve_formula(resolver, symbol, error);
    }
    if (streq(name, "duration_time")) {
        symbol->kind = METRIC_SYMBOL_DURATION;
        return 0;
    }
    if (*name != '#' && !strchr(name, '('))
        return resolve_event(resolver, symbol, error);

    symbol->value = *name == '#' ? read_literal(resolver, name) : answer_call(resolver, name);
    return isnan(symbol->value) ? error_set(error, -ENOENT, "this host does not tell %s", name) : 0;
}

const MetricSymbol *metric_resolve(MetricResolver *resolver, const char *name) {
    _cleanup_free_ char *lower = text_lower(name);
    MetricSymbol *symbol;
    Error error;

    HASH_FIND_STR(resolver->symbols, lower, symbol);
    if (symbol)
        return symbol;

    symbol = NEW(MetricSymbol, 1);
    *symbol = (MetricSymbol){.name = TAKE_PTR(lower), .value = NAN, .scale = 1};
    HASH_ADD_STR(resolver->symbols, name, symbol);
    if (resolve(resolver, symbol, &error) < 0 && !symbol->failure)
        symbol->failure = xstrdup(error.message);
    return symbol;
}

void metric_resolver_done(MetricResolver *resolver) {
    MetricSymbol *symbol = resolver->symbols;

    HASH_CLEAR(hh, resolver->symbols);
    while (symbol) {
        MetricSymbol *next = symbol->hh.next;

        free(symbol->name);
        free(symbol->failure);
        free(symbol->uses);
        free(symbol);
        symbol = next;
    }
}
