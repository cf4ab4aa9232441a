#pragma once

/* The numbers of the perf.data format that <linux/perf_event.h> does not have. */

#include <endian.h>
#include <linux/perf_event.h>

#include "common/macro.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER == __BIG_ENDIAN)

#define PERF_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" from a little-endian writer */
#define PERF_HEADER_SIZE 104
#define PERF_HEADER_SIZE_ANCIENT 72
#define PERF_HEADER_SIZE_PIPE 16

/* perf 6.1 refuses a file with larger attributes, and any record of a later kernel type. */
#define STORED_ATTR_SIZE PERF_ATTR_SIZE_VER7
#define STORED_TYPE_MAX PERF_RECORD_AUX_OUTPUT_HW_ID

/* perf gives its off-CPU samples times from here on. */
#define PERF_TIME_MADE_UP UINT64_C(0xffffffff00000000)

/* Records that tools make, not the kernel. They have no sample_id trailer. */
enum {
    TOOL_RECORD_ATTR = 64,
    TOOL_RECORD_TRACING_DATA = 66,
    TOOL_RECORD_BUILD_ID = 67,
    TOOL_RECORD_FINISHED_ROUND = 68,
    TOOL_RECORD_AUXTRACE = 71,
    TOOL_RECORD_EVENT_UPDATE = 78,
    TOOL_RECORD_FEATURE = 80,
    TOOL_RECORD_COMPRESSED = 81,
    TOOL_RECORD_COMPRESSED2 = 83,
    TOOL_RECORD_SIMPLEPERF = 32768,
};

enum {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_NRCPUS = 7,
    FEATURE_CPUDESC = 8,
    FEATURE_CPUID = 9,
    FEATURE_TOTAL_MEM = 10,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_CPU_TOPOLOGY = 13,
    FEATURE_NUMA_TOPOLOGY = 14,
    FEATURE_BRANCH_STACK = 15,
    FEATURE_PMU_MAPPINGS = 16,
    FEATURE_GROUP_DESC = 17,
    FEATURE_CACHE = 20,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_CLOCKID = 23,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_CPU_PMU_CAPS = 28,
    FEATURE_CLOCK_DATA = 29,
    FEATURE_HYBRID_TOPOLOGY = 30,
    FEATURE_PMU_CAPS = 31,
    FEATURE_OLD_END = 32, /* `perf inject` 6.1 breaks on any from here on */
    FEATURE_E_MACHINE = 33,
    FEATURE_END,
};

#define FEATURE_BITS 256

/* Limits on what is read into memory, far above what real files hold. */
#define EVENTS_MAX 16384
#define SECTION_SIZE_MAX (256 * MIB)
#define NOTES_SIZE_MAX GIB
