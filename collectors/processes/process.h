#pragma once

/* A process as it is at the time that the process table has reached. */

#include "collectors/binaries/binary.h"

#define COMM_MAX 16

typedef struct Process Process;
typedef struct ProcessTable ProcessTable;

/* Executable memory. A host has tens of thousands of these. */
typedef struct Mapping {
    uint64_t start, end, offset;
    uint64_t since : 62;  /* known to hold from this time on */
    uint64_t scanned : 1; /* from /proc, so it may be much older */
    uint64_t identified : 1;
    Binary *binary; /* nullptr for anonymous memory */
} Mapping;

typedef struct Thread {
    pid_t tid;
    char comm[COMM_MAX];
    uint32_t n_names; /* that it has been seen with; it starts with its creator's */
    Process *process;
    uint64_t version; /* unique to this thread under this name */
    uint64_t since;   /* the name is known to hold from this time on */
    uint64_t renamed; /* when it was first seen with this name */
    uint64_t exited;  /* when, or 0 */
    struct Thread *prev, *next;
} Thread;

struct Process {
    pid_t pid, parent;
    uint64_t added;    /* when, by the table's serial */
    bool forked;       /* it was added as it began, and not found in /proc later */
    uint64_t image;    /* unique to this pid's present program: a fork, exec or rescan renews it */
    uint64_t version;  /* unique to the present mappings */
    Mapping *mappings; /* sorted, and never overlapping */
    size_t n_mappings;
    uint8_t *packed; /* in their place, until they are first needed */

    ProcessTable *table;
    Thread *threads;
    char last_comm[COMM_MAX]; /* of the main thread, if that has left before the others */
    uint32_t watchers;        /* a bit for each recording that chose it or an ancestor */

    uint64_t began;         /* its fork or latest exec, or 0 if that was not seen */
    uint64_t scanned;       /* /proc was read then, and has told what older records would */
    uint64_t backdated;     /* the same, if that was for a sample */
    uint64_t complete_from; /* it is known in full if no record was lost since this time */
    uint64_t exec_until;    /* till then its user registers may be those of the previous program */
    uint64_t searched;      /* when /proc was last asked about an address in no mapping */
    uint64_t rests_until;   /* till then a scan leaves out its mappings */
};

/* The mapping that held `address` at `time`, with its binary identified; nullptr if there is none
 * or it is in doubt. Valid until the table next advances. */
const Mapping *process_find_mapping(Process *process, uint64_t address, uint64_t time);

BinaryUse process_describe_use(const Process *process, const Mapping *mapping);

/* The rest is for the table. */

/* The first mapping that ends after `address`, or the end of the list. */
Mapping *process_seek_mapping(Process *process, uint64_t address);

/* Takes over the mapping's reference. It replaces what it overlaps. */
void process_add_mapping(Process *process, const Mapping *mapping);

void process_copy_mappings(Process *process, Process *from);
void process_clear_mappings(Process *process);

/* Keeps the mappings of a process that has just been scanned in a fifth of the room. Most of a
 * host's processes are never sampled. */
void process_pack_mappings(Process *process);

/* /proc shows no memory for a main thread that has exited before the others. */
pid_t process_live_tid(const Process *process);
