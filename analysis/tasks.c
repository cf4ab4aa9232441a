#include "analysis/tasks.h"

#include "common/alloc.h"
#include "common/cgroup-path.h"

void tasks_done(Tasks *tasks) {
    U64MAP_FOREACH(entry, &tasks->tasks) {
        space_unref(((Task *)entry->pointer)->space);
        free(entry->pointer);
    }
    U64MAP_FOREACH(entry, &tasks->cgroups)
        free(entry->pointer);
    u64map_done(&tasks->tasks);
    u64map_done(&tasks->cgroups);
}

Task *tasks_get(Tasks *tasks, uint32_t tid) {
    Task *task = u64map_get_pointer(&tasks->tasks, tid);

    if (!task) {
        task = NEW(Task, 1);
        task->name = tid == 0 ? namer_add_text(tasks->namer, "swapper") : TEXT_UNKNOWN;
        u64map_put_pointer(&tasks->tasks, tid, task);
    }
    return task;
}

const Cgroup *tasks_cgroup(const Tasks *tasks, uint64_t id) {
    static const Cgroup unknown = {TEXT_UNKNOWN, TEXT_UNKNOWN, TEXT_UNKNOWN};

    return u64map_get_pointer(&tasks->cgroups, id) ?: &unknown;
}

TextId tasks_numbered_name(Tasks *tasks, uint32_t tid) {
    Task *task = tasks_get(tasks, tid);

    if (!task->numbered) {
        _cleanup_free_ char *text =
            xasprintf("%s (%d)", namer_text(tasks->namer, task->name), (int)tid);

        task->numbered = namer_add_text(tasks->namer, text);
    }
    return task->numbered;
}

static void tasks_fork(Tasks *tasks, const Record *record) {
    /* A made-up FORK announces a task that was already running. Its own mappings follow. */
    bool inherits = record->pid == record->tid && !(record->misc & PERF_RECORD_MISC_FORK_EXEC);
    Task born = {
        .name = tasks_get(tasks, record->parent.tid)->name,
        .space = inherits ? space_ref(tasks_get(tasks, record->parent.pid)->space) : nullptr,
    };
    Task *task = tasks_get(tasks, record->tid);

    space_unref(task->space);
    *task = born;
}

static void tasks_rename(Tasks *tasks, const Record *record) {
    Task *task = tasks_get(tasks, record->tid);

    task->name = namer_add_text(tasks->namer, record->comm);
    task->numbered = 0;
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
        space_unref(TAKE_PTR(tasks_get(tasks, record->pid)->space));
}

static void tasks_add_cgroup(Tasks *tasks, uint64_t id, const char *path) {
    _cleanup_free_ char *unit = cgroup_path_unit(path);
    _cleanup_free_ char *container = cgroup_path_container(path);
    Cgroup *cgroup = u64map_get_pointer(&tasks->cgroups, id) ?: NEW(Cgroup, 1);

    cgroup->path = namer_add_text(tasks->namer, path);
    cgroup->unit = namer_add_text(tasks->namer, unit);
    cgroup->container = namer_add_text(tasks->namer, container);
    u64map_put_pointer(&tasks->cgroups, id, cgroup);
}

void tasks_apply(Tasks *tasks, const Record *record) {
    if (record->type == PERF_RECORD_FORK)
        tasks_fork(tasks, record);
    else if (record->type == PERF_RECORD_COMM)
        tasks_rename(tasks, record);
    else if (record->type == PERF_RECORD_CGROUP)
        tasks_add_cgroup(tasks, record->cgroup.id, record->cgroup.path);
}
