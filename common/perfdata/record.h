#pragma once

/* Records as plain structs in the host's byte order. The same decoder reads files and the kernel's
 * rings. Pointers lead into the bytes that were decoded. */

#include <linux/perf_event.h>

#include "common/buffer.h"
#include "common/perfdata/build-id.h"

/* Types from here on come from perf, not the kernel, and have no trailer. */
#define RECORD_TYPE_TOOL_FIRST 64

typedef struct RecordSample {
    uint64_t ip, period, cgroup;
    const uint64_t *chain; /* leaf first, with PERF_CONTEXT_* markers */
    size_t n_chain;
    const void *raw;
    size_t raw_size;

    /* Never stored. */
    const uint64_t *counts; /* PERF_SAMPLE_READ, laid out as the read format says */
    size_t n_counts;        /* in words */
    uint64_t regs_abi;
    const uint64_t *regs;
    const uint8_t *stack;
    size_t stack_size;
} RecordSample;

typedef struct RecordMmap {
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t prot, flags;
    BuildId build_id; /* in place of the device and inode, if it has a size */
    const char *path;
} RecordMmap;

typedef struct Record {
    uint32_t type; /* PERF_RECORD_* */
    uint16_t misc;
    uint64_t id, time;
    uint32_t pid, tid, cpu; /* UINT32_MAX if not recorded */

    union {
        RecordSample sample;
        RecordMmap mmap;  /* MMAP and MMAP2 */
        const char *comm; /* COMM */
        uint64_t lost;    /* LOST and LOST_SAMPLES */
        struct {
            uint32_t pid, tid;
        } parent; /* FORK and EXIT */
        struct {
            uint64_t id;
            const char *path;
        } cgroup;
        struct {
            uint64_t address;
            uint32_t size;
            uint16_t kind, flags;
            const char *name;
        } ksymbol;
    };
} Record;

/* The samples of every file that tacho records, with PERF_SAMPLE_CALLCHAIN unless stacks are off,
 * and PERF_SAMPLE_RAW for tracepoints. */
#define STORED_SAMPLE_TYPE                                                                         \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |                \
     PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CGROUP)

/* Decodes one whole record, aligned to 8 bytes and in the host's byte order, of an event with
 * these attributes. A type with no member above gets the common fields only. */
int record_decode(const struct perf_event_header *bytes, const struct perf_event_attr *attr,
                  Record *ret);

/* Appends a record of an event whose sample type is as above, with sample_id_all. Of the types with
 * no member above, only THROTTLE and UNTHROTTLE are written. */
void record_encode(Buffer *records, const Record *record, uint64_t sample_type);

static inline bool attr_is_clock(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}
