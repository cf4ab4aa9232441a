#pragma once

/* Every thread and executable mapping of the host: read from /proc once, then advanced by the
 * kernel's records in time order, in step with the samples. */

#include "collectors/processes/process.h"
#include "common/perfdata/record.h"
#include "common/u64map.h"

#define WATCHERS_MAX 32

typedef struct ExitedThread {
    pid_t tid;
    uint64_t time;
} ExitedThread;

/* Shows the records of a process that have been made, up to this instant, but not yet applied, and
 * any RECORD_RING_FULL among them. */
typedef void (*Foresee)(void *userdata, pid_t pid, void (*visit)(void *state, const Record *record),
                        void *state);

struct ProcessTable {
    BinarySet *binaries;
    Foresee foresee;
    void *userdata;

    U64Map processes, threads;
    uint64_t serial;
    unsigned n_watched[WATCHERS_MAX];

    /* A thread is sampled for a little while after its EXIT record. Oldest first. */
    ExitedThread *exited;
    size_t n_exited;

    uint64_t lost_until; /* records older than this may be missing */
    uint64_t swept;
    uint64_t exposed; /* when code was last mapped whose names may go with its process */
};

void process_table_done(ProcessTable *table);

static inline Process *process_table_find(const ProcessTable *table, pid_t pid) {
    return u64map_get_pointer(&table->processes, pid);
}

static inline Thread *process_table_find_thread(const ProcessTable *table, pid_t tid) {
    return u64map_get_pointer(&table->threads, tid);
}

/* Takes FORK, EXIT, COMM and MMAP2. */
void process_table_apply(ProcessTable *table, const Record *record);

/* Records may have been lost, up to `until`. Each process is checked again at its next sample. */
void process_table_doubt(ProcessTable *table, uint64_t until);

/* Forgets threads that exited well before `time`, which the table has reached. */
void process_table_reap(ProcessTable *table, uint64_t time);

/* Marks a process and its descendants, present and future, with a watcher's bit. */
void process_table_watch(ProcessTable *table, Process *process, unsigned watcher);
void process_table_unwatch(ProcessTable *table, unsigned watcher);

/* For process-scan.c. */
Process *process_table_add(ProcessTable *table, pid_t pid, pid_t parent);
Thread *process_table_add_thread(ProcessTable *table, Process *process, pid_t tid);
void process_table_name_thread(ProcessTable *table, Thread *thread, const char *comm,
                               uint64_t since);
void process_table_end_thread(ProcessTable *table, Thread *thread, uint64_t time);
void process_table_map(ProcessTable *table, Process *process, const RecordMmap *mmap,
                       uint64_t since);
void process_table_renew(ProcessTable *table, Process *process);
