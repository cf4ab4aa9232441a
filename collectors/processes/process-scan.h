#pragma once

/* Fills the process table from /proc: at the start, and wherever the kernel's records fall short.
 *
 * /proc tells the present, while the table and the samples lag a little behind. What is read
 * therefore holds for an earlier sample only if no record, pending or lost, can lie in between. */

#include "collectors/processes/process-table.h"

/* Reads one process, for samples that are taken afterwards. nullptr if it is gone. */
Process *process_table_scan(ProcessTable *table, pid_t tid);

/* The thread that a sample belongs to, checked against /proc if it is unknown or in doubt. nullptr
 * if the sample names none. */
Thread *process_table_resolve(ProcessTable *table, const Record *sample);

/* For a sampled address that is in no mapping: mremap(), or a process that shares the memory, can
 * put code there without a record. Later samples gain from this. */
void process_search_mapping(Process *process, uint64_t address);

/* Finds the threads whose EXIT was lost, or came before they were read. It limits its own rate. */
void process_table_sweep(ProcessTable *table, uint64_t now);
