#pragma once

/* Finds out what the names in formulas mean on one PMU of this host. */

#include <uthash.h>

#include "collectors/pmu/pmu.h"
#include "config/metric-table.h"

typedef enum MetricSymbolKind {
    METRIC_SYMBOL_CONSTANT,
    METRIC_SYMBOL_EVENT,
    METRIC_SYMBOL_FORMULA,
    METRIC_SYMBOL_DURATION,
} MetricSymbolKind;

typedef struct MetricSymbol {
    char *name; /* in lower case */
    MetricSymbolKind kind;
    char *failure; /* why it cannot work here, or nullptr */
    double value;  /* NaN unless it is known without counting */

    struct perf_event_attr attr; /* of an event */
    double scale;

    const char *formula;
    struct MetricSymbol **uses; /* on the branches that this host takes */
    size_t n_uses;
    int depth;
    bool resolving;

    UT_hash_handle hh;
} MetricSymbol;

/* Borrows all but `symbols`. */
typedef struct MetricResolver {
    const PmuList *pmus;
    const Pmu *pmu;
    const MetricTable *kernel; /* the formulas for the kernel's events; may be empty */
    const MetricTable *table;
    bool core_wide;

    MetricSymbol *symbols;
    int depth;
} MetricResolver;

/* Never fails itself: see the symbol's `failure`. */
const MetricSymbol *metric_resolve(MetricResolver *resolver, const char *name);
void metric_resolver_done(MetricResolver *resolver);
