#pragma once

/* The events and metrics of one kind of CPU, from tables in the layout of perf's pmu-events. */

#include "common/error.h"

typedef struct MetricEvent {
    char *name;
    char *terms; /* for pmu_encode(): "event=0x3c,umask=0x1,period=0x1e8483" */
} MetricEvent;

typedef struct Metric {
    char *name;
    char *formula; /* not parsed yet, so that a bad one fails alone */
    char *groups;  /* separated by ';' */
    double scale;  /* the formula's result times this is in `unit` */
    char *unit;    /* "" for none */
} Metric;

/* Both lists are sorted by name. */
typedef struct MetricTable {
    char *model; /* its folder, such as "amdzen4" */
    MetricEvent *events;
    size_t n_events;
    Metric *metrics;
    size_t n_metrics;
} MetricTable;

/* Loads what the tables in `folder` (nullptr: the built-in ones) hold for the core PMU called
 * `pmu`, whose CPUs are `cpuid`. -ENODEV if they do not know that CPU, or if it is nullptr. */
int metric_table_load(const char *folder, const char *cpuid, const char *pmu, MetricTable *ret,
                      Error *error);

/* The formulas for one of the kernel's sets of topdown events: a folder of metrics/kernel. */
int metric_table_load_kernel(const char *set, MetricTable *ret, Error *error);

void metric_table_done(MetricTable *table);

/* Names match in any letter case. These return nullptr if there is none such. */
const MetricEvent *metric_table_event(const MetricTable *table, const char *name);
const Metric *metric_table_metric(const MetricTable *table, const char *name);

bool metric_in_group(const Metric *metric, const char *group);
