#pragma once

/* Where a walk stands. A BPF program hands this to the recorder when it cannot go on itself. */

#include "collectors/unwind/row.h"

/* What each sample asks of the kernel. */
#define STACK_COPY_SIZE 32768

typedef struct UnwindState {
    uint64_t registers[REGISTERS_MAX];
    uint64_t pc;
    uint64_t code_mask;  /* takes the pointer authentication code off a return address */
    uint64_t ra_slot;    /* where `pc` was read from; 0 if it was in a register */
    uint32_t known;      /* a bit for each register that holds this frame's value */
    uint8_t interrupted; /* `pc` is the next instruction to run, and no return address */
    uint8_t chained;     /* reached by frame pointer */
} UnwindState;

typedef struct StackCopy {
    uint64_t start, size;
    const uint8_t *bytes;
} StackCopy;

#ifdef __bpf__
/* The block of the live stack that was read last. A call into the kernel costs more than the
 * bytes that it brings. */
typedef struct StackMemory {
    uint64_t start; /* 1 for none */
    uint64_t words[64];
} StackMemory;
#else
typedef const StackCopy StackMemory;
#endif

/* A call can be a function's last instruction, so its rule is that of the byte before. */
static inline uint64_t state_rule_address(const UnwindState *state) {
    return state->pc - !state->interrupted;
}
