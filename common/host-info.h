#pragma once

/* What a file says about the host that recorded it. The host collector fills it in, the header's
 * features store it, and a reader gets it back. Unknown text is nullptr and an unknown id is -1. */

#include <jansson.h>

#include "common/cpuset.h"

typedef struct HostCpu {
    int core_id, die_id, socket_id;
} HostCpu;

typedef struct HostNode {
    uint32_t id;
    uint64_t total_kb, free_kb;
    char *cpus;
} HostNode;

typedef struct HostCache {
    uint32_t level, line_size, sets, ways;
    char *type, *size, *cpus;
} HostCache;

#define PMU_TYPE_UNKNOWN UINT32_MAX

typedef struct HostPmu {
    char *name;
    uint32_t type;
    bool core;
    char *cpus;  /* core PMUs only */
    char *cpuid; /* core PMUs only: big.LITTLE has one for each */
    char **caps; /* name, value, name, value... */
} HostPmu;

typedef struct HostInfo {
    char *hostname, *release, *arch, *cpu_description, *cpuid;
    char *machine_id, *boot_id;
    uint32_t e_machine, e_flags; /* EM_NONE if unknown */
    uint64_t memory_kb;

    uint32_t cpus_available; /* the highest present CPU, plus one */
    uint32_t cpus_online;
    HostCpu *cpus; /* `cpus_available` of them, or nullptr */

    /* The distinct CPU lists of each level. There are no dies unless the kernel reports them. */
    char **packages, **dies, **cores;

    HostNode *nodes;
    size_t n_nodes;
    HostCache *caches;
    size_t n_caches;
    HostPmu *pmus;
    size_t n_pmus;
} HostInfo;

void host_info_done(HostInfo *host);
json_t *host_info_to_json(const HostInfo *host);
