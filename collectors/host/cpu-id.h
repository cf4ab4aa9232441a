#pragma once

/* The strings by which perf knows a CPU model. Each function returns nullptr if it cannot tell. */

#include "common/cpuset.h"

typedef enum CpuIdForm {
    CPU_ID_HEADER, /* as a file stores it: "GenuineIntel,6,85,4" */
    CPU_ID_TABLES, /* the key of the event tables: "GenuineIntel-6-55-4" */
} CpuIdForm;

/* Only on arm64 do a host's CPUs differ: there it is the id of the first readable one of `cpus`. */
char *cpu_id_read(uint32_t e_machine, const CpuSet *cpus, CpuIdForm form);

/* Moves the first of `cpus`, and all that have its id, to `ret_alike`. Returns that table key. */
char *cpu_id_take_kind(uint32_t e_machine, CpuSet *cpus, CpuSet *ret_alike);

/* The model's name, for people. */
char *cpu_description_read(void);
