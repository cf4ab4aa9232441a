#pragma once

/* A process as it is at the time that the process table has reached. */

#include "collectors/binaries/binary.h"

#define COMM_MAX 16

/* Executable memory. */
typedef struct Mapping {
    uint64_t start, end, offset;
    uint64_t since; /* known to hold from this time on */
    Binary *binary; /* NULL for anonymous memory */
    bool identified;
} Mapping;

typedef struct Process {
    pid_t pid, parent;
    uint64_t image;    /* unique to this pid's present program: a fork, exec or rescan renews it */
    uint64_t version;  /* unique to the present mappings */
    Mapping *mappings; /* sorted, and never overlapping */
    size_t n_mappings;
} Process;

/* The mapping that held `address` at `time`, with its binary identified; NULL if there is none or
 * it is in doubt. Valid until the table next advances. */
const Mapping *process_find_mapping(Process *process, uint64_t address, uint64_t time);
