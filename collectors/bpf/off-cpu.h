#pragma once

/* Records where threads wait, from the scheduler's tracepoints. */

#include "collectors/bpf/outlet.h"
#include "collectors/bpf/waits.h"
#include "common/perfdata/header.h"

typedef struct OffCpu OffCpu;

typedef struct OffCpuConfig {
    KnownCode *known;
    ProcessTable *table;
    Merge *merge;

    /* Whose waits. With none of these, those of every thread that runs user code. */
    const pid_t *pids; /* and their descendants */
    size_t n_pids;
    bool is_command;    /* the one pid waits to exec, which is no wait of the program's */
    bool by_cgroup;     /* see off_cpu_set_cgroup() */
    const CpuSet *cpus; /* the CPU that the thread left; empty for any */

    void (*reach)(void *userdata, uint64_t time); /* before each message from the rings */
    WaitHandler handle;
    void *userdata;
} OffCpuConfig;

/* Adds an event for each WaitKind. An event's id is its index plus one. */
void off_cpu_describe(PerfHeader *header, uint64_t sample_type);

int off_cpu_open(const OffCpuConfig *config, const CpuSet *online, OffCpu **ret, Error *error);
void off_cpu_free(OffCpu *off_cpu);
DEFINE_CLEANUP(OffCpu *, off_cpu_free)

/* The id of the cgroup whose threads, and those below it, are recorded. */
void off_cpu_set_cgroup(OffCpu *off_cpu, uint64_t id);

/* Hands over the waits that have not ended by `time`, as far as they have come, and the sums of
 * short ones. The first call begins the waits of the threads that are waiting already. */
int off_cpu_survey(OffCpu *off_cpu, uint64_t time);

Outlet *off_cpu_outlet(OffCpu *off_cpu);
