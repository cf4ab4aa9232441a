#pragma once

/* What the BPF programs are told about code: the rows of chunks, shared by all who map them, and
 * the mappings of processes. Both are learnt from the stacks that the recorder had to walk itself.
 */

#include "collectors/bpf/layout.h"
#include "collectors/processes/process-table.h"
#include "collectors/unwind/unwinder.h"
#include "common/error.h"

typedef struct KnownCode {
    Unwinder *unwinder;
    const ProcessTable *table;
    int processes_fd, chunks_fd, rows_fd; /* -1 until known_code_open() */
    UnwindRow *rows;                      /* that map's memory */

    U64Map processes; /* pid → a digest of what was told */
    size_t n_processes_swept;

    /* Chunks are dropped in the order that they came, which is that of their rows. */
    U64Map chunks;
    struct ToldChunk *told;
    uint64_t n_told, n_dropped, next_row;
} KnownCode;

KnownCode *known_code_new(Unwinder *unwinder, const ProcessTable *table);
void known_code_free(KnownCode *known);
DEFINE_CLEANUP(KnownCode *, known_code_free)

/* For a list of SharedMap. */
#define KNOWN_CODE_MAPS(known)                                                                     \
    {"known_processes", (known)->processes_fd}, {"known_chunks", (known)->chunks_fd}, {            \
        "known_rows", (known)->rows_fd                                                             \
    }

/* Makes the maps, unless that has been done. */
int known_code_open(KnownCode *known, Error *error);

static inline bool known_code_is_open(const KnownCode *known) {
    return known->told;
}

/* After this, the programs can walk this stack by themselves. */
void known_code_learn(KnownCode *known, const Process *process, const UserStack *stack);

/* Gives the user stack of a message, and learns from it if the program fell short. The result is
 * that of unwinder_finish(). */
const UserStack *known_code_finish(KnownCode *known, Process *process, uint64_t time,
                                   const Message *message);
