#pragma once

#include "common/host-info.h"

/* Fills in the CPUs, their packages, dies and cores, the caches and the NUMA nodes. What sysfs does
 * not tell stays unknown. */
void topology_collect(HostInfo *host, const CpuSet *online);
