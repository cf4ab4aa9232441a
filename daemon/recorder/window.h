#pragma once

/* The records of the open window. A thread, mapping, cgroup or symbol is written just before the
 * first sample that needs it, so a window costs what was sampled and not what exists. */

#include "collectors/binaries/symbol-picker.h"
#include "collectors/processes/tracker.h"
#include "common/perfdata/journal.h"
#include "common/perfdata/path-names.h"

#define WINDOW_SEEN_SLOTS 4096

/* An address that needs nothing more, as long as its address space has this version. */
typedef struct SeenAddress {
    uint64_t address, version;
} SeenAddress;

typedef struct Window {
    Tracker *tracker;
    JournalBatch batch; /* what the journal does not have yet */
    uint64_t time;      /* of the latest record: none is written with an older one */
    SymbolPicker *symbols;

    /* What a reader has been told so far. */
    PathNames *paths;
    U64Map processes;
    size_t n_processes_pruned;
    U64Map cgroups;
    U64Map kernel_regions; /* serial → start */
    uint64_t kernel_version;
    SeenAddress seen[WINDOW_SEEN_SLOTS];
} Window;

Window *window_new(Tracker *tracker, uint64_t start);
void window_free(Window *window);

/* Call these for a sample in this order: its task, each of its addresses, then the sample itself.
 * `thread` may be nullptr. For a return address, pass the byte before it. */
void window_need_task(Window *window, const Record *sample, const Thread *thread);
void window_learn_kernel(Window *window, uint64_t address);
bool window_learn_user(Window *window, Process *process, uint64_t address, uint64_t time);
void window_add(Window *window, Record *record, uint64_t sample_type);

/* Only after the last sample. Where an event includes the kernel and the file does not say where
 * that lies, perf warns of kptr_restrict. */
void window_mention_kernel(Window *window);

/* Forgets processes that are gone, which a long capture would otherwise pile up. */
void window_prune(Window *window);

static inline SeenAddress *window_seen_slot(Window *window, uint64_t address, uint64_t version) {
    return &window->seen[u64_hash(address + (version << 12)) % WINDOW_SEEN_SLOTS];
}

static inline bool window_has_seen(Window *window, uint64_t address, uint64_t version) {
    const SeenAddress *seen = window_seen_slot(window, address, version);

    return seen->address == address && seen->version == version;
}

static inline void window_need_kernel(Window *window, uint64_t address) {
    if (!window_has_seen(window, address, window->kernel_version))
        window_learn_kernel(window, address);
}

/* False if the address is not known to be code. */
static inline bool window_need_user(Window *window, Process *process, uint64_t address,
                                    uint64_t time) {
    return window_has_seen(window, address, process->version) ||
           window_learn_user(window, process, address, time);
}
