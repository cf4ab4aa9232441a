#pragma once

/* The rule that leads from a frame to its caller, for a run of instructions. Rows are made for one
 * chunk of a file at a time; the first starts at 0 and each holds until the next. BPF programs
 * include this too. */

#include <stdint.h>

/* Registers go by their DWARF numbers. BASE is the one that the dynamic linker keeps a frame in
 * while it realigns the stack. */
#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define UNWIND_ARM64 1
enum {
    REGISTER_BASE = 19,
    REGISTER_FP = 29,
    REGISTER_LR = 30,
    REGISTER_SP = 31
};
#else
#define UNWIND_ARM64 0
enum {
    REGISTER_BASE = 3,
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_LR = 16
};
#endif
#define REGISTERS_MAX 32

#define CHUNK_BITS 12
#define CHUNK_SIZE (1U << CHUNK_BITS)

typedef enum RowKind {
    ROW_FRAME_POINTER, /* no table covers this code */
    ROW_SWITCH,        /* a frame pointer that may lead to another stack */
    ROW_CFA,
    ROW_SIGNAL, /* the trampoline that a signal handler returns to */
    ROW_ENTRY,  /* has no caller */
    ROW_UNSUPPORTED,
} RowKind;

enum {
    ROW_CFA_STORED = 1 << 0,     /* CFA = *(register + stored.slot) + stored.addend */
    ROW_RA_IN_REGISTER = 1 << 1, /* `ra` is a register's number */
    ROW_SLOTS_FROM_FP = 1 << 2,  /* `fp` and `base` count from the frame pointer */
    ROW_HAS_RECORD = 1 << 3,     /* the frame pointer points at the caller's, and at the RA */
    ROW_MAY_LAND = 1 << 4,       /* it saves what a jump to an exception's handler would set */
};

#define SLOT_SAME INT16_MIN
#define SLOT_LOST (INT16_MIN + 1)

typedef struct UnwindRow {
    uint16_t start : CHUNK_BITS;
    uint16_t kind : 4;
    uint8_t flags;

    /* The canonical frame address: the caller's stack pointer. */
    uint8_t cfa_register;
    union {
        int32_t cfa_offset;
        struct {
            int16_t slot, addend;
        } stored;
    };

    int32_t ra;       /* where the return address is saved, from the CFA */
    int16_t fp, base; /* where these are saved, from the return address, or else from the CFA */
} UnwindRow;

/* Folds in the rule alone, and not where it starts. */
static inline uint64_t row_digest(uint64_t digest, const UnwindRow *row) {
    uint64_t words[2];
    UnwindRow rule = *row;

    rule.start = 0;
    __builtin_memcpy(words, &rule, sizeof(words));
    digest = (digest ^ digest >> 29 ^ words[0]) * UINT64_C(0x9e3779b97f4a7c15);
    return (digest ^ digest >> 29 ^ words[1]) * UINT64_C(0x9e3779b97f4a7c15);
}

/* The rules of recent return addresses. A sample finds the caches cold, and here a frame costs one
 * miss where a search costs five. The check covers the row too, so CPUs can share these unlocked.
 */
typedef struct RowMemo {
    UnwindRow row;
    uint64_t check;
    uint64_t padding; /* to stay within a cache line */
} RowMemo;

#define ROW_MEMO_BITS 13

static inline uint64_t row_memo_id(uint64_t chunk_key, uint64_t address) {
    return (chunk_key * UINT64_C(0xff51afd7ed558ccd) + address % CHUNK_SIZE + 1) *
           UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint32_t row_memo_index(uint64_t id) {
    return id >> (64 - ROW_MEMO_BITS);
}
