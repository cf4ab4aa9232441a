#include "collectors/processes/process-table.h"

#include <sys/mman.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/clock.h"

#define EXIT_GRACE (200 * NSEC_PER_MSEC)

/* exec maps the vDSO last, and then sets up the new registers. */
#define EXEC_TIME_MAX NSEC_PER_SEC
#define EXEC_TIME_AFTER_VDSO NSEC_PER_MSEC

static void process_set_watchers(Process *process, uint32_t watchers) {
    for (uint32_t changed = process->watchers ^ watchers; changed; changed &= changed - 1) {
        unsigned bit = __builtin_ctz(changed);

        process->table->n_watched[bit] += watchers >> bit & 1 ? 1 : -1U;
    }
    process->watchers = watchers;
}

static void thread_free(Thread *thread) {
    Process *process = thread->process;

    if (thread->tid == process->pid)
        memcpy(process->last_comm, thread->comm, COMM_MAX);
    u64map_remove(&process->table->threads, thread->tid);
    DL_DELETE(process->threads, thread);
    free(thread);
}

static void process_free_threads(Process *process, const Thread *kept) {
    Thread *thread, *next;

    DL_FOREACH_SAFE(process->threads, thread, next)
        if (thread != kept)
            thread_free(thread);
}

static void process_free(Process *process) {
    process_free_threads(process, nullptr);
    process_set_watchers(process, 0);
    process_clear_mappings(process);
    free(process);
}

static void process_table_remove(ProcessTable *table, Process *process) {
    u64map_remove(&table->processes, process->pid);
    process_free(process);
}

static void process_table_remove_thread(ProcessTable *table, Thread *thread) {
    Process *process = thread->process;

    if (process->threads == thread && !thread->next)
        process_table_remove(table, process);
    else
        thread_free(thread);
}

void process_table_done(ProcessTable *table) {
    U64MAP_FOREACH(entry, &table->processes)
        process_free(entry->pointer);
    u64map_done(&table->processes);
    u64map_done(&table->threads);
    free(TAKE_PTR(table->exited));
}

void process_table_renew(ProcessTable *table, Process *process) {
    process_clear_mappings(process);
    process->image = process->version = ++table->serial;
}

/* Replaces any earlier process of that pid. The caller adds a thread, without which it would never
 * be removed. */
Process *process_table_add(ProcessTable *table, pid_t pid, pid_t parent) {
    Process *process = process_table_find(table, pid);

    if (process)
        process_table_remove(table, process);

    const Process *creator = process_table_find(table, parent);
    process = NEW(Process, 1);
    *process = (Process){.pid = pid, .parent = parent, .added = ++table->serial, .table = table};
    process_set_watchers(process, creator ? creator->watchers : 0);
    process_table_renew(table, process);
    u64map_put_pointer(&table->processes, pid, process);
    return process;
}

/* Returns the process's thread of that tid if it has one already. */
Thread *process_table_add_thread(ProcessTable *table, Process *process, pid_t tid) {
    Thread *thread = process_table_find_thread(table, tid);

    if (thread && thread->process == process)
        return thread;
    if (thread)
        process_table_remove_thread(table, thread);

    thread = NEW(Thread, 1);
    *thread = (Thread){.tid = tid, .process = process, .version = ++table->serial};
    DL_APPEND(process->threads, thread);
    u64map_put_pointer(&table->threads, tid, thread);
    return thread;
}

void process_table_name_thread(ProcessTable *table, Thread *thread, const char *comm,
                               uint64_t since) {
    if (!*comm || strncmp(thread->comm, comm, COMM_MAX - 1) != 0) {
        thread->renamed = since;
        thread->n_names += *comm != '\0';
    }
    *(char *)mempcpy(thread->comm, comm, strnlen(comm, COMM_MAX - 1)) = '\0';
    thread->version = ++table->serial;
    thread->since = since;
}

void process_table_end_thread(ProcessTable *table, Thread *thread, uint64_t time) {
    thread->exited = time;
    *ARRAY_APPEND(table->exited, table->n_exited) = (ExitedThread){thread->tid, time};
}

/* The kernel gives anonymous memory of some kinds the name of a file. A JIT that may not write to
 * its code, such as .NET's, maps a memfd twice, whereas a loader's mappings are private. */
static bool mmap_is_binary(const RecordMmap *mmap) {
    const char *path = mmap->path;

    if (*path != '/')
        return streq(path, "[vdso]");
    return path[1] != '/' && !startswith(path, "/dev/zero") &&
           !startswith(path, "/anon_hugepage") && !startswith(path, "/SYSV") &&
           !(startswith(path, "/memfd:") && mmap->flags & MAP_SHARED);
}

void process_table_map(ProcessTable *table, Process *process, const RecordMmap *mmap,
                       uint64_t since) {
    BinaryKey key = {mmap->major, mmap->minor, mmap->inode, mmap->generation, mmap->path};
    Mapping mapping = {.start = mmap->start, .end = mmap->start + mmap->size, .since = since};

    if (mmap_is_binary(mmap)) {
        mapping.binary = binary_set_get(table->binaries, &key);
        mapping.offset = mmap->offset;
        mapping.scanned = since == process->scanned || since == process->searched;
    }
    if (since != process->scanned && !(mapping.binary && binary_is_installed(mapping.binary)))
        table->exposed = MAX(table->exposed, since);
    process_add_mapping(process, &mapping);
    process->version = ++table->serial;
}

/* The upper half of the addresses is the kernel's, where x86 has its vsyscall page. */
static bool process_has_jit_code(const Process *process) {
    for (size_t i = 0; i < process->n_mappings; i++)
        if (!process->mappings[i].binary && process->mappings[i].start <= INT64_MAX)
            return true;
    return false;
}

/* Until /proc is read, a process that starts from nothing known stays in doubt. */
static Process *process_table_fork_process(ProcessTable *table, const Record *record) {
    Process *process = process_table_add(table, (pid_t)record->pid, (pid_t)record->parent.pid);
    Process *parent = process_table_find(table, process->parent);

    process->forked = true;
    process->began = record->time;
    if (parent && parent != process && parent->scanned < record->time) {
        process_copy_mappings(process, parent);
        process->complete_from = MIN(parent->complete_from, record->time);
    }

    /* Its map may be had only through the child itself. */
    if (process_has_jit_code(process))
        table->exposed = MAX(table->exposed, record->time);
    return process;
}

static void process_table_fork(ProcessTable *table, const Record *record) {
    const Thread *creator = process_table_find_thread(table, (pid_t)record->parent.tid);
    char comm[COMM_MAX] = "";

    if (creator && creator->since <= record->time)
        memcpy(comm, creator->comm, sizeof(comm));

    Process *process = record->pid == record->tid ? process_table_fork_process(table, record)
                                                  : process_table_find(table, (pid_t)record->pid);
    if (!process)
        return;

    Thread *thread = process_table_add_thread(table, process, (pid_t)record->tid);
    thread->exited = 0;
    process_table_name_thread(table, thread, comm, *comm ? record->time : 0);
}

/* Whichever thread called exec, it is now the only one, and has the main thread's id. */
static void process_table_exec(ProcessTable *table, Process *process, const Record *record) {
    if (!process)
        process = process_table_add(table, (pid_t)record->pid, 0);

    Thread *thread = process_table_add_thread(table, process, process->pid);
    process_free_threads(process, thread);
    thread->exited = thread->n_names = 0;
    process_table_name_thread(table, thread, record->comm, record->time);

    process_table_renew(table, process);
    process->began = process->complete_from = record->time;
    process->exec_until = record->time + EXEC_TIME_MAX;
}

static void process_table_mmap(ProcessTable *table, Process *process, const Record *record) {
    if (streq(record->mmap.path, "[vdso]"))
        process->exec_until = MIN(process->exec_until, record->time + EXEC_TIME_AFTER_VDSO);
    else if (process->exec_until <= record->time + EXEC_TIME_AFTER_VDSO)
        process->exec_until = 0;

    /* One that rests has no mappings, and its next sample has it read again. */
    if (process->complete_from > 0 || record->time >= process->rests_until)
        process_table_map(table, process, &record->mmap, record->time);
}

void process_table_apply(ProcessTable *table, const Record *record) {
    /* The task is in a pid namespace that we cannot see. */
    if ((pid_t)record->pid <= 0 || (pid_t)record->tid <= 0)
        return;

    Process *process = process_table_find(table, (pid_t)record->pid);
    Thread *thread = process_table_find_thread(table, (pid_t)record->tid);
    if (thread && thread->process != process)
        thread = nullptr;

    if (record->type == PERF_RECORD_EXIT) {
        if (thread)
            process_table_end_thread(table, thread, record->time);
    } else if (process && record->time <= process->scanned)
        return;
    else if (record->type == PERF_RECORD_FORK)
        process_table_fork(table, record);
    else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
        process_table_exec(table, process, record);
    else if (record->type == PERF_RECORD_COMM && thread)
        process_table_name_thread(table, thread, record->comm, record->time);
    else if (record->type == PERF_RECORD_MMAP2 && process)
        process_table_mmap(table, process, record);
}

void process_table_doubt(ProcessTable *table, uint64_t until) {
    table->lost_until = MAX(table->lost_until, until);
}

void process_table_reap(ProcessTable *table, uint64_t time) {
    size_t n = 0;

    for (; n < table->n_exited && table->exited[n].time + EXIT_GRACE < time; n++) {
        Thread *thread = process_table_find_thread(table, table->exited[n].tid);

        if (thread && thread->exited == table->exited[n].time)
            process_table_remove_thread(table, thread);
    }
    if (n > 0) {
        table->n_exited -= n;
        memmove(table->exited, table->exited + n, table->n_exited * sizeof(ExitedThread));
    }
}

/* An orphan keeps its parent's pid, which may have passed to a younger process. */
static const Process *process_find_parent(const Process *child) {
    const Process *parent = process_table_find(child->table, child->parent);

    return parent && parent->forked && parent->added > child->added ? nullptr : parent;
}

void process_table_watch(ProcessTable *table, Process *process, unsigned watcher) {
    uint32_t bit = UINT32_C(1) << watcher;

    process_set_watchers(process, process->watchers | bit);

    for (bool spread = true; spread;) {
        spread = false;
        U64MAP_FOREACH(entry, &table->processes) {
            Process *child = entry->pointer;
            const Process *parent = process_find_parent(child);

            if (parent && (parent->watchers & bit) && !(child->watchers & bit)) {
                process_set_watchers(child, child->watchers | bit);
                spread = true;
            }
        }
    }
}

void process_table_unwatch(ProcessTable *table, unsigned watcher) {
    if (table->n_watched[watcher] == 0)
        return;

    U64MAP_FOREACH(entry, &table->processes) {
        Process *process = entry->pointer;

        process_set_watchers(process, process->watchers & ~(UINT32_C(1) << watcher));
    }
}
