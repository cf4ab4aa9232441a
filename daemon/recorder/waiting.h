#pragma once

/* A recording's off-CPU time. These do nothing for a recording without. */

#include "collectors/bpf/off-cpu.h"
#include "daemon/recorder/recorder.h"

typedef struct Waiting {
    OffCpu *off_cpu;
    int cgroup_fd;
} Waiting;

/* The sample type of its events. */
uint64_t waiting_fields(const Recording *recording);

int waiting_open(Recording *recording, Error *error);
void waiting_close(Recording *recording);

/* Puts the waits that still go on at `time` into the open window. */
void waiting_survey(Recording *recording, uint64_t time);

/* The same for this instant. A drain has to follow, for the waits that end meanwhile. */
void waiting_catch_up(Recording *recording);

/* Once a second: follows a unit or cgroup that has been made anew. */
void waiting_tend(Recording *recording, uint64_t time);
