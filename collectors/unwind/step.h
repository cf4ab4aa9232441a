#pragma once

/* One step from a frame to its caller. The recorder and the BPF programs both compile this, each
 * with its own stack_read(). */

#include "collectors/unwind/row.h"
#include "collectors/unwind/unwind-end.h"
#include "collectors/unwind/unwind-state.h"

static inline bool stack_read(StackMemory *memory, uint64_t address, uint64_t *ret);

#define REGISTER_BIT(number) (1U << (number))

/* What a step finds out. The state changes only once all of it is known, so that a walk can be
 * taken up again where a read failed. */
typedef struct Caller {
    uint64_t pc, sp, fp, base;
    uint32_t known;
} Caller;

static inline bool state_knows(const UnwindState *state, uint32_t number) {
    return number < REGISTERS_MAX && (state->known & REGISTER_BIT(number));
}

static inline uint64_t state_register(const UnwindState *state, uint32_t number) {
    /* Left to itself the compiler drops the mask, which the BPF verifier has to see. */
    __asm__("" : "+r"(number));
    return state->registers[number % REGISTERS_MAX];
}

static inline UnwindEnd state_enter(UnwindState *state, const Caller *caller, RowKind by) {
    state->pc = caller->pc & state->code_mask;
    state->registers[REGISTER_SP] = caller->sp;
    state->registers[REGISTER_FP] = caller->fp;
    state->registers[REGISTER_BASE] = caller->base;
    state->known = caller->known;
    state->interrupted = by == ROW_SIGNAL;
    state->chained = by == ROW_FRAME_POINTER;
    return UNWIND_GOES_ON;
}

static inline UnwindEnd step_frame_pointer(UnwindState *state, RowKind kind, StackMemory *memory) {
    uint64_t fp = state->registers[REGISTER_FP];

    if (!state_knows(state, REGISTER_FP))
        return UNWIND_NO_RULE;

    /* Zero ends a chain of frame records. Elsewhere it is just what the register happens to hold.
     */
    if (fp == 0)
        return state->chained || kind == ROW_SWITCH ? UNWIND_WHOLE : UNWIND_NO_RULE;
    if (fp % 8 != 0 || (kind != ROW_SWITCH && fp < state->registers[REGISTER_SP]))
        return UNWIND_NO_RULE;

    /* On arm64 the record can lie anywhere in its frame, so `sp` is only a lower bound. */
    Caller caller = {
        .sp = fp + 16,
        .known = REGISTER_BIT(REGISTER_FP) | (UNWIND_ARM64 ? 0 : REGISTER_BIT(REGISTER_SP)),
    };
    if (!stack_read(memory, fp, &caller.fp) || !stack_read(memory, fp + 8, &caller.pc))
        return UNWIND_COPY_ENDED;

    state->ra_slot = fp + 8;
    return state_enter(state, &caller, kind);
}

/* Where the kernel's signal frame keeps the interrupted registers, from the stack pointer. */
#if UNWIND_ARM64
enum {
    SAVED_BASE = 464,
    SAVED_FP = 544,
    SAVED_LR = 552,
    SAVED_SP = 560,
    SAVED_PC = 568
};
#else
enum {
    SAVED_FP = 120,
    SAVED_BASE = 128,
    SAVED_SP = 160,
    SAVED_PC = 168,
    SAVED_LR = SAVED_PC
};
#endif

static inline UnwindEnd step_signal(UnwindState *state, StackMemory *memory) {
    uint64_t frame = state->registers[REGISTER_SP], lr;
    Caller caller = {
        .known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP) |
                 REGISTER_BIT(REGISTER_BASE) | REGISTER_BIT(REGISTER_LR),
    };

    if (!state_knows(state, REGISTER_SP))
        return UNWIND_NO_RULE;
    if (!stack_read(memory, frame + SAVED_PC, &caller.pc) ||
        !stack_read(memory, frame + SAVED_SP, &caller.sp) ||
        !stack_read(memory, frame + SAVED_FP, &caller.fp) ||
        !stack_read(memory, frame + SAVED_BASE, &caller.base) ||
        !stack_read(memory, frame + SAVED_LR, &lr))
        return UNWIND_COPY_ENDED;

    state->registers[REGISTER_LR] = lr;
    state->ra_slot = frame + SAVED_PC;
    return state_enter(state, &caller, ROW_SIGNAL);
}

static inline UnwindEnd find_cfa(const UnwindState *state, const UnwindRow *row,
                                 StackMemory *memory, uint64_t *ret) {
    uint64_t from = state_register(state, row->cfa_register);

    if (!state_knows(state, row->cfa_register)) {
        if (!(row->flags & ROW_HAS_RECORD) || !state_knows(state, REGISTER_FP))
            return UNWIND_NO_RULE;
        *ret = state->registers[REGISTER_FP] + 8 - row->ra;
    } else if (row->flags & ROW_CFA_STORED) {
        if (!stack_read(memory, from + row->stored.slot, ret))
            return UNWIND_COPY_ENDED;
        *ret += row->stored.addend;
    } else
        *ret = from + row->cfa_offset;
    return UNWIND_GOES_ON;
}

static inline bool restore_register(const UnwindState *state, uint32_t number, uint64_t from,
                                    int16_t slot, StackMemory *memory, uint64_t *ret,
                                    uint32_t *known) {
    if (slot == SLOT_LOST)
        return true;

    /* Compilers leave the rule standing after an epilogue has popped the register. */
    if (slot == SLOT_SAME || (state->interrupted && from + slot < state->registers[REGISTER_SP])) {
        *ret = state->registers[number];
        *known |= state->known & REGISTER_BIT(number);
        return true;
    }
    *known |= REGISTER_BIT(number);
    return stack_read(memory, from + slot, ret);
}

static inline UnwindEnd step_cfa(UnwindState *state, const UnwindRow *row, StackMemory *memory) {
    Caller caller = {.known = REGISTER_BIT(REGISTER_SP)};
    bool in_register = row->flags & ROW_RA_IN_REGISTER;

    UnwindEnd end = find_cfa(state, row, memory, &caller.sp);
    if (end != UNWIND_GOES_ON)
        return end;

    /* Only a leaf can do without stack, and only a stored CFA can lead to another one. */
    if (!(row->flags & ROW_CFA_STORED) && caller.sp < state->registers[REGISTER_SP] + !in_register)
        return UNWIND_BAD_STACK;

    uint64_t from = caller.sp + (in_register ? 0 : row->ra);
    if (in_register) {
        if (!state->interrupted || !state_knows(state, row->ra))
            return UNWIND_NO_RULE;
        caller.pc = state_register(state, row->ra);
    } else if (!stack_read(memory, from, &caller.pc))
        return UNWIND_COPY_ENDED;

    uint64_t slots = row->flags & ROW_SLOTS_FROM_FP ? state->registers[REGISTER_FP] : from;

    /* After `leave`, GCC's rules for a realigned frame count from what is the caller's by then. */
    bool left = (row->flags & (ROW_SLOTS_FROM_FP | ROW_CFA_STORED)) == ROW_SLOTS_FROM_FP &&
                slots >= caller.sp;
    if (!restore_register(state, REGISTER_FP, slots, left ? SLOT_SAME : row->fp, memory, &caller.fp,
                          &caller.known) ||
        !restore_register(state, REGISTER_BASE, slots, left ? SLOT_SAME : row->base, memory,
                          &caller.base, &caller.known))
        return UNWIND_COPY_ENDED;

    state->ra_slot = in_register ? 0 : from;
    return state_enter(state, &caller, ROW_CFA);
}

/* Moves the state to the caller and returns UNWIND_GOES_ON, or leaves it as it was. The new `pc` is
 * whatever the stack held: it is a frame only if it lies in an executable mapping. */
static inline UnwindEnd unwind_step(UnwindState *state, const UnwindRow *row, StackMemory *memory) {
    switch (row->kind) {
    case ROW_FRAME_POINTER:
    case ROW_SWITCH:
        return step_frame_pointer(state, row->kind, memory);
    case ROW_CFA:
        return step_cfa(state, row, memory);
    case ROW_SIGNAL:
        return step_signal(state, memory);
    case ROW_ENTRY:
        return UNWIND_WHOLE;
    default:
        return UNWIND_UNSUPPORTED;
    }
}
