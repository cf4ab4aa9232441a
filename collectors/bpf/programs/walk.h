#pragma once

/* Walks the current task's user stack into a message, as far as the known code allows. Functions
 * that are not static are verified once, by themselves, which keeps loading quick. */

#include "collectors/bpf/programs/kernel-types.h"
#include "collectors/unwind/step.h"

/* Tracing helpers are only offered to programs that declare a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile ProgramSettings settings SEC(".rodata.settings");

/* The recorder puts its own in place of these three. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
} known_processes SEC(".maps"), known_chunks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
} known_rows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
} outlets SEC(".maps");

#define RA_SLOTS 16
#define PID_LEVELS_MAX 8

/* With the frames and the kernel's chain, this much stack still fits a record's 16-bit size. */
#define COPY_PAGES 13

/* A large frame can have pages that were never touched. More in a row are past the stack's end. */
#define COPY_HOLE_MAX (4 * COPY_PAGE_SIZE)

/* A walk that got no further is begun again by the recorder, whose rules are never stale. */
#define SHALLOW_STACK_MAX (STACK_COPY_SIZE - 8192)

typedef struct Scratch {
    UnwindState state;
    UnwindRow row;
    StackMemory memory;
    uint64_t ra_slots[RA_SLOTS]; /* where the first return addresses were */

    Message message;
    uint64_t words[UNWIND_FRAMES_MAX + (sizeof(UnwindState) + COPY_PAGES * COPY_PAGE_SIZE) / 8];
} Scratch;

/* One for each CPU. They are too large for a per-CPU array. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, uint32_t);
    __type(value, Scratch);
} scratches SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << ROW_MEMO_BITS);
    __type(key, uint32_t);
    __type(value, RowMemo);
} row_memos SEC(".maps");

static inline void *map_first(void *map) {
    return bpf_map_lookup_elem(map, &(uint32_t){0});
}

static inline Scratch *cpu_scratch(void) {
    return bpf_map_lookup_elem(&scratches, &(uint32_t){bpf_get_smp_processor_id()});
}

/* For the verifier, which has to see a check on the very register that is used. */
static __always_inline uint64_t at_most(uint64_t value, uint64_t limit) {
    barrier_var(value);
    if (value > limit)
        value = limit;
    barrier_var(value);
    return value;
}

/* Inlined in a step's dozen places, its spilled registers would take half of BPF's 512-byte stack.
 */
static __noinline const uint64_t *stack_word(StackMemory *memory, uint64_t address) {
    uint64_t offset = address & (sizeof(memory->words) - sizeof(uint64_t)),
             start = address - offset;

    /* An unaligned slot is left to the recorder. */
    if (start % sizeof(uint64_t) != 0)
        return nullptr;
    if (memory->start != start) {
        memory->start = 1;
        if (bpf_probe_read_user(memory->words, sizeof(memory->words), (const void *)start) != 0)
            return nullptr;
        memory->start = start;
    }
    return (const uint64_t *)((const char *)memory->words + offset);
}

static inline bool stack_read(StackMemory *memory, uint64_t address, uint64_t *ret) {
    const uint64_t *word = stack_word(memory, address);

    if (word)
        *ret = *word;
    return word;
}

/* The id that the recorder knows the task by; 0 if it cannot see it. */
static inline uint32_t task_tid(struct task_struct *task) {
    if (!settings.pid_namespace)
        return task->pid;

    struct pid *pid = task->thread_pid;
    const char *numbers = (const char *)pid + bpf_core_field_offset(struct pid, numbers);
    for (unsigned level = 1; level < PID_LEVELS_MAX && level <= pid->level; level++) {
        struct upid *id = (void *)(numbers + level * bpf_core_type_size(struct upid));

        if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(id, nr);
    }
    return 0;
}

static inline uint32_t task_pid(struct task_struct *task) {
    return settings.pid_namespace ? task_tid(task->group_leader) : (uint32_t)task->tgid;
}

static inline uint64_t task_cgroup(const struct task_struct *task) {
    return task->cgroups->dfl_cgrp->kn->id;
}

static inline bool task_has_user_stack(const struct task_struct *task) {
    return !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING));
}

static inline const struct pt_regs *task_registers(struct task_struct *task) {
    return (const struct pt_regs *)bpf_task_pt_regs(task);
}

#if UNWIND_ARM64
static inline uint64_t registers_pc(const struct pt_regs *regs) {
    return regs->pc;
}

static inline bool registers_are_compat(const struct pt_regs *regs) {
    return regs->pstate & 0x10;
}

static inline void state_load(UnwindState *state, const struct pt_regs *regs) {
    bpf_probe_read_kernel(state->registers, sizeof(state->registers), regs);
    state->known = UINT32_MAX;
}
#else
static inline uint64_t registers_pc(const struct pt_regs *regs) {
    return regs->ip;
}

static inline bool registers_are_compat(const struct pt_regs *regs) {
    return regs->cs != 0x33;
}

/* Kept out of its callers' frames, which the walk piles on. */
static __noinline void state_load(UnwindState *state, const struct pt_regs *regs) {
    const uint64_t values[] = {regs->ax,  regs->dx,  regs->cx,  regs->bx, regs->si,  regs->di,
                               regs->bp,  regs->sp,  regs->r8,  regs->r9, regs->r10, regs->r11,
                               regs->r12, regs->r13, regs->r14, regs->r15};

    __builtin_memcpy(state->registers, values, sizeof(values));
    state->known = UINT16_MAX;
}
#endif

static inline void walk_reset(Scratch *scratch, const struct pt_regs *regs) {
    UnwindState *state = &scratch->state;

    state_load(state, regs);
    state->pc = registers_pc(regs);
    state->code_mask = settings.code_mask;
    state->ra_slot = 0;
    state->interrupted = true;
    state->chained = false;
    scratch->memory.start = 1;

    scratch->message.digest = scratch->message.n_frames = scratch->message.copy_size = 0;
    scratch->message.has_signal = false;
    scratch->message.end = UNWIND_GOES_ON;
    __builtin_memset(scratch->ra_slots, 0, sizeof(scratch->ra_slots));
}

/* The key of the chunk that holds the address; 0 for anonymous code, and -1 if it is unknown. */
__noinline int64_t find_chunk_key(const KnownProcess *process, uint64_t address) {
    for (uint64_t i = 0; process && i < KNOWN_MAPPINGS_MAX && i < process->n_mappings; i++) {
        const KnownMapping *mapping = &process->mappings[i];

        if (address - mapping->start < mapping->end - mapping->start)
            return mapping->first_key
                       ? (int64_t)(mapping->first_key + ((address - mapping->start) >> CHUNK_BITS))
                       : 0;
    }
    return -1;
}

__noinline int find_row(uint64_t key, uint64_t offset, UnwindRow *ret) {
    const KnownChunk *chunk = bpf_map_lookup_elem(&known_chunks, &key);

    if (!chunk || !ret)
        return false;

    uint32_t at = chunk->first_row, n = chunk->n_rows;
    const UnwindRow *row;
    for (unsigned i = 0; i < CHUNK_BITS && n > 1; i++, n -= n / 2) {
        row = bpf_map_lookup_elem(&known_rows, &(uint32_t){at + n / 2});
        if (!row)
            return false;

        /* Arithmetic in place of a branch, each of which doubles the verifier's work. */
        int64_t beyond = (int64_t)(offset - row->start);
        barrier_var(beyond);
        beyond >>= 63;
        barrier_var(beyond);
        at += (n / 2) & ~beyond;
    }

    row = bpf_map_lookup_elem(&known_rows, &at);
    if (row)
        *ret = *row;
    return row != nullptr;
}

__noinline int recall_row(uint64_t key, uint64_t offset, UnwindRow *ret) {
    uint64_t id = row_memo_id(key, offset);
    RowMemo *memo = bpf_map_lookup_elem(&row_memos, &(uint32_t){row_memo_index(id)});

    if (!memo || !ret)
        return false;

    *ret = memo->row;
    barrier();
    if (memo->check == row_digest(id, ret))
        return true;
    if (!find_row(key, offset, ret))
        return false;

    memo->row = *ret;
    memo->check = row_digest(id, ret);
    return true;
}

__noinline int take_step(Scratch *scratch) {
    return scratch ? unwind_step(&scratch->state, &scratch->row, &scratch->memory)
                   : UNWIND_BAD_STACK;
}

/* Adds a frame if its rule leads on or ends the stack, and returns whether to stop. Anything else
 * might be the doing of stale rules, so it is left for the recorder to try again. */
__noinline int walk_frame(Scratch *scratch, const KnownProcess *process) {
    if (!scratch)
        return true;

    Message *message = &scratch->message;
    uint64_t n = message->n_frames, pc = scratch->state.pc;
    uint64_t address = state_rule_address(&scratch->state);
    int64_t key = find_chunk_key(process, address);

    if (key < 0)
        return true;
    if (n >= UNWIND_FRAMES_MAX) {
        message->end = UNWIND_TOO_DEEP;
        return true;
    }
    if (key == 0)
        scratch->row = (UnwindRow){.kind = ROW_FRAME_POINTER};
    else if (!(n == 0 ? find_row(key, address % CHUNK_SIZE, &scratch->row)
                      : recall_row(key, address % CHUNK_SIZE, &scratch->row)))
        return true;

    /* JIT code without frame pointers would otherwise cost a copy at every sample, for nothing. */
    int end = take_step(scratch);
    if (end != UNWIND_GOES_ON && end != UNWIND_WHOLE && (end != UNWIND_NO_RULE || key != 0))
        return true;

    scratch->words[at_most(n, UNWIND_FRAMES_MAX)] = pc;
    if (n < RA_SLOTS)
        scratch->ra_slots[at_most(n, RA_SLOTS - 1)] = scratch->state.ra_slot;
    message->n_frames = n + 1;
    message->digest = row_digest(message->digest, &scratch->row);
    message->has_signal |= scratch->state.interrupted;
    message->end = end;
    return end != UNWIND_GOES_ON;
}

typedef struct Walk {
    Scratch *scratch;
    const KnownProcess *process;
} Walk;

static long walk_next(uint32_t index, Walk *walk) {
    return at_most(walk_frame(walk->scratch, walk->process), 1);
}

/* Returns false if the walk is best begun again from a copy, and then leaves it at its start. */
static inline bool walk_stack(Scratch *scratch, struct task_struct *task) {
    const struct pt_regs *regs = task_registers(task);
    const KnownProcess *process =
        bpf_map_lookup_elem(&known_processes, &(uint32_t){task_pid(task)});

    walk_reset(scratch, regs);
    if (!process)
        return false;

    scratch->message.version = process->version;
    bpf_loop(UNWIND_FRAMES_MAX + 1, walk_next, &(Walk){scratch, process}, 0);

    /* The entry's memory was used again meanwhile: have the recorder check every rule. */
    if (scratch->message.version != process->version)
        scratch->message.version = 0;

    if (scratch->message.end != UNWIND_GOES_ON ||
        scratch->state.registers[REGISTER_SP] - regs->sp > SHALLOW_STACK_MAX)
        return true;
    walk_reset(scratch, regs);
    return false;
}

/* Adds what the recorder needs to finish the walk, and returns the message's whole size. `other` is
 * the stack's owner, unless that is the current task. */
static __always_inline uint64_t message_finish(Scratch *scratch, struct task_struct *other,
                                               uint64_t n_pages) {
    Message *message = &scratch->message;
    uint64_t n = at_most(message->n_frames, UNWIND_FRAMES_MAX);
    uint64_t size = sizeof(Message) + n * sizeof(uint64_t);

    if (message->end == UNWIND_GOES_ON) {
        char *to = (char *)&scratch->words[n];
        uint64_t from = scratch->state.registers[REGISTER_SP] & -(uint64_t)COPY_PAGE_SIZE;
        uint64_t copied = 0;

        bpf_probe_read_kernel(to, sizeof(UnwindState), &scratch->state);
        to += sizeof(UnwindState);

        /* A page that cannot be read becomes zeros. */
        for (uint64_t at = 0; at < n_pages * COPY_PAGE_SIZE && at <= copied + COPY_HOLE_MAX;
             at += COPY_PAGE_SIZE) {
            const void *page = (const void *)(from + at);

            if ((other ? bpf_copy_from_user_task(to + at, COPY_PAGE_SIZE, page, other, 0)
                       : bpf_probe_read_user(to + at, COPY_PAGE_SIZE, page)) == 0)
                copied = at + COPY_PAGE_SIZE;
        }
        message->copy_size = copied;
        size += sizeof(UnwindState) + copied;
    }
    return at_most(size, sizeof(Message) + sizeof(scratch->words));
}

/* The kernel puts the size in front itself, which leaves the rest aligned. */
static inline bool message_send(void *context, Message *message, uint64_t size, uint64_t outlet) {
    return bpf_perf_event_output(context, &outlets, outlet, &message->kind,
                                 size - sizeof(message->size)) == 0;
}
