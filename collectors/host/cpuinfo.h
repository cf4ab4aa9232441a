#pragma once

/* /proc/cpuinfo, and other files made of "key : value" lines. */

#include "common/cpuset.h"

/* The paragraph of the first CPU among `cpus`, or with nullptr the first of all; nullptr if there
 * is none. Reading stops there, since the kernel does work for every CPU that it prints. */
char *cpuinfo_paragraph(const CpuSet *cpus);

/* The value on the first line with that key; nullptr if there is none, or no text. */
char *cpuinfo_field(const char *text, const char *key);

/* The same for a decimal or "0x" number, which a unit may follow. */
bool cpuinfo_number(const char *text, const char *key, uint64_t *ret);
