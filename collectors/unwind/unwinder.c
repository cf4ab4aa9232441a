#include "collectors/unwind/unwinder.h"

#include <sys/syscall.h>

#include "collectors/unwind/step.h"
#include "common/alloc.h"

#if defined(__x86_64__) || (defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
#define UNWIND_SUPPORTED true
#else
#define UNWIND_SUPPORTED false
#endif

/* The general registers and the program counter, which a sample holds in perf's order. */
#if UNWIND_ARM64
#define SAMPLED_REGISTERS ((UINT64_C(1) << 33) - 1)
#else
#define SAMPLED_REGISTERS UINT64_C(0xff01ff)
#endif

struct Unwinder {
    RowCache rows;
    UserStack stack;
    uint64_t marked[2 * UNWIND_FRAMES_MAX];
};

typedef struct Walk {
    RowCache *rows;
    UserStack *stack;
    Process *process;
    uint64_t time;
    bool has_signal;
} Walk;

/* The kernel's walk by frame pointers: the leaf, then the return address of each record. */
typedef struct Chain {
    const uint64_t *addresses;
    size_t n_addresses;
    uint64_t first_record;
} Chain;

bool unwinder_prepare_attr(struct perf_event_attr *attr) {
    if (!UNWIND_SUPPORTED)
        return false;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user = SAMPLED_REGISTERS;
    attr->sample_stack_user = STACK_COPY_SIZE;
    return true;
}

const char *unwind_end_name(UnwindEnd end) {
    static const char *const names[UNWIND_END_COUNT] = {
        [UNWIND_WHOLE] = "whole",
        [UNWIND_NO_USER] = "no-user",
        [UNWIND_COPY_ENDED] = "copy-ended",
        [UNWIND_TOO_DEEP] = "too-deep",
        [UNWIND_NO_RULE] = "no-rule",
        [UNWIND_UNSUPPORTED] = "unsupported",
        [UNWIND_UNKNOWN_CODE] = "unknown-code",
        [UNWIND_BAD_STACK] = "bad-stack",
        [UNWIND_COMPAT] = "compat",
        [UNWIND_STALE] = "stale",
        [UNWIND_NOT_TAKEN] = "not-taken",
        [UNWIND_SIGNAL] = "signal",
        [UNWIND_BEHIND] = "behind",
    };

    assert(end < UNWIND_END_COUNT);
    return names[end];
}

uint64_t unwind_code_mask(void) {
#if UNWIND_ARM64
    /* xpaclri clears the bits that would hold a signature, and does nothing on older CPUs. */
    register uint64_t lr __asm__("x30") = (UINT64_C(1) << 55) - 1;

    __asm__("hint #7" : "+r"(lr));
    return lr;
#else
    return UINT64_MAX;
#endif
}

Unwinder *unwinder_new(BinarySet *binaries) {
    return NEW(Unwinder, 1);
}

void unwinder_free(Unwinder *unwinder) {
    if (!unwinder)
        return;
    row_cache_done(&unwinder->rows);
    free(unwinder);
}

RowCache *unwinder_rows(Unwinder *unwinder) {
    return &unwinder->rows;
}

static inline bool stack_read(StackMemory *memory, uint64_t address, uint64_t *ret) {
    uint64_t offset = address - memory->start;

    if (offset >= memory->size || memory->size - offset < sizeof(*ret))
        return false;
    memcpy(ret, memory->bytes + offset, sizeof(*ret));
    return true;
}

static Walk walk_start(Unwinder *unwinder, Process *process, uint64_t time) {
    unwinder->stack.n_frames = 0;
    unwinder->rows.refused = false;
    return (Walk){&unwinder->rows, &unwinder->stack, process, time, false};
}

/* The only way into a stack. The leaf came from a register; any other address came from memory, and
 * has to prove that it is code. */
static UnwindEnd walk_add(Walk *walk, uint64_t address) {
    UserStack *stack = walk->stack;
    size_t n = stack->n_frames;

    if (n == UNWIND_FRAMES_MAX)
        return UNWIND_TOO_DEEP;

    const Mapping *mapping = n > 0 ? stack->mappings[n - 1] : nullptr;
    if (!mapping || address < mapping->start || address >= mapping->end)
        mapping = process_find_mapping(walk->process, address, walk->time);
    if (mapping || n == 0) {
        stack->addresses[n] = address;
        stack->mappings[n] = mapping;
        stack->n_frames++;
    }
    return mapping ? UNWIND_GOES_ON : UNWIND_UNKNOWN_CODE;
}

static const UnwindRow *walk_row(const Walk *walk, size_t frame, bool interrupted) {
    static const UnwindRow unreadable = {.kind = ROW_UNSUPPORTED};
    const Mapping *mapping = walk->stack->mappings[frame];
    uint64_t address = MAX(walk->stack->addresses[frame] - !interrupted, mapping->start);

    return row_cache_find(walk->rows, mapping, address, !interrupted) ?: &unreadable;
}

static const UnwindRow *walk_last_row(Walk *walk, bool interrupted) {
    const UnwindRow *row = walk_row(walk, walk->stack->n_frames - 1, interrupted);

    walk->has_signal |= row->kind == ROW_SIGNAL;
    return row;
}

static UnwindEnd walk_copy(Walk *walk, UnwindState *state, const StackCopy *copy) {
    for (;;) {
        UnwindEnd end = walk_add(walk, state->pc);

        if (end == UNWIND_GOES_ON)
            end = unwind_step(state, walk_last_row(walk, state->interrupted), copy);
        if (end != UNWIND_GOES_ON)
            return end;
    }
}

static bool row_has_record(const UnwindRow *row) {
    return row->kind == ROW_FRAME_POINTER || row->kind == ROW_SWITCH ||
           (row->kind == ROW_CFA && row->flags & ROW_HAS_RECORD);
}

/* The chain takes over where the copy ends, if it passed through this very frame, and for as long
 * as each function keeps a record. One that does not is missing its caller there. */
static UnwindEnd walk_chain(Walk *walk, const UnwindState *state, const StackCopy *copy,
                            Chain chain) {
    size_t next = 1;

    if (!state_knows(state, REGISTER_FP))
        return UNWIND_COPY_ENDED;
    for (uint64_t record = chain.first_record; record != state->registers[REGISTER_FP]; next++)
        if (next >= chain.n_addresses || !stack_read(copy, record, &record))
            return UNWIND_COPY_ENDED;

    for (bool interrupted = state->interrupted;; interrupted = false) {
        const UnwindRow *row = walk_last_row(walk, interrupted);

        if (row->kind == ROW_ENTRY)
            return UNWIND_WHOLE;
        if (!row_has_record(row) || next >= chain.n_addresses ||
            walk_add(walk, chain.addresses[next++] & state->code_mask) != UNWIND_GOES_ON)
            return UNWIND_COPY_ENDED;
    }
}

static UnwindEnd walk_addresses(Walk *walk, const uint64_t *addresses, size_t n) {
    UnwindEnd end = UNWIND_GOES_ON;

    for (size_t i = 0; i < n && end == UNWIND_GOES_ON; i++)
        end = walk_add(walk, addresses[i]);
    return end;
}

static Chain sample_user_chain(const RecordSample *sample) {
    for (size_t i = 0; i < sample->n_chain; i++)
        if (sample->chain[i] == (uint64_t)PERF_CONTEXT_USER)
            return (Chain){sample->chain + i + 1, sample->n_chain - i - 1, 0};
    return (Chain){};
}

static UnwindState sample_state(const uint64_t *regs) {
    UnwindState state = {.code_mask = unwind_code_mask(), .interrupted = true};

#if UNWIND_ARM64
    memcpy(state.registers, regs, sizeof(state.registers));
    state.pc = regs[REGISTERS_MAX];
    state.known = UINT32_MAX;
#else
    static const uint8_t order[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16};

    for (size_t i = 0; i < ELEMENTSOF(order); i++)
        state.registers[i] = regs[order[i]];
    state.pc = regs[8];
    state.known = UINT16_MAX;
#endif
    return state;
}

/* The other way to be in the kernel with no stack to copy is a fault on a new page of it. On x86
 * the number of the system call has been replaced by this result. */
static bool state_may_be_in_exec(const UnwindState *state) {
    return UNWIND_ARM64 ? state->registers[8] == SYS_execve || state->registers[8] == SYS_execveat
                        : state->registers[0] == (uint64_t)-ENOSYS;
}

static UnwindEnd walk_sample(Walk *walk, const Record *record) {
    const RecordSample *sample = &record->sample;
    Chain chain = sample_user_chain(sample);

    if (sample->regs_abi == PERF_SAMPLE_REGS_ABI_32) {
        walk_addresses(walk, chain.addresses, chain.n_addresses);
        return UNWIND_COMPAT;
    }
    if (sample->regs_abi != PERF_SAMPLE_REGS_ABI_64)
        return UNWIND_NO_USER;

    UnwindState state = sample_state(sample->regs);
    StackCopy copy = {state.registers[REGISTER_SP], sample->stack_size, sample->stack};

    /* In exit and exec, the registers outlive the address space that they belong to. */
    if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL &&
        copy.size == 0 &&
        (chain.n_addresses == 0 || state_may_be_in_exec(&state) ||
         !process_find_mapping(walk->process, state.pc, walk->time)))
        return UNWIND_NO_USER;

    chain.first_record = state.registers[REGISTER_FP];
    UnwindEnd end = walk_copy(walk, &state, &copy);
    return end == UNWIND_COPY_ENDED ? walk_chain(walk, &state, &copy, chain) : end;
}

static size_t walk_mark_signals(const Walk *walk, uint64_t *into) {
    bool interrupted = true;
    size_t n = 0;

    for (size_t i = 0; i < walk->stack->n_frames; i++) {
        bool trampoline = walk_row(walk, i, interrupted)->kind == ROW_SIGNAL;

        if (i > 0 && (interrupted || trampoline))
            into[n++] = PERF_CONTEXT_USER;
        into[n++] = walk->stack->addresses[i];
        interrupted = trampoline;
    }
    return n;
}

static const UserStack *walk_finish(const Walk *walk, Unwinder *unwinder, UnwindEnd end) {
    UserStack *stack = walk->stack;

    stack->end = end == UNWIND_UNSUPPORTED && walk->rows->refused ? UNWIND_BEHIND : end;
    stack->chain = walk->has_signal ? unwinder->marked : stack->addresses;
    stack->n_chain = walk->has_signal ? walk_mark_signals(walk, unwinder->marked) : stack->n_frames;
    return stack;
}

const UserStack *unwinder_walk(Unwinder *unwinder, Process *process, const Record *sample) {
    Walk walk = walk_start(unwinder, process, sample->time);

    return walk_finish(&walk, unwinder, walk_sample(&walk, sample));
}

static uint64_t walk_digest(const Walk *walk) {
    bool interrupted = true;
    uint64_t digest = 0;

    for (size_t i = 0; i < walk->stack->n_frames; i++) {
        const UnwindRow *row = walk_row(walk, i, interrupted);

        digest = row_digest(digest, row);
        interrupted = row->kind == ROW_SIGNAL;
    }
    return digest;
}

static UnwindEnd walk_started(Walk *walk, const StartedWalk *started) {
    /* If the mappings have changed but the same rules apply, they would give the same frames. */
    if (walk_addresses(walk, started->addresses, started->n_addresses) != UNWIND_GOES_ON ||
        (started->version != walk->process->version && started->digest != walk_digest(walk))) {
        walk->stack->n_frames = MIN(walk->stack->n_frames, 1);
        return UNWIND_STALE;
    }
    walk->has_signal = started->has_signal;
    if (started->end != UNWIND_GOES_ON)
        return started->end;

    UnwindState state = *started->state;
    return walk_copy(walk, &state, &started->copy);
}

const UserStack *unwinder_finish(Unwinder *unwinder, Process *process, uint64_t time,
                                 const StartedWalk *started) {
    Walk walk = walk_start(unwinder, process, time);

    return walk_finish(&walk, unwinder, walk_started(&walk, started));
}
