#include "daemon/recorder/scope.h"

#include "collectors/host/namespaces.h"
#include "collectors/processes/process-scan.h"
#include "collectors/sampler/sampler-plan.h"
#include "common/alloc.h"
#include "common/cgroup-path.h"
#include "common/clock.h"
#include "common/sysroot.h"

static int no_such_process(pid_t pid, Error *error) {
    return error_set(error, -ESRCH, "there is no process %d; check the pid with 'ps'", pid);
}

/* Samples carry ids from whichever hierarchy has the perf_event controller. */
static int check_cgroup_hierarchy(Error *error) {
    _cleanup_free_ char *cgroups = nullptr;

    if (sysroot_read(&cgroups, "/proc/self/cgroup") == 0 && strstr(cgroups, "perf_event:"))
        return error_set(error, -EOPNOTSUPP,
                         "recording a cgroup or unit needs perf_event in cgroup v2; boot with "
                         "systemd.unified_cgroup_hierarchy=1, or choose processes with -p");
    return 0;
}

/* The threads of the chosen processes and of their descendants. */
static int list_family_threads(const Sampling *sampling, PidList *threads, Error *error) {
    _cleanup_(pid_list_done) PidList all = {};
    _cleanup_(u64map_done) U64Map parents = {}, chosen = {};
    pid_t pid, parent;

    for (size_t i = 0; i < sampling->n_pids; i++) {
        if (procfs_read_family(sampling->pids[i], &pid, &parent) < 0)
            return no_such_process(sampling->pids[i], error);
        u64map_put(&chosen, pid, true);
    }

    procfs_list_processes(&all);
    for (size_t i = 0; i < all.n_pids; i++)
        if (procfs_read_family(all.pids[i], &pid, &parent) == 0 && parent > 0)
            u64map_put(&parents, pid, parent);

    for (size_t i = 0; i < all.n_pids; i++) {
        uint64_t ancestor = all.pids[i];

        /* The list was not read in one instant, so it can hold a cycle. */
        for (size_t n = 0; ancestor && !u64map_get(&chosen, ancestor) && n < all.n_pids; n++)
            ancestor = u64map_get(&parents, ancestor);
        if (u64map_get(&chosen, ancestor) && all.pids[i] != getpid())
            procfs_list_threads(all.pids[i], threads);
    }
    return threads->n_pids > 0 ? 0 : no_such_process(sampling->pids[0], error);
}

static int scope_follow_threads(Scope *scope, pid_t command, const CpuSet *online, Error *error) {
    if (command > 0)
        *ARRAY_APPEND(scope->threads.pids, scope->threads.n_pids) = command;
    else {
        int r = list_family_threads(scope->sampling, &scope->threads, error);
        if (r < 0)
            return r;
    }

    scope->target.tids = scope->threads.pids;
    scope->target.n_tids = scope->threads.n_pids;
    scope->target.on_exec = command > 0;
    return tracker_follow_threads(scope->tracker, &scope->target, online, &scope->tracking, error);
}

static int scope_watch(Scope *scope, Error *error) {
    ProcessTable *table = &scope->tracker->processes;

    /* A process that was started a moment ago is still in the rings. */
    merge_drain(scope->tracker->merge, clock_now());

    for (size_t i = 0; i < scope->sampling->n_pids; i++) {
        pid_t tid = scope->sampling->pids[i];
        const Thread *thread = process_table_find_thread(table, tid);
        Process *process =
            thread && !thread->exited ? thread->process : process_table_scan(table, tid);

        if (!process)
            return no_such_process(tid, error);
        process_table_watch(table, process, scope->watcher);
    }
    return 0;
}

int scope_open(Scope *scope, Tracker *tracker, const Sampling *sampling, unsigned watcher,
               pid_t command, const CpuSet *online, Error *error) {
    *scope = (Scope){
        .tracker = tracker,
        .sampling = sampling,
        .watcher = watcher,
        .target = {.cpus = &sampling->cpus, .cgroup = sampling->cgroup},
        .has_idle_task = sampling->n_pids == 0 && !sampling->unit && namespaces_own_pids() == 0,
    };

    int r = sampling->cgroup || sampling->unit ? check_cgroup_hierarchy(error) : 0;
    if (r < 0)
        return r;

    if (command > 0 || (sampling->n_pids > 0 && !tracker->host && !sampler_may_sample_host()))
        r = scope_follow_threads(scope, command, online, error);
    else
        r = tracker_follow_host(tracker, online, error);
    return r < 0 ? r : scope_watch(scope, error);
}

void scope_done(Scope *scope) {
    if (scope->tracker)
        process_table_unwatch(&scope->tracker->processes, scope->watcher);
    tap_free(scope->tracking);
    pid_list_done(&scope->threads);
    *scope = (Scope){};
}

bool scope_is_outdated(const Scope *scope) {
    _cleanup_(pid_list_done) PidList now = {};
    _cleanup_(u64map_done) U64Map known = {};

    if (!scope->tracking || scope->target.on_exec)
        return false;

    for (size_t i = 0; i < scope->threads.n_pids; i++)
        u64map_put(&known, scope->threads.pids[i], true);

    list_family_threads(scope->sampling, &now, nullptr);
    for (size_t i = 0; i < now.n_pids; i++)
        if (!u64map_get(&known, now.pids[i]))
            return true;
    return false;
}

bool scope_is_empty(const Scope *scope) {
    return scope->sampling->n_pids > 0 && scope->tracker->processes.n_watched[scope->watcher] == 0;
}

bool scope_may_empty(const Scope *scope) {
    return scope->sampling->n_pids > 0 && scope->tracker->processes.n_exited > 0;
}

static bool scope_has_process(Scope *scope, const Record *sample) {
    ProcessTable *table = &scope->tracker->processes;
    const Process *process = process_table_find(table, (pid_t)sample->pid);

    /* If its FORK was lost, /proc still tells whose child it is. */
    if (!process) {
        const Thread *thread = process_table_resolve(table, sample);

        process = thread ? thread->process : nullptr;
    }
    return process && (process->watchers >> scope->watcher & 1);
}

static bool scope_has_cgroup(Scope *scope, uint64_t id) {
    if (id == scope->cgroup)
        return scope->cgroup_matches;

    const char *path = cgroup_names_find(&scope->tracker->cgroups, id);
    scope->cgroup = path ? id : 0;
    scope->cgroup_matches = path && cgroup_path_in_unit(path, scope->sampling->unit);
    return scope->cgroup_matches;
}

bool scope_has_sample(Scope *scope, const struct perf_event_attr *attr, const Record *sample) {
    /* An idle CPU costs nothing, but its interrupts wake processes and complete their requests. */
    if (sample->pid == 0)
        return scope->has_idle_task && attr->type == PERF_TYPE_TRACEPOINT && !attr->exclude_idle;
    if (scope->sampling->n_pids > 0 && !scope->tracking && !scope_has_process(scope, sample))
        return false;
    return !scope->sampling->unit || scope_has_cgroup(scope, sample->sample.cgroup);
}
