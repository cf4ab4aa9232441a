#pragma once

/* What the kernel tells of its code, apart from symbols. */

#include "collectors/binaries/kernel.h"

/* A list of regions that own their names. */
typedef struct KernelRegions {
    KernelRegion *items;
    size_t n;
} KernelRegions;

void kernel_regions_done(KernelRegions *regions);

/* Of a module, or with nullptr of the image. Its size is 0 if there is none. */
BuildId kernel_probe_build_id(const char *module);

/* In ascending order, without build ids. */
void kernel_probe_modules(KernelRegions *ret);

/* Appends the functions of the BPF programs whose ids are above `*last_id`, and advances that.
 * Their names are cut short. Needs CAP_SYS_ADMIN. */
int kernel_probe_bpf(uint32_t *last_id, KernelRegions *into);
