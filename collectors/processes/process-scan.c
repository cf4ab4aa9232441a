#include "collectors/processes/process-scan.h"

#include <sched.h>

#include "collectors/processes/procfs.h"
#include "collectors/sampler/ring.h"
#include "common/clock.h"

#define SEARCH_INTERVAL NSEC_PER_SEC
#define STEADY_NAME_TIME NSEC_PER_SEC
#define SWEEP_INTERVAL NSEC_PER_MINUTE

/* A process that maps code without pause is always in doubt. One with many mappings goes without
 * them for some thirty times as long as they took to read. */
#define MANY_MAPPINGS 1000
#define REST_A_MAPPING (50 * NSEC_PER_USEC)

typedef struct Scan {
    Process *process;
    uint64_t now;
    uint64_t address; /* of the only mapping to take, or 0 for all */
} Scan;

static void scan_take_mapping(void *userdata, const RecordMmap *mmap) {
    const Scan *scan = userdata;

    if (scan->address == 0 || scan->address - mmap->start < mmap->size)
        process_table_map(scan->process->table, scan->process, mmap, scan->now);
}

static void scan_name(Thread *thread, uint64_t since) {
    Process *process = thread->process;
    char comm[COMM_MAX] = "";

    /* A thread that cannot be read is gone, whether or not its EXIT is still to come. */
    if (procfs_read_comm(process->pid, thread->tid, comm) < 0)
        process_table_end_thread(process->table, thread, since);
    else
        thread->exited = 0;
    process_table_name_thread(process->table, thread, comm, since);
}

/* The main thread comes first, and shows nothing if it has exited before the others. */
static void scan_mappings(Scan *scan, const PidList *threads) {
    Process *process = scan->process;

    for (size_t i = 0; i < MIN(threads->n_pids, 2); i++)
        if (procfs_read_mappings(process->pid, threads->pids[i], scan_take_mapping, scan) > 0) {
            Thread *main = process_table_find_thread(process->table, process->pid);

            if (i > 0 && main)
                process_table_end_thread(process->table, main, scan->now);
            return;
        }
}

/* Replaces all that is known of the process, as holding from now on. */
static void scan_process(Process *process) {
    _cleanup_(pid_list_done) PidList threads = {};
    ProcessTable *table = process->table;
    Scan scan = {.process = process, .now = clock_now()};

    process_table_renew(table, process);
    process->scanned = process->complete_from = scan.now;
    process->exec_until = 0;

    procfs_list_threads(process->pid, &threads);
    for (size_t i = 0; i < threads.n_pids; i++)
        process_table_add_thread(table, process, threads.pids[i]);
    for (Thread *thread = process->threads; thread; thread = thread->next)
        scan_name(thread, scan.now);

    if (scan.now < process->rests_until)
        process->complete_from = 0;
    else
        scan_mappings(&scan, &threads);
}

Process *process_table_scan(ProcessTable *table, pid_t tid) {
    pid_t pid, parent;

    if (procfs_read_family(tid, &pid, &parent) < 0)
        return nullptr;

    Process *process = process_table_find(table, pid) ?: process_table_add(table, pid, parent);
    process_table_add_thread(table, process, tid);
    scan_process(process);
    process_pack_mappings(process);
    return process;
}

/* How far back what was just read from /proc can be trusted. */
typedef struct Hindsight {
    Process *process;
    uint64_t quiet_from; /* since then nothing was lost, and the process ran the same program */
} Hindsight;

static void hindsight_find_breaks(void *state, const Record *record) {
    Hindsight *hindsight = state;
    bool exec = record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC);
    bool born = record->type == PERF_RECORD_FORK && record->pid == record->tid;

    if (record->type == RECORD_RING_FULL)
        hindsight->quiet_from = UINT64_MAX;
    else if (exec || born)
        hindsight->quiet_from = MAX(hindsight->quiet_from, record->time);
}

/* A mapping or name that a pending record sets holds only from that record on. */
static void hindsight_find_changes(void *state, const Record *record) {
    Process *process = ((Hindsight *)state)->process;

    if (record->type == PERF_RECORD_MMAP2) {
        const Mapping *end = process->mappings + process->n_mappings;

        for (Mapping *mapping = process_seek_mapping(process, record->mmap.start);
             mapping < end && mapping->start < record->mmap.start + record->mmap.size; mapping++)
            mapping->since = MAX((uint64_t)mapping->since, record->time);
    } else if (record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_FORK) {
        Thread *thread = process_table_find_thread(process->table, (pid_t)record->tid);

        if (thread && thread->process == process)
            thread->since = MAX(thread->since, record->time);
    }
}

/* Such a name is not doubted: a storm of mappings would otherwise hide every process, its own
 * included. A thread that takes a name for each job may have had others in between. */
static bool thread_name_is_steady(const Thread *thread, uint64_t time) {
    return thread->n_names <= 2 && thread->renamed + STEADY_NAME_TIME <= time;
}

/* Lets a scan hold for a sample at `time`, and those after it, as far as that is certain. */
static void scan_backdate(Process *process, uint64_t time) {
    ProcessTable *table = process->table;
    Hindsight hindsight = {.process = process, .quiet_from = MAX(table->lost_until, time)};

    table->foresee(table->userdata, process->pid, hindsight_find_breaks, &hindsight);

    uint64_t since = MIN(hindsight.quiet_from, clock_now());
    for (size_t i = 0; i < process->n_mappings; i++)
        process->mappings[i].since = since;
    for (Thread *thread = process->threads; thread; thread = thread->next)
        thread->since = thread_name_is_steady(thread, time) ? MIN(since, time) : since;

    table->foresee(table->userdata, process->pid, hindsight_find_changes, &hindsight);
}

static Process *process_table_adopt(ProcessTable *table, pid_t pid) {
    pid_t leader, parent = 0;

    procfs_read_family(pid, &leader, &parent);
    return process_table_add(table, pid, parent);
}

Thread *process_table_resolve(ProcessTable *table, const Record *sample) {
    pid_t pid = (pid_t)sample->pid, tid = (pid_t)sample->tid;

    /* In its last moments a task has given up its ids. */
    if (pid <= 0 || tid <= 0)
        return nullptr;

    Thread *thread = process_table_find_thread(table, tid);
    if (!thread || thread->process->pid != pid)
        thread = process_table_add_thread(
            table, process_table_find(table, pid) ?: process_table_adopt(table, pid), tid);

    /* A scan that came after the sample has said all that can be known of its time. */
    Process *process = thread->process;
    if (process->complete_from <= table->lost_until && process->backdated <= sample->time) {
        scan_process(process);
        process->backdated = process->scanned;
        if (process->n_mappings >= MANY_MAPPINGS)
            process->rests_until = process->scanned + process->n_mappings * REST_A_MAPPING;

        /* Backdating goes through the whole backlog, and in a fork storm most are gone by now. */
        if (process->n_mappings > 0 || !thread->exited)
            scan_backdate(process, sample->time);
    } else if (thread->since == 0)
        scan_name(thread, sample->time);

    if ((sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
        process->exec_until = 0;
    return thread;
}

void process_search_mapping(Process *process, uint64_t address) {
    Scan scan = {.process = process, .now = clock_now(), .address = address};

    if (address == 0 || scan.now < MAX(process->searched, process->scanned) + SEARCH_INTERVAL)
        return;

    process->searched = scan.now;
    procfs_read_mappings(process->pid, process_live_tid(process), scan_take_mapping, &scan);
}

void process_table_sweep(ProcessTable *table, uint64_t now) {
    if (now < table->swept + SWEEP_INTERVAL)
        return;

    table->swept = now;
    U64MAP_FOREACH(entry, &table->threads) {
        Thread *thread = entry->pointer;

        if (!thread->exited && sched_getscheduler(thread->tid) < 0 && errno == ESRCH)
            process_table_end_thread(table, thread, now);
    }
}
