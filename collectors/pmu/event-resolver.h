#pragma once

/* Finds what one event's text means on this host. event.c does lists and groups. */

#include "collectors/pmu/event.h"
#include "collectors/pmu/pmu.h"
#include "config/metric-table.h"

#define PRECISION_MAX 3

/* "name/terms/modifiers", "name:modifiers" or "system:name:modifiers", taken apart. */
typedef struct EventSpec {
    const char *text;   /* all of it */
    const char *system; /* of a tracepoint, or nullptr */
    const char *name;   /* of an event or a PMU */
    const char *terms;  /* less "name="; nullptr without slashes */
    const char *modifiers;
} EventSpec;

typedef struct EventResolver {
    const char *metric_tables;

    /* Loaded when first needed. */
    PmuList pmus;
    bool loaded;
    MetricTable *tables; /* one for each core PMU */
} EventResolver;

void event_resolver_done(EventResolver *resolver);

/* Appends an event, without its modifiers, for each core PMU or tracepoint that is meant. */
int event_resolve(EventResolver *resolver, const EventSpec *spec, EventList *into, Error *error);

/* The generic names, then those of this host's PMUs and their tables. */
int event_resolver_names(EventResolver *resolver, char ***ret, Error *error);

/* The most that the PMU of a resolved event takes as precise_ip. */
unsigned event_max_precision(const EventResolver *resolver, const Event *event);
