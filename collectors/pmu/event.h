#pragma once

/* perf's event syntax, turned into attributes. */

#include <linux/perf_event.h>

#include "common/buffer.h"
#include "common/cpuset.h"
#include "common/error.h"

#define EVENT_TEXT_MAX 4096
#define EVENTS_MAX 1024

typedef struct Event {
    char *name;       /* as perf would show it */
    char *tracepoint; /* "sched/sched_switch", or nullptr */

    /* Only what the text asks for: type, configs, exclusions, precision, a period of its own. */
    struct perf_event_attr attr;

    CpuSet cpus;         /* where its PMU counts; empty for anywhere */
    uint32_t group_size; /* of the group that it leads, itself included; otherwise 0 */
    bool has_privilege;  /* the text chose among user, kernel and hypervisor */
    bool has_label;      /* and chose the name */
} Event;

/* Members of a group follow their leader. */
typedef struct EventList {
    Event *events;
    size_t n_events;
} EventList;

/* Appends the events of one -e argument, a copy for each core PMU where there are several.
 * `metric_tables` is a pmu-events folder, or nullptr for the built-in tables. */
int event_list_parse(EventList *list, const char *text, const char *metric_tables, Error *error);

/* The generic names, then those that this host's PMUs and their tables add. No tracepoints. */
int event_names(const char *metric_tables, char ***ret, Error *error);

/* The body of TRACING_DATA; nothing if the list has no tracepoint. */
int event_list_tracing_data(const EventList *list, Buffer *into, Error *error);

Event *event_list_add_copy(EventList *list, const Event *event);
void event_rename(Event *event, char *name); /* takes the name */
void event_done(Event *event);
void event_list_done(EventList *list);
