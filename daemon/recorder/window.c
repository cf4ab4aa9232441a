#include "daemon/recorder/window.h"

#include <sys/mman.h>

#include "common/alloc.h"

#define UNKNOWN_COMM "[unknown]"

/* Keeps these apart from the serial numbers of the process table. */
#define KERNEL_VERSION_BIT (UINT64_C(1) << 63)
#define UNKNOWN_COMM_BIT (UINT64_C(1) << 63)

/* Records other than samples need the id of some event. */
#define FIRST_EVENT_ID 1

typedef struct WindowProcess {
    uint64_t image;
    U64Map threads;  /* tid → version */
    U64Map mappings; /* start → since */
} WindowProcess;

static void window_process_free(WindowProcess *process) {
    u64map_done(&process->threads);
    u64map_done(&process->mappings);
    free(process);
}

static void window_put(Window *window, Record *record) {
    record->id = FIRST_EVENT_ID;
    window_add(window, record, STORED_SAMPLE_TYPE);
}

/* Lists the binary in the header, and returns its name in this window. */
static const char *window_need_binary(Window *window, const char *path, const BuildId *build_id,
                                      bool kernel) {
    bool is_new;
    const char *spelling = path_names_spell(&window->paths, path, build_id, &is_new);

    if (is_new && build_id->size > 0)
        *ARRAY_APPEND(window->batch.binaries, window->batch.n_binaries) =
            (PerfBinary){.path = xstrdup(spelling), .build_id = *build_id, .kernel = kernel};
    return spelling;
}

Window *window_new(Tracker *tracker, uint64_t start) {
    Window *window = NEW(Window, 1);

    window->tracker = tracker;
    window->time = start;
    window->symbols = symbol_picker_new(tracker->binaries, tracker->kernel);
    return window;
}

void window_free(Window *window) {
    if (!window)
        return;

    U64MAP_FOREACH(entry, &window->processes)
        window_process_free(entry->pointer);
    u64map_done(&window->processes);
    u64map_done(&window->cgroups);
    u64map_done(&window->kernel_regions);
    path_names_done(&window->paths);
    symbol_picker_free(window->symbols);
    journal_batch_done(&window->batch);
    free(window);
}

void window_add(Window *window, Record *record, uint64_t sample_type) {
    JournalBatch *batch = &window->batch;

    record->time = window->time = MAX(window->time, record->time);
    record_encode(&batch->records, record, sample_type);

    if (record->type == PERF_RECORD_SAMPLE) {
        if (batch->n_samples++ == 0)
            batch->first_sample = record->time;
        batch->last_sample = record->time;
    }
}

/* With this flag a FORK starts afresh, where it would otherwise copy the parent's mappings. */
static void window_put_fork(Window *window, pid_t pid, pid_t tid, pid_t parent) {
    window_put(window, &(Record){
                           .type = PERF_RECORD_FORK,
                           .misc = PERF_RECORD_MISC_FORK_EXEC,
                           .pid = pid,
                           .tid = tid,
                           .parent = {parent, parent},
                       });
}

static void window_put_comm(Window *window, pid_t pid, pid_t tid, const char *comm) {
    window_put(window, &(Record){.type = PERF_RECORD_COMM,
                                 .pid = pid,
                                 .tid = tid,
                                 .comm = *comm ? comm : UNKNOWN_COMM});
}

static void window_need_thread(Window *window, WindowProcess *told, const Thread *thread,
                               uint64_t time) {
    bool named = thread->since <= time && *thread->comm;
    uint64_t version = thread->version | (named ? 0 : UNKNOWN_COMM_BIT);
    pid_t pid = thread->process->pid;

    if (u64map_get(&told->threads, thread->tid) == version)
        return;
    u64map_put(&told->threads, thread->tid, version);

    /* Even for a new name: another process may have had this tid since it was last written. */
    if (thread->tid != pid)
        window_put_fork(window, pid, thread->tid, pid);
    window_put_comm(window, pid, thread->tid, named ? thread->comm : "");
}

/* perf keeps a process's mappings across exec, so each new image is announced as a new process. */
static WindowProcess *window_need_process(Window *window, const Process *process, uint64_t time) {
    WindowProcess *told = u64map_get_pointer(&window->processes, process->pid);

    if (told && told->image == process->image)
        return told;
    if (told)
        window_process_free(told);

    told = NEW(WindowProcess, 1);
    told->image = process->image;
    u64map_put_pointer(&window->processes, process->pid, told);

    bool has_parent = process_table_find(process->table, process->parent);
    window_put_fork(window, process->pid, process->pid, has_parent ? process->parent : 0);

    /* Left unnamed, it would have the name of its parent. */
    const Thread *main = process_table_find_thread(process->table, process->pid);
    if (main && main->process == process)
        window_need_thread(window, told, main, time);
    else
        window_put_comm(window, process->pid, process->pid, process->last_comm);
    return told;
}

static void window_need_cgroup(Window *window, uint64_t id) {
    if (u64map_get(&window->cgroups, id))
        return;

    const char *path = cgroup_names_find(&window->tracker->cgroups, id);
    if (path) {
        u64map_put(&window->cgroups, id, true);
        window_put(window, &(Record){.type = PERF_RECORD_CGROUP, .cgroup = {id, path}});
    }
}

/* perf drops whatever it has at an address, a module too, when told that a symbol there is gone. */
static void window_retire_kernel_regions(Window *window) {
    U64Map kept = {};

    U64MAP_FOREACH(entry, &window->kernel_regions) {
        const KernelRegion *now =
            kernel_code_find(window->tracker->kernel, entry->value, window->time);

        if (now && now->serial == entry->key)
            u64map_put(&kept, entry->key, entry->value);
        else
            window_put(window, &(Record){
                                   .type = PERF_RECORD_KSYMBOL,
                                   .ksymbol = {.address = entry->value,
                                               .flags = PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
                                               .name = ""},
                               });
    }
    u64map_done(&window->kernel_regions);
    window->kernel_regions = kept;
}

void window_need_task(Window *window, const Record *sample, const Thread *thread) {
    uint64_t kernel_version = kernel_code_version(window->tracker->kernel) | KERNEL_VERSION_BIT;

    window->time = MAX(window->time, sample->time);
    if (TAKE_VALUE(window->kernel_version, kernel_version) != kernel_version)
        window_retire_kernel_regions(window);

    window_need_cgroup(window, sample->sample.cgroup);
    if (thread)
        window_need_thread(window, window_need_process(window, thread->process, sample->time),
                           thread, sample->time);
}

static void window_put_kernel_region(Window *window, const KernelRegion *region) {
    if (region->kind == KERNEL_KSYMBOL) {
        window_put(window, &(Record){
                               .type = PERF_RECORD_KSYMBOL,
                               .ksymbol = {.address = region->start,
                                           .size = region->end - region->start,
                                           .kind = PERF_RECORD_KSYMBOL_TYPE_BPF,
                                           .name = region->name},
                           });
        return;
    }

    /* The image's offset is the address of the symbol that ends its name. From that perf learns
     * where the kernel was loaded. */
    bool image = region->kind == KERNEL_IMAGE;
    window_need_binary(window, image ? "[kernel.kallsyms]" : region->name, &region->build_id, true);
    window_put(window, &(Record){
                           .type = PERF_RECORD_MMAP2,
                           .misc = PERF_RECORD_MISC_KERNEL,
                           .pid = UINT32_MAX,
                           .mmap = {.start = region->start,
                                    .size = region->end - region->start,
                                    .offset = image ? region->start : 0,
                                    .prot = PROT_READ | PROT_EXEC,
                                    .build_id = region->build_id,
                                    .path = region->name},
                       });
}

static void window_need_kernel_region(Window *window, const KernelRegion *region) {
    if (!region || u64map_get(&window->kernel_regions, region->serial))
        return;

    /* Even where the addresses are hidden: without a build id, perf would use its own host's. */
    if (region->start == 0) {
        window_need_binary(window, "[kernel.kallsyms]", &region->build_id, true);
        return;
    }
    u64map_put(&window->kernel_regions, region->serial, region->start);
    window_put_kernel_region(window, region);
}

/* perf reads kallsyms at the first kernel address, and drops the symbols of modules that it has not
 * heard of by then. */
static void window_need_kernel_image(Window *window, KernelCode *kernel) {
    const KernelRegion *region = kernel_code_image(kernel);

    if (u64map_get(&window->kernel_regions, region->serial))
        return;
    for (size_t at = 0; region; region = kernel_code_next_module(kernel, window->time, &at))
        window_need_kernel_region(window, region);
}

void window_mention_kernel(Window *window) {
    window_need_kernel_region(window, kernel_code_image(window->tracker->kernel));
}

void window_learn_kernel(Window *window, uint64_t address) {
    KernelCode *kernel = window->tracker->kernel;

    window_need_kernel_image(window, kernel);
    window_need_kernel_region(window, kernel_code_find(kernel, address, window->time));
    symbol_picker_add_kernel(window->symbols, address, window->time);
    *window_seen_slot(window, address, window->kernel_version) =
        (SeenAddress){address, window->kernel_version};
}

static void window_put_mapping(Window *window, const Process *process, const Mapping *mapping) {
    RecordMmap mmap = {
        .start = mapping->start,
        .size = mapping->end - mapping->start,
        .offset = mapping->offset,
        .prot = PROT_READ | PROT_EXEC,
        .flags = MAP_PRIVATE,
        .path = "//anon",
    };

    if (mapping->binary) {
        mmap.build_id = *binary_build_id(mapping->binary);
        mmap.path = window_need_binary(window, binary_path(mapping->binary), &mmap.build_id, false);
    } else {
        BinaryUse use = process_describe_use(process, mapping);

        symbol_picker_expect_jit(window->symbols, process->image, &use);
    }
    window_put(window, &(Record){
                           .type = PERF_RECORD_MMAP2,
                           .misc = PERF_RECORD_MISC_USER,
                           .pid = process->pid,
                           .tid = process->pid,
                           .mmap = mmap,
                       });
}

bool window_learn_user(Window *window, Process *process, uint64_t address, uint64_t time) {
    const Mapping *mapping = process_find_mapping(process, address, time);
    if (!mapping)
        return false;

    WindowProcess *told = u64map_get_pointer(&window->processes, process->pid);
    if (u64map_get(&told->mappings, mapping->start) != mapping->since) {
        u64map_put(&told->mappings, mapping->start, mapping->since);
        window_put_mapping(window, process, mapping);
    }

    /* A JIT reuses its addresses, so those never count as seen. */
    if (!mapping->binary) {
        symbol_picker_add_jit(window->symbols, process->pid, process->image, address, window->time);
        return true;
    }
    symbol_picker_add(window->symbols, mapping->binary, address - mapping->start + mapping->offset);
    *window_seen_slot(window, address, process->version) = (SeenAddress){address, process->version};
    return true;
}

void window_prune(Window *window) {
    U64Map kept = {};

    if (window->processes.count <= 2 * window->n_processes_pruned)
        return;

    U64MAP_FOREACH(entry, &window->processes)
        if (process_table_find(&window->tracker->processes, (pid_t)entry->key))
            u64map_put_pointer(&kept, entry->key, entry->pointer);
        else
            window_process_free(entry->pointer);
    u64map_done(&window->processes);
    window->processes = kept;
    window->n_processes_pruned = kept.count;
}
