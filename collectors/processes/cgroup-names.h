#pragma once

/* The paths of the cgroups whose ids samples carry. All zeros is a table that has not looked yet.
 */

#include "common/u64map.h"

typedef struct CgroupNames {
    U64Map paths;
    U64Map retired; /* what the latest walk no longer found: samples may still be on their way */
    size_t n_walked;
    uint64_t walked;
} CgroupNames;

void cgroup_names_done(CgroupNames *names);

/* From a CGROUP record. */
void cgroup_names_add(CgroupNames *names, uint64_t id, const char *path);

/* nullptr if unknown. Valid until the next call of any of these. */
const char *cgroup_names_find(CgroupNames *names, uint64_t id);

/* Walks the hierarchy, if that was never done or many cgroups have been made since. */
void cgroup_names_refresh(CgroupNames *names);
