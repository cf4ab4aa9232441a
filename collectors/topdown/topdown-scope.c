#include "collectors/topdown/topdown-scope.h"

#include <fcntl.h>

#include "collectors/host/cgroup.h"
#include "collectors/host/host.h"
#include "common/alloc.h"
#include "common/number.h"
#include "common/perfdata/topdown-reading.h"
#include "common/sysroot.h"
#include "common/u64map.h"

#define TOPOLOGY "/sys/devices/system/cpu/cpu%d/topology/"

void topdown_scope_init(TopdownScope *scope, const Sampling *sampling, pid_t command) {
    *scope =
        (TopdownScope){sampling, .command = command, .before_exec = command != 0, .cgroup_fd = -1};
}

void topdown_scope_done(TopdownScope *scope) {
    closep(&scope->cgroup_fd);
}

bool topdown_scope_is_tasks(const TopdownScope *scope) {
    return scope->command != 0 || scope->sampling->n_pids > 0;
}

bool topdown_scope_is_cgroup(const TopdownScope *scope) {
    return !topdown_scope_is_tasks(scope) && (scope->sampling->cgroup || scope->sampling->unit);
}

static bool has_chosen_cpus(const TopdownScope *scope) {
    return cpuset_next(&scope->sampling->cpus, 0) >= 0;
}

bool topdown_scope_is_core_wide(const TopdownScope *scope) {
    const CpuSet *chosen = &scope->sampling->cpus;

    if (topdown_scope_is_tasks(scope) || topdown_scope_is_cgroup(scope))
        return false;

    CPUSET_FOREACH(cpu, chosen) {
        CpuSet siblings = {};

        sysroot_read_cpus(&siblings, TOPOLOGY "thread_siblings_list", cpu);
        CPUSET_FOREACH(sibling, &siblings)
            if (!cpuset_has(chosen, sibling))
                return false;
    }
    return true;
}

char *topdown_scope_describe(const TopdownScope *scope) {
    const Sampling *sampling = scope->sampling;
    Buffer text = {};

    if (scope->command != 0)
        buffer_printf(&text, "the command");
    else if (sampling->n_pids > 0)
        for (size_t i = 0; i < sampling->n_pids; i++)
            buffer_printf(&text, i == 0 ? "pid %d" : ",%d", sampling->pids[i]);
    else if (sampling->unit)
        buffer_printf(&text, "unit %s", sampling->unit);
    else if (sampling->cgroup)
        buffer_printf(&text, "cgroup %s", sampling->cgroup);
    else
        buffer_printf(&text, has_chosen_cpus(scope) ? "everything" : "the whole host");

    if (has_chosen_cpus(scope)) {
        _cleanup_free_ char *cpus = cpuset_format(&sampling->cpus);

        buffer_printf(&text, " on CPU %s", cpus);
    }
    return buffer_take_string(&text);
}

int topdown_scope_check(const Sampling *sampling, Error *error) {
    CpuSet online = sampling->cpus;

    for (size_t i = 0; i < sampling->n_pids; i++)
        if (!sysroot_exists("/proc/%d", sampling->pids[i]))
            return error_set(error, -ESRCH, "there is no process %d", sampling->pids[i]);

    host_online_cpus(&online);
    CPUSET_FOREACH(cpu, &sampling->cpus)
        if (!cpuset_has(&online, cpu))
            return error_set(error, -ENODEV,
                             "CPU %d is not online; 'tacho host' lists those that are", cpu);

    if (!sampling->unit && !sampling->cgroup)
        return 0;

    _cleanup_close_ int fd = cgroup_open_chosen(sampling->unit, sampling->cgroup);
    if (fd >= 0)
        return 0;
    if (fd == -ENOENT && sampling->unit)
        return error_set(error, fd, "the unit %s is not running", sampling->unit);
    return error_set(error, fd, "cannot open the cgroup %s: %m",
                     sampling->unit ?: sampling->cgroup);
}

bool topdown_scope_follow(TopdownScope *scope) {
    return topdown_scope_is_cgroup(scope) &&
           cgroup_follow(&scope->cgroup_fd, scope->sampling->unit, scope->sampling->cgroup);
}

static int compare_targets(const void *a, const void *b) {
    return topdown_place_compare(&((const TopdownTarget *)a)->place,
                                 &((const TopdownTarget *)b)->place);
}

static HostCpu place_of(int cpu) {
    HostCpu place = {.core_id = cpu};

    sysroot_read_int(&place.socket_id, TOPOLOGY "physical_package_id", cpu);
    sysroot_read_int(&place.die_id, TOPOLOGY "die_id", cpu);
    sysroot_read_int(&place.core_id, TOPOLOGY "core_id", cpu);

    /* Some firmware describes no packages or dies. There is one of each, then. */
    place.socket_id = MAX(place.socket_id, 0);
    place.die_id = MAX(place.die_id, 0);
    return place;
}

/* A set, so that naming two threads of one process does not count it twice. */
static void add_threads(U64Map *threads, pid_t pid) {
    _cleanup_(closedirp) DIR *directory = nullptr;
    int tid;

    if (sysroot_opendir(&directory, "/proc/%d/task", pid) < 0)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (number_parse_int(entry->d_name, &tid) >= 0)
            u64map_put(threads, tid, true);
}

static void add_targets(const TopdownScope *scope, const U64Map *threads, TopdownTarget on,
                        TopdownTarget **targets, size_t *n) {
    if (topdown_scope_is_tasks(scope)) {
        U64MAP_FOREACH(thread, (U64Map *)threads) {
            on.pid = (pid_t)thread->key;
            *ARRAY_APPEND(*targets, *n) = on;
        }
    } else if (!topdown_scope_is_cgroup(scope)) {
        *ARRAY_APPEND(*targets, *n) = on;
    } else if (scope->cgroup_fd >= 0) {
        on.pid = scope->cgroup_fd;
        on.flags = PERF_FLAG_PID_CGROUP;
        *ARRAY_APPEND(*targets, *n) = on;
    }
}

TopdownTarget *topdown_scope_targets(const TopdownScope *scope, const Pmu *pmu, size_t *ret_n) {
    _cleanup_(u64map_done) U64Map threads = {};
    TopdownTarget *targets = nullptr;
    CpuSet cpus = pmu->cpus;

    if (scope->command != 0)
        add_threads(&threads, scope->command);
    for (size_t i = 0; scope->command == 0 && i < scope->sampling->n_pids; i++)
        add_threads(&threads, scope->sampling->pids[i]);

    *ret_n = 0;
    if (has_chosen_cpus(scope)) {
        cpuset_intersect(&cpus, &scope->sampling->cpus);
    } else if (topdown_scope_is_tasks(scope)) {
        add_targets(scope, &threads, (TopdownTarget){-1, -1, 0, {-1, -1, -1}}, &targets, ret_n);
        return targets;
    }

    CPUSET_FOREACH(cpu, &cpus)
        add_targets(scope, &threads, (TopdownTarget){-1, cpu, 0, place_of(cpu)}, &targets, ret_n);
    if (targets)
        qsort(targets, *ret_n, sizeof(*targets), compare_targets);
    return targets;
}
