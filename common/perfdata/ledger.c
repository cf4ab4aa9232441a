#include "common/perfdata/ledger.h"

#include "common/alloc.h"
#include "common/perfdata/path-names.h"

typedef struct Entry {
    const void *source;
    Record record;
    char *text; /* that the record points to */
} Entry;

typedef struct LedgerProcess {
    Record fork; /* of the main thread, if that is untold; otherwise its type is 0 */
    const void *fork_source;
    Entry *entries;
    size_t n_entries, n_told;
} LedgerProcess;

/* The kernel's image, a module or a BPF program that has been told. */
struct KernelRange {
    uint64_t start, size;
    BuildId build_id;
    char *name;
};

static char cgroup_told[] = "";

static void process_drop_entries(LedgerProcess *process, const void *source) {
    size_t n_kept = 0, n_told = 0;

    for (size_t i = 0; i < process->n_entries; i++)
        if (!source || process->entries[i].source == source)
            free(process->entries[i].text);
        else {
            n_told += i < process->n_told;
            process->entries[n_kept++] = process->entries[i];
        }
    process->n_entries = n_kept;
    process->n_told = n_told;
}

static void ledger_add_to_process(Ledger *ledger, const void *source, const Record *record) {
    LedgerProcess *process = u64map_get_pointer(&ledger->processes, record->pid);

    if (!process) {
        process = NEW(LedgerProcess, 1);
        u64map_put_pointer(&ledger->processes, record->pid, process);
    }

    /* This source starts afresh, but the others take for granted what they have said. */
    if (record->type == PERF_RECORD_FORK && record->pid == record->tid) {
        process_drop_entries(process, source);
        process->fork = *record;
        process->fork_source = source;
        process->n_told = 0;
        return;
    }

    Entry *entry = ARRAY_APPEND(process->entries, process->n_entries);
    *entry = (Entry){.source = source, .record = *record};
    if (record->type == PERF_RECORD_COMM)
        entry->record.comm = entry->text = xstrdup(record->comm);
    else if (record->type == PERF_RECORD_MMAP2)
        entry->record.mmap.path = entry->text = xstrdup(record->mmap.path);
}

/* perf would keep both of two ranges that overlap, so the older one is withdrawn first. */
static void ledger_withdraw_kernel(Ledger *ledger, uint64_t start, uint64_t size) {
    for (size_t i = ledger->n_kernel; i-- > 0;) {
        KernelRange *range = &ledger->kernel[i];

        if (range->start - start >= size && start - range->start >= range->size)
            continue;

        ledger->emit(ledger->userdata,
                     &(Record){.type = PERF_RECORD_KSYMBOL,
                               .ksymbol = {.address = range->start,
                                           .flags = PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
                                           .name = ""}});
        free(range->name);
        *range = ledger->kernel[--ledger->n_kernel];
    }
}

static void ledger_add_kernel(Ledger *ledger, const Record *record, KernelRange range,
                              const char *name) {
    for (size_t i = 0; i < ledger->n_kernel; i++) {
        const KernelRange *told = &ledger->kernel[i];

        if (told->start == range.start && told->size == range.size && streq(told->name, name) &&
            build_id_equal(&told->build_id, &range.build_id))
            return;
    }

    ledger_withdraw_kernel(ledger, range.start, range.size);
    range.name = xstrdup(name);
    *ARRAY_APPEND(ledger->kernel, ledger->n_kernel) = range;
    ledger->emit(ledger->userdata, record);
}

bool ledger_add(Ledger *ledger, const void *source, const Record *record) {
    const RecordMmap *mmap = &record->mmap;

    switch (record->type) {
    case PERF_RECORD_MMAP2:
        if (record->pid == UINT32_MAX)
            ledger_add_kernel(ledger, record,
                              (KernelRange){mmap->start, mmap->size, mmap->build_id, nullptr},
                              path_names_plain(mmap->path));
        else
            ledger_add_to_process(ledger, source, record);
        return true;
    case PERF_RECORD_FORK:
    case PERF_RECORD_COMM:
        ledger_add_to_process(ledger, source, record);
        return true;
    case PERF_RECORD_KSYMBOL:
        if (record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
            ledger_withdraw_kernel(ledger, record->ksymbol.address, 1);
        else
            ledger_add_kernel(
                ledger, record,
                (KernelRange){.start = record->ksymbol.address, .size = record->ksymbol.size},
                record->ksymbol.name);
        return true;
    case PERF_RECORD_CGROUP:
        if (!u64map_get(&ledger->cgroups, record->cgroup.id))
            u64map_put_pointer(&ledger->cgroups, record->cgroup.id, xstrdup(record->cgroup.path));
        return true;
    default:
        return false;
    }
}

void ledger_settle(Ledger *ledger, const Record *sample) {
    LedgerProcess *process = u64map_get_pointer(&ledger->processes, sample->pid);
    char *cgroup = u64map_get_pointer(&ledger->cgroups, sample->sample.cgroup);

    if (cgroup && cgroup != cgroup_told) {
        ledger->emit(ledger->userdata, &(Record){.type = PERF_RECORD_CGROUP,
                                                 .cgroup = {sample->sample.cgroup, cgroup}});
        u64map_put_pointer(&ledger->cgroups, sample->sample.cgroup, cgroup_told);
        free(cgroup);
    }
    if (!process)
        return;

    if (process->fork.type != 0) {
        ledger->emit(ledger->userdata, &process->fork);
        process->fork.type = 0;
    }
    while (process->n_told < process->n_entries)
        ledger->emit(ledger->userdata, &process->entries[process->n_told++].record);
}

/* nullptr stands for every source. */
void ledger_forget(Ledger *ledger, const void *source) {
    U64Map kept = {};

    U64MAP_FOREACH(entry, &ledger->processes) {
        LedgerProcess *process = entry->pointer;

        process_drop_entries(process, source);
        if (process->n_entries > 0 ||
            (source && process->fork.type && process->fork_source != source))
            u64map_put_pointer(&kept, entry->key, process);
        else {
            free(process->entries);
            free(process);
        }
    }
    u64map_done(&ledger->processes);
    ledger->processes = kept;
}

void ledger_done(Ledger *ledger) {
    ledger_forget(ledger, nullptr);

    U64MAP_FOREACH(entry, &ledger->cgroups)
        if (entry->pointer != cgroup_told)
            free(entry->pointer);
    u64map_done(&ledger->cgroups);

    for (size_t i = 0; i < ledger->n_kernel; i++)
        free(ledger->kernel[i].name);
    free(ledger->kernel);
}
