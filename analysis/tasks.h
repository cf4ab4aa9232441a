#pragma once

/* The threads, processes and cgroups of one file, as of the last record applied. */

#include "analysis/namer.h"
#include "analysis/space.h"
#include "common/perfdata/record.h"

/* A process is its main thread, whose tid is the pid. A task outlives its EXIT record, because
 * samples still follow that. */
typedef struct Task {
    TextId name;
    TextId numbered; /* "NAME (ID)", or 0 until asked for */
    Space *space;    /* of a main thread */
} Task;

typedef struct Cgroup {
    TextId path, unit, container;
} Cgroup;

typedef struct Tasks {
    Namer *namer;
    U64Map tasks, cgroups;
} Tasks;

void tasks_done(Tasks *tasks);

/* Takes FORK, COMM and CGROUP, and ignores the rest. */
void tasks_apply(Tasks *tasks, const Record *record);

/* These never return nullptr: what the file did not describe is called "[unknown]". */
Task *tasks_get(Tasks *tasks, uint32_t tid);
const Cgroup *tasks_cgroup(const Tasks *tasks, uint64_t id);

TextId tasks_numbered_name(Tasks *tasks, uint32_t tid);
