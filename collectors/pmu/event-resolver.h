#pragma once

/* Finds what one event's text means on this host. event.c does lists and groups. */

#include "collectors/pmu/event.h"
#include "collectors/pmu/pmu.h"

#define PRECISION_MAX 3

/* "name/terms/modifiers", "name:modifiers" or "system:name:modifiers", taken apart. */
typedef struct EventSpec {
    const char *text;   /* all of it */
    const char *system; /* of a tracepoint, or NULL */
    const char *name;   /* of an event or a PMU */
    const char *terms;  /* less "name="; NULL without slashes */
    const char *modifiers;
} EventSpec;

typedef struct EventResolver {
    const char *metric_tables;
    PmuList pmus; /* loaded when first needed */
    bool loaded;
} EventResolver;

void event_resolver_done(EventResolver *resolver);

/* Appends an event, without its modifiers, for each core PMU or tracepoint that is meant. */
int event_resolve(EventResolver *resolver, const EventSpec *spec, EventList *into, Error *error);

/* The most that the PMU of a resolved event takes as precise_ip. */
unsigned event_max_precision(const EventResolver *resolver, const Event *event);
