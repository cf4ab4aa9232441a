#include "collectors/pmu/generic-event.h"

#include "common/strv.h"

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
} named_events[] = {
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
    {"cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", SOFTWARE(CGROUP_SWITCHES)},
    {"dummy", SOFTWARE(DUMMY)},
};

/* The spellings of each part of a cache event's name. */
typedef const char *const Spellings[5];

static const Spellings caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", "l1-d", "l1d", "L1-data"},
    [PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    [PERF_COUNT_HW_CACHE_LL] = {"LLC", "L2"},
    [PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", "d-tlb", "Data-TLB"},
    [PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", "i-tlb", "Instruction-TLB"},
    [PERF_COUNT_HW_CACHE_BPU] = {"branch", "bpu", "btb", "bpc"},
    [PERF_COUNT_HW_CACHE_NODE] = {"node"},
};

static const Spellings operations[] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"load", "loads", "read"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"store", "stores", "write"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetch", "prefetches", "speculative-read",
                                         "speculative-load"},
};

static const Spellings results[] = {
    [PERF_COUNT_HW_CACHE_RESULT_ACCESS] = {"refs", "reference", "ops", "access"},
    [PERF_COUNT_HW_CACHE_RESULT_MISS] = {"misses", "miss"},
};

/* Steps over a part and its dash, and returns its number; or -1. */
static int part_take(const char **text, const Spellings *parts, int n_parts) {
    for (int part = 0; part < n_parts; part++) {
        for (const char *const *spelling = parts[part]; *spelling; spelling++) {
            size_t n = strlen(*spelling);

            if (strncasecmp(*text, *spelling, n) == 0 && (!(*text)[n] || (*text)[n] == '-')) {
                *text += n + ((*text)[n] && (*text)[n + 1]);
                return part;
            }
        }
    }
    return -1;
}

static bool cache_event_find(const char *name, struct perf_event_attr *attr) {
    int cache = part_take(&name, caches, ELEMENTSOF(caches));
    int operation = part_take(&name, operations, ELEMENTSOF(operations));
    int result = part_take(&name, results, ELEMENTSOF(results));

    if (cache < 0 || *name)
        return false;

    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16;
    return true;
}

bool generic_event_find(const char *name, struct perf_event_attr *attr) {
    for (size_t i = 0; i < ELEMENTSOF(named_events); i++) {
        if (strcasecmp(name, named_events[i].name) == 0) {
            attr->type = named_events[i].type;
            attr->config = named_events[i].config;
            return true;
        }
    }
    return cache_event_find(name, attr);
}

char **generic_event_names(void) {
    static const char *const usual_cache_events[] = {
        "L1-dcache-loads", "L1-dcache-load-misses", "L1-dcache-stores", "L1-icache-load-misses",
        "LLC-loads",       "LLC-load-misses",       "LLC-stores",       "LLC-store-misses",
        "dTLB-loads",      "dTLB-load-misses",      "iTLB-load-misses",
    };
    char **names = nullptr;

    for (size_t i = 0; i < ELEMENTSOF(named_events); i++)
        strv_append(&names, named_events[i].name);
    for (size_t i = 0; i < ELEMENTSOF(usual_cache_events); i++)
        strv_append(&names, usual_cache_events[i]);
    return names;
}
