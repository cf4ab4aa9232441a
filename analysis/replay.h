#pragma once

/* Follows one file's records, to know who ran and what each address held at each sample. */

#include "analysis/tasks.h"
#include "common/perfdata/header.h"

typedef struct Replay Replay;

/* Leaf first, and never empty. */
typedef struct Stack {
    FunctionId *functions;
    size_t depth;
} Stack;

/* Borrows the namer and the header. */
Replay *replay_new(Namer *namer, const PerfHeader *header, const Buffer *notes);
void replay_free(Replay *replay);
DEFINE_CLEANUP(Replay *, replay_free)

/* Takes any record but a sample. */
void replay_apply(Replay *replay, const Record *record);

/* The result lasts until the next call. */
Stack replay_stack(Replay *replay, const Record *sample);

Tasks *replay_tasks(Replay *replay);
