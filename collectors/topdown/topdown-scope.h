#pragma once

/* Whose work is counted, and so where the counters are opened. */

#include "collectors/pmu/pmu.h"
#include "common/host-info.h"
#include "config/sampling.h"

typedef struct TopdownScope {
    const Sampling *sampling;
    const char *recording; /* its name, or nullptr */
    pid_t command;
    bool before_exec; /* of the command */
    int cgroup_fd;    /* -1 while the cgroup or unit does not exist */
} TopdownScope;

/* The arguments of perf_open(), and the core that they count on. */
typedef struct TopdownTarget {
    pid_t pid;
    int cpu;
    unsigned long flags;
    HostCpu place;
} TopdownTarget;

void topdown_scope_init(TopdownScope *scope, const Sampling *sampling, pid_t command);
void topdown_scope_done(TopdownScope *scope);

bool topdown_scope_is_tasks(const TopdownScope *scope);
bool topdown_scope_is_cgroup(const TopdownScope *scope);

/* Whether everything is counted that the chosen cores run, on all their threads. */
bool topdown_scope_is_core_wide(const TopdownScope *scope);

/* "the whole host", "unit a.service on CPUs 0-3". */
char *topdown_scope_describe(const TopdownScope *scope);

/* Fails if there is nothing of that name to count now. */
int topdown_scope_check(const Sampling *sampling, Error *error);

/* Returns true if the cgroup has gone, come or been replaced since the last call. */
bool topdown_scope_follow(TopdownScope *scope);

/* Those of one core are next to each other. */
TopdownTarget *topdown_scope_targets(const TopdownScope *scope, const Pmu *pmu, size_t *ret_n);
