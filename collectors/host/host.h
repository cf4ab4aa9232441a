#pragma once

#include "common/error.h"
#include "common/host-info.h"

/* Describes the host below the current sysroot. */
int host_collect(HostInfo *ret, Error *error);
int host_online_cpus(CpuSet *ret);
