#pragma once

/* The PMUs that sysfs describes. A server has hundreds, so their formats and events are read only
 * when asked for. */

#include <linux/perf_event.h>

#include "common/cpuset.h"
#include "common/error.h"
#include "common/host-info.h"

typedef struct Pmu {
    char *name;
    char *directory; /* in sysfs */
    uint32_t type;   /* for perf_event_attr; PMU_TYPE_UNKNOWN if a captured tree left it out */
    bool core;       /* counts what the CPUs themselves do */

    /* Where to open its events: for a core PMU those of its CPUs that are online, for an uncore PMU
     * its "cpumask". Otherwise empty. */
    CpuSet cpus;

    /* Of a core PMU: its CPUs' key in the event tables, with the stepping or revision, such as
     * "GenuineIntel-6-55-4" or "0x00000000410fd493". nullptr if unknown. */
    char *cpuid;

    char **caps; /* name, value, name, value... */
} Pmu;

/* Core PMUs come first, in the order of their CPUs; the others follow by name. */
typedef struct PmuList {
    Pmu *pmus;
    size_t n_pmus, n_cores;
} PmuList;

/* An event that the kernel names. */
typedef struct PmuEvent {
    char *terms;  /* "event=0x3c,umask=0x1" */
    char *unit;   /* or nullptr */
    double scale; /* 1 unless sysfs gives one */
} PmuEvent;

/* A host without PMUs gives an empty list; a description that cannot be read is an error. */
int pmu_list_load(PmuList *ret, Error *error);
void pmu_list_done(PmuList *list);

/* These return nullptr if there is none such. */
const Pmu *pmu_list_find(const PmuList *list, const char *name);
const char *pmu_cap(const Pmu *pmu, const char *name);

/* Names match in any letter case. -ENOENT if the PMU has no such event. */
int pmu_event_read(const Pmu *pmu, const char *name, PmuEvent *ret, Error *error);
void pmu_event_done(PmuEvent *event);
bool pmu_has_event(const Pmu *pmu, const char *name);

/* Sorted. */
char **pmu_event_names(const Pmu *pmu);
char **pmu_format_names(const Pmu *pmu);

/* Sets the type and configs of `attr`, and its period if the terms give one. `terms` are as between
 * the slashes of "cpu/event=0x3c,any/" and may name one of the PMU's events; a later term overrides
 * an earlier one. -ENOENT for a term that the PMU lacks, -ERANGE for a value that does not fit. */
int pmu_encode(const Pmu *pmu, const char *terms, struct perf_event_attr *attr, Error *error);
