#pragma once

#include "common/macro.h"

/* The most that Linux can be configured for. */
#define CPUS_MAX 8192

/* A set of CPU (or node) numbers. All zeros is the empty set. */
typedef struct CpuSet {
    uint64_t words[CPUS_MAX / 64];
} CpuSet;

#define CPUSET_FOREACH(cpu, set)                                                                   \
    for (int(cpu) = cpuset_next((set), 0); (cpu) >= 0; (cpu) = cpuset_next((set), (cpu) + 1))

static inline bool cpuset_has(const CpuSet *set, int cpu) {
    return cpu >= 0 && cpu < CPUS_MAX && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void cpuset_add(CpuSet *set, int cpu) {
    assert(cpu >= 0 && cpu < CPUS_MAX);
    set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

static inline bool cpuset_equal(const CpuSet *a, const CpuSet *b) {
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* The first member that is at least `from`, or -1. */
int cpuset_next(const CpuSet *set, int from);
unsigned cpuset_count(const CpuSet *set);
void cpuset_intersect(CpuSet *set, const CpuSet *other);

/* Lists as the kernel writes them: "0-3,8". */
int cpuset_parse(const char *text, CpuSet *ret);
char *cpuset_format(const CpuSet *set);
