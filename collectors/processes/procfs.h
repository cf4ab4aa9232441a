#pragma once

/* What /proc says about processes, in the terms of the kernel's own records. */

#include "collectors/processes/process.h"
#include "common/perfdata/record.h"

typedef struct PidList {
    pid_t *pids;
    size_t n_pids;
} PidList;

void pid_list_done(PidList *list);

/* These append. */
int procfs_list_processes(PidList *list);
int procfs_list_threads(pid_t pid, PidList *list);

/* The process of a thread, and that process's parent. */
int procfs_read_family(pid_t tid, pid_t *ret_pid, pid_t *ret_parent);

int procfs_read_comm(pid_t pid, pid_t tid, char comm[static COMM_MAX]);

typedef void (*MappingVisitor)(void *userdata, const RecordMmap *mmap);

/* Visits the executable mappings, some perhaps twice. Returns how many there were. */
int procfs_read_mappings(pid_t pid, pid_t tid, MappingVisitor visit, void *userdata);
