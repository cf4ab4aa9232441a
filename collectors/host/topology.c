#include "collectors/host/topology.h"

#include "collectors/host/cpuinfo.h"
#include "collectors/host/host.h"
#include "common/alloc.h"
#include "common/number.h"
#include "common/strv.h"
#include "common/sysroot.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"
#define NODE_DIRECTORY "/sys/devices/system/node"
#define PATH_SIZE 96

/* A level of the topology, by its files in cpuN/topology. */
typedef struct Level {
    const char *id, *list, *older_list, *mask;
    size_t offset; /* of its id in HostCpu */
} Level;

static const Level package_level = {"physical_package_id", "package_cpus_list",
                                    "core_siblings_list", "core_siblings",
                                    offsetof(HostCpu, socket_id)};
static const Level die_level = {"die_id", "die_cpus_list", nullptr, "die_cpus",
                                offsetof(HostCpu, die_id)};
static const Level core_level = {"core_id", "core_cpus_list", "thread_siblings_list",
                                 "thread_siblings", offsetof(HostCpu, core_id)};

/* Hex digits, highest first, with commas between the words. */
static int mask_parse(const char *text, CpuSet *ret) {
    CpuSet set = {};
    size_t first = 0;

    for (size_t i = strlen(text); i-- > 0;) {
        uint64_t digit;

        if (text[i] == ',')
            continue;
        if (first >= CPUS_MAX || number_parse_u64((char[]){text[i], '\0'}, 16, &digit) < 0)
            return -EINVAL;
        set.words[first / 64] |= digit << first % 64;
        first += 4;
    }
    *ret = set;
    return 0;
}

/* Some kernels have only the mask. */
static int cpus_read(const char *directory, const char *list, const char *mask, CpuSet *ret) {
    _cleanup_free_ char *text = nullptr;

    if (sysroot_read_cpus(ret, "%s/%s", directory, list) >= 0)
        return 0;

    int r = sysroot_read(&text, "%s/%s", directory, mask);
    return r < 0 ? r : mask_parse(text, ret);
}

/* The numbers of a directory's entries that are called PREFIX0, PREFIX1 and so on. */
static int numbered_entries(const char *directory, const char *prefix, CpuSet *ret) {
    _cleanup_(strv_freep) char **names = nullptr;

    *ret = (CpuSet){};
    int r = sysroot_list(&names, "%s", directory);
    STRV_FOREACH(name, names) {
        const char *digits = startswith(*name, prefix);
        uint64_t number;

        if (digits && number_parse_u64(digits, 10, &number) >= 0 && number < CPUS_MAX)
            cpuset_add(ret, (int)number);
    }
    return r;
}

int host_online_cpus(CpuSet *ret) {
    CpuSet present, online = {};

    int r = sysroot_read_cpus(&online, CPU_DIRECTORY "/online");
    if (r == -ENOENT) {
        r = numbered_entries(CPU_DIRECTORY, "cpu", &present);
        CPUSET_FOREACH(cpu, &present)
            if (sysroot_exists(CPU_DIRECTORY "/cpu%d/topology", cpu))
                cpuset_add(&online, cpu);
    }
    if (r < 0)
        return r;
    if (cpuset_next(&online, 0) < 0)
        return -ENODATA;

    *ret = online;
    return 0;
}

static uint32_t cpus_available(const CpuSet *online) {
    CpuSet present;
    int last = 0;

    if (sysroot_read_cpus(&present, CPU_DIRECTORY "/present") < 0)
        numbered_entries(CPU_DIRECTORY, "cpu", &present);
    CPUSET_FOREACH(cpu, &present)
        last = cpu;
    CPUSET_FOREACH(cpu, online)
        last = MAX(last, cpu);
    return last + 1;
}

/* Groups CPUs by their siblings, since ids repeat, and asks only the first CPU of each group. */
static char **level_collect(const Level *level, const CpuSet *online, HostCpu *cpus) {
    char **groups = nullptr, directory[PATH_SIZE];
    size_t n_groups = 0;
    CpuSet seen = {};

    CPUSET_FOREACH(cpu, online) {
        CpuSet siblings;
        int id = -1;

        if (cpuset_has(&seen, cpu))
            continue;

        snprintf(directory, sizeof(directory), CPU_DIRECTORY "/cpu%d/topology", cpu);
        if (cpus_read(directory, level->list, level->mask, &siblings) < 0 &&
            (!level->older_list ||
             sysroot_read_cpus(&siblings, "%s/%s", directory, level->older_list) < 0))
            continue;
        sysroot_read_int(&id, "%s/%s", directory, level->id);

        cpuset_add(&siblings, cpu);
        cpuset_intersect(&siblings, online);
        CPUSET_FOREACH(sibling, &siblings) {
            memcpy((char *)&cpus[sibling] + level->offset, &id, sizeof(id));
            cpuset_add(&seen, sibling);
        }
        *ARRAY_APPEND(groups, n_groups) = cpuset_format(&siblings);
    }
    *ARRAY_APPEND(groups, n_groups) = nullptr;
    return groups;
}

/* A kernel that knows no dies has no such file, or says -1 and makes each CPU a die. */
static bool has_dies(const CpuSet *online) {
    int id = -1;

    sysroot_read_int(&id, CPU_DIRECTORY "/cpu%d/topology/die_id", cpuset_next(online, 0));
    return id >= 0;
}

static uint32_t cache_number(const char *directory, const char *name) {
    uint64_t value = 0;

    sysroot_read_u64(&value, "%s/%s", directory, name);
    return (uint32_t)value;
}

/* Adds the caches whose first CPU this is. They nest, so once one is shared with an earlier CPU,
 * all those further out are too. */
static void caches_collect(HostInfo *host, int cpu, const CpuSet *online) {
    for (int index = 0;; index++) {
        char directory[PATH_SIZE];
        CpuSet shared;

        snprintf(directory, sizeof(directory), CPU_DIRECTORY "/cpu%d/cache/index%d", cpu, index);
        if (cpus_read(directory, "shared_cpu_list", "shared_cpu_map", &shared) < 0)
            return;
        cpuset_intersect(&shared, online);
        if (cpuset_next(&shared, 0) != cpu)
            return;

        HostCache *cache = ARRAY_APPEND(host->caches, host->n_caches);
        cache->level = cache_number(directory, "level");
        cache->line_size = cache_number(directory, "coherency_line_size");
        cache->sets = cache_number(directory, "number_of_sets");
        cache->ways = cache_number(directory, "ways_of_associativity");
        cache->cpus = cpuset_format(&shared);
        sysroot_read(&cache->type, "%s/type", directory);
        sysroot_read(&cache->size, "%s/size", directory);
    }
}

static int cache_compare(const void *left, const void *right) {
    const HostCache *a = left, *b = right;

    return CMP(a->level, b->level)
               ?: strverscmp(a->cpus, b->cpus)
                      ?: strcmp(a->type ?: "", b->type ?: "");
}

static void node_collect(HostNode *node, int id, const CpuSet *online) {
    _cleanup_free_ char *total = xasprintf("Node %d MemTotal", id), *memory = nullptr,
                        *unused = xasprintf("Node %d MemFree", id),
                        *directory = xasprintf(NODE_DIRECTORY "/node%d", id);
    CpuSet cpus = {};

    cpus_read(directory, "cpulist", "cpumap", &cpus);
    cpuset_intersect(&cpus, online);
    sysroot_read(&memory, "%s/meminfo", directory);

    node->id = id;
    node->cpus = cpuset_format(&cpus);
    cpuinfo_number(memory, total, &node->total_kb);
    cpuinfo_number(memory, unused, &node->free_kb);
}

void topology_collect(HostInfo *host, const CpuSet *online) {
    host->cpus_online = cpuset_count(online);
    host->cpus_available = cpus_available(online);
    host->cpus = NEW(HostCpu, host->cpus_available);
    for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++)
        host->cpus[cpu] = (HostCpu){-1, -1, -1};

    host->packages = level_collect(&package_level, online, host->cpus);
    host->cores = level_collect(&core_level, online, host->cpus);
    if (has_dies(online))
        host->dies = level_collect(&die_level, online, host->cpus);

    CPUSET_FOREACH(cpu, online)
        caches_collect(host, cpu, online);
    if (host->n_caches > 0)
        qsort(host->caches, host->n_caches, sizeof(HostCache), cache_compare);

    CpuSet nodes;
    numbered_entries(NODE_DIRECTORY, "node", &nodes);
    CPUSET_FOREACH(id, &nodes)
        node_collect(ARRAY_APPEND(host->nodes, host->n_nodes), id, online);
}
