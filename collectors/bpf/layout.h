#pragma once

/* What the BPF programs and the recorder both lay out in memory. */

#include "collectors/unwind/unwind-end.h"
#include "collectors/unwind/unwind-state.h"

/* The rows of all known chunks lie in one array, a chunk's side by side. */
#define KNOWN_ROWS_MAX (256 * 1024)
#define KNOWN_CHUNKS_MAX 8192
#define KNOWN_PROCESSES_MAX 2048
#define KNOWN_MAPPINGS_MAX 80

typedef struct KnownChunk {
    uint32_t first_row, n_rows;
} KnownChunk;

typedef struct KnownMapping {
    uint64_t start, end;
    uint64_t first_key; /* mapping_chunk_key() of the start */
} KnownMapping;

/* May be out of date, or even belong to an earlier owner of the pid: see StartedWalk. */
typedef struct KnownProcess {
    uint64_t version;
    uint64_t n_mappings;
    KnownMapping mappings[KNOWN_MAPPINGS_MAX];
} KnownProcess;

/* Fixed when a program is loaded. */
typedef struct ProgramSettings {
    uint64_t code_mask;
    uint32_t pid_namespace; /* its inode; 0 for the host's */
    uint8_t by_pid, by_cgroup, by_cpu;
    uint8_t finds_waits; /* a survey takes up the threads that are waiting already */
} ProgramSettings;

/* How a recording picks its samples out of the whole host's. The program drops those of processes
 * or cgroups that it has been told are unwanted, before their stacks are copied. */
typedef enum SampleFilter {
    FILTER_NONE,
    FILTER_PID,
    FILTER_CGROUP,
} SampleFilter;

#define UNWANTED_MAX 8192

typedef struct UnwantedKey {
    uint64_t id;
    uint64_t first_outlet; /* stands for the recording */
} UnwantedKey;

/* What a gate leaves for the program that it passes a sample to. */
typedef struct GateTag {
    uint32_t first_outlet; /* that of CPU 0 */
    uint32_t event;
    uint32_t filter;
} GateTag;

/* What may change while off-CPU time is recorded. */
typedef struct WaitControl {
    uint64_t cgroup;
    uint64_t until; /* the time that a survey counts up to */
    uint64_t cpus[8192 / 64];
} WaitControl;

/* A thread's waits are summed by site: a place in the code together with the stack seen there. */
enum {
    SITES_RECYCLED = 8,
    SITE_FOUND = SITES_RECYCLED, /* where it was waiting when recording began */
    SITE_UNKNOWN,                /* waits for which no stack could be afforded */
    SITES_MAX,
};

typedef enum MessageKind {
    MESSAGE_SAMPLE, /* an on-CPU sample's user stack */
    MESSAGE_STACK,  /* the user stack of a site, whose totals start again if the serial is new */
    MESSAGE_WAIT,   /* a site's totals so far, and perhaps kernel frames */
    MESSAGE_EXIT,
} MessageKind;

/* Followed by the frames, and if `end` is UNWIND_GOES_ON by an UnwindState and a copy of the stack
 * from the start of the page that it points into. */
typedef struct Message {
    uint32_t size; /* of all that follows this field; in a sample, that is the raw data's size */
    uint16_t kind;
    uint16_t index;  /* of the event or the site */
    uint64_t period; /* with totals: unless 0, only so many user frames are certain */

    uint32_t pid, tid, cpu;
    uint32_t serial; /* tells the stacks of a site apart */
    uint64_t cgroup, ip;
    uint64_t asleep, queued;

    uint64_t version, digest;
    uint16_t n_frames, end;
    uint16_t copy_size;
    uint16_t has_signal; /* a frame is that of a signal trampoline */
} Message;

#define COPY_PAGE_SIZE 4096

static inline uint64_t message_size(const Message *message) {
    return sizeof(message->size) + message->size;
}

static inline const uint64_t *message_frames(const Message *message) {
    return (const uint64_t *)(message + 1);
}
