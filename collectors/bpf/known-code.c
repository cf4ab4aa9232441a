#include "collectors/bpf/known-code.h"

#include <sys/mman.h>

#include "collectors/bpf/program.h"
#include "common/alloc.h"

/* A chunk is dropped this long before its rows are overwritten: a program may just have found it.
 */
#define ROWS_KEPT_FREE (KNOWN_ROWS_MAX / 8)

#define ROWS_SIZE (KNOWN_ROWS_MAX * sizeof(UnwindRow))
#define SWEEP_AFTER_PROCESSES 64

typedef struct ToldChunk {
    uint64_t key, first_row;
} ToldChunk;

KnownCode *known_code_new(Unwinder *unwinder, const ProcessTable *table) {
    KnownCode *known = NEW(KnownCode, 1);

    known->unwinder = unwinder;
    known->table = table;
    known->processes_fd = known->chunks_fd = known->rows_fd = -1;
    return known;
}

static void known_code_close(KnownCode *known) {
    closep(&known->processes_fd);
    closep(&known->chunks_fd);
    closep(&known->rows_fd);
    if (known->rows)
        munmap(TAKE_PTR(known->rows), ROWS_SIZE);
}

void known_code_free(KnownCode *known) {
    if (!known)
        return;
    known_code_close(known);
    u64map_done(&known->processes);
    u64map_done(&known->chunks);
    free(known->told);
    free(known);
}

int known_code_open(KnownCode *known, Error *error) {
    LIBBPF_OPTS(bpf_map_create_opts, growing, .map_flags = BPF_F_NO_PREALLOC);
    LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);

    if (known_code_is_open(known))
        return 0;

    int r = known->processes_fd =
        bpf_map_create(BPF_MAP_TYPE_HASH, "tacho_processes", sizeof(uint32_t), sizeof(KnownProcess),
                       KNOWN_PROCESSES_MAX, &growing);
    if (r >= 0)
        r = known->chunks_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "tacho_chunks", sizeof(uint64_t),
                                              sizeof(KnownChunk), KNOWN_CHUNKS_MAX, nullptr);
    if (r >= 0)
        r = known->rows_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "tacho_rows", sizeof(uint32_t),
                                            sizeof(UnwindRow), KNOWN_ROWS_MAX, &mappable);
    if (r >= 0) {
        void *rows =
            mmap(nullptr, ROWS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, known->rows_fd, 0);

        r = rows == MAP_FAILED ? negative_errno() : 0;
        known->rows = r < 0 ? nullptr : rows;
    }
    if (r < 0) {
        known_code_close(known);
        return programs_explain(r, error);
    }

    known->told = NEW(ToldChunk, KNOWN_CHUNKS_MAX);
    return 0;
}

/* Returns where `n` rows can go, counting on past the array's end as it is used again and again. */
static uint64_t known_code_make_room(KnownCode *known, size_t n) {
    if (known->next_row % KNOWN_ROWS_MAX + n > (size_t)KNOWN_ROWS_MAX)
        known->next_row = ALIGN_TO(known->next_row, (uint64_t)KNOWN_ROWS_MAX);

    for (; known->n_dropped < known->n_told; known->n_dropped++) {
        const ToldChunk *oldest = &known->told[known->n_dropped % KNOWN_CHUNKS_MAX];

        if (known->n_told - known->n_dropped < KNOWN_CHUNKS_MAX &&
            known->next_row + n - oldest->first_row <= KNOWN_ROWS_MAX - ROWS_KEPT_FREE)
            break;
        bpf_map_delete_elem(known->chunks_fd, &oldest->key);
        u64map_remove(&known->chunks, oldest->key);
    }
    return TAKE_VALUE(known->next_row, known->next_row + n);
}

static void known_code_tell_chunk(KnownCode *known, const Mapping *mapping, uint64_t address) {
    uint64_t key = mapping_chunk_key(mapping, address);

    if (key == 0 || u64map_get(&known->chunks, key))
        return;

    const RowChunk *rows = row_cache_get(unwinder_rows(known->unwinder), mapping, address);
    if (!rows)
        return;

    uint64_t first = known_code_make_room(known, rows->n_rows);
    KnownChunk chunk = {first % KNOWN_ROWS_MAX, rows->n_rows};

    memcpy(known->rows + chunk.first_row, rows->rows, chunk.n_rows * sizeof(UnwindRow));
    if (bpf_map_update_elem(known->chunks_fd, &key, &chunk, BPF_ANY) < 0)
        return;

    known->told[known->n_told++ % KNOWN_CHUNKS_MAX] = (ToldChunk){key, first};
    u64map_put(&known->chunks, key, true);
}

/* Drops the processes that have exited, and others too if that leaves too little room. */
static void known_code_sweep(KnownCode *known) {
    _cleanup_(u64map_done) U64Map all = TAKE_STRUCT(known->processes);

    U64MAP_FOREACH(entry, &all)
        if (process_table_find(known->table, (pid_t)entry->key) &&
            known->processes.count < KNOWN_PROCESSES_MAX - 2 * SWEEP_AFTER_PROCESSES)
            u64map_put(&known->processes, entry->key, entry->value);
        else
            bpf_map_delete_elem(known->processes_fd, &(uint32_t){entry->key});
    known->n_processes_swept = known->processes.count;
}

static void known_process_add(KnownProcess *told, const Mapping *mapping) {
    KnownMapping added = {mapping->start, mapping->end, mapping_chunk_key(mapping, mapping->start)};

    for (size_t i = 0; i < told->n_mappings; i++) {
        KnownMapping *present = &told->mappings[i];

        /* A JIT compiler's many small regions mostly adjoin. */
        if (present->end == added.start && present->first_key == 0 && added.first_key == 0)
            present->end = added.end;
        if (present->start <= added.start && added.end <= present->end)
            return;
    }
    if (told->n_mappings < KNOWN_MAPPINGS_MAX)
        told->mappings[told->n_mappings++] = added;
}

/* Files that no sample has touched are left out: telling of them would mean opening them. */
static void known_process_fill(KnownProcess *told, const Process *process) {
    for (size_t i = 0; i < process->n_mappings && told->n_mappings < KNOWN_MAPPINGS_MAX; i++)
        if (!process->mappings[i].binary || process->mappings[i].identified)
            known_process_add(told, &process->mappings[i]);
}

static void known_code_tell_process(KnownCode *known, const Process *process,
                                    const UserStack *stack) {
    KnownProcess told = {.version = process->version};

    /* If not all fit, those of this stack go first. */
    known_process_fill(&told, process);
    if (told.n_mappings == KNOWN_MAPPINGS_MAX) {
        told.n_mappings = 0;
        for (size_t i = 0; i < stack->n_frames; i++)
            known_process_add(&told, stack->mappings[i]);
        known_process_fill(&told, process);
    }

    uint64_t digest = told.version;
    for (size_t i = 0; i < told.n_mappings; i++)
        digest = u64_hash(digest) + told.mappings[i].start;
    digest = u64_hash(digest) ?: 1;
    if (u64map_get(&known->processes, process->pid) == digest)
        return;

    if (known->processes.count >= known->n_processes_swept + SWEEP_AFTER_PROCESSES)
        known_code_sweep(known);
    if (bpf_map_update_elem(known->processes_fd, &process->pid, &told, BPF_ANY) == 0)
        u64map_put(&known->processes, process->pid, digest);
}

void known_code_learn(KnownCode *known, const Process *process, const UserStack *stack) {
    if (stack->n_frames == 0 || !stack->mappings[0] || stack->end == UNWIND_COMPAT)
        return;

    /* Which of the two addresses a rule was looked up at matters only at the start of a chunk. */
    for (size_t i = 0; i < stack->n_frames; i++) {
        const Mapping *mapping = stack->mappings[i];
        uint64_t address = stack->addresses[i];

        known_code_tell_chunk(known, mapping, address);
        if (address % CHUNK_SIZE == 0 && address > mapping->start)
            known_code_tell_chunk(known, mapping, address - 1);
    }
    known_code_tell_process(known, process, stack);
}

const UserStack *known_code_finish(KnownCode *known, Process *process, uint64_t time,
                                   const Message *message) {
    StartedWalk started = {
        .version = message->version,
        .digest = message->digest,
        .addresses = message_frames(message),
        .n_addresses = message->n_frames,
        .has_signal = message->has_signal,
        .end = message->end,
    };

    if (started.end == UNWIND_GOES_ON) {
        started.state = (const UnwindState *)(started.addresses + started.n_addresses);
        started.copy = (StackCopy){
            .start = started.state->registers[REGISTER_SP] & -(uint64_t)COPY_PAGE_SIZE,
            .size = message->copy_size,
            .bytes = (const uint8_t *)(started.state + 1),
        };
    }

    const UserStack *stack = unwinder_finish(known->unwinder, process, time, &started);
    if (started.end == UNWIND_GOES_ON || started.version != process->version)
        known_code_learn(known, process, stack);
    return stack;
}
