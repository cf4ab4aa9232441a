#include "collectors/unwind/torn-code.h"

/* These functions are small, and a rule that covers more is not theirs. */
#define RULE_SIZE_MAX (2 * KIB)

/* From the call of the debuggers' hook back to the call that copies the registers. */
#define COPYING_BEFORE_HOOK 28

#if UNWIND_ARM64
#define CALL_ALIGNMENT 4
#define BRANCH_MARK "\x5f\x24\x03\xd5"
#define NOP "\x1f\x20\x03\xd5"
#define RETURN "\xc0\x03\x5f\xd6"
#else
#define CALL_ALIGNMENT 1
#define BRANCH_MARK "\xf3\x0f\x1e\xfa"
#define NOP "\x90"
#define RETURN "\xc3"
#endif

#define ARM64_RELOAD_RECORD "\xfd\x7b\x40\xa9"        /* ldp x29, x30, [sp] */
#define ARM64_LAND "\xff\x63\x24\x8b"                 /* add sp, sp, x4 */
#define X86_LAND "\x48\x89\xcc"                       /* mov %rcx, %rsp */
#define X86_SWAP_STACK "\x48\x8b\xa2\xa0\x00\x00\x00" /* mov 0xa0(%rdx), %rsp */

#define CODE(text) text, sizeof(text) - 1

static bool code_take(Cursor *code, const char *bytes, size_t size) {
    return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size);
}

/* The offset of these bytes, or the end. */
static size_t code_find(Cursor code, const char *bytes, size_t size) {
    const uint8_t *found = memmem(code.at, code.left, bytes, size);

    return found ? (size_t)(found - code.at) : code.left;
}

/* Such a function is a return, perhaps after a mark for indirect branches and a probe's nop. */
static bool code_calls_empty_function(Cursor code, Cursor file) {
    uint64_t offset = code.at - file.at;

    if (UNWIND_ARM64) {
        uint32_t instruction = cursor_u32(&code);

        if (instruction >> 26 != 0x25)
            return false;
        offset += (int32_t)(instruction << 6) >> 4;
    } else if (cursor_u8(&code) == 0xe8)
        offset += 5 + (int64_t)(int32_t)cursor_u32(&code);
    else
        return false;

    cursor_take(&file, MIN(offset, file.left));
    code_take(&file, CODE(BRANCH_MARK));
    code_take(&file, CODE(NOP));
    return !code.overrun && code_take(&file, CODE(RETURN));
}

/* To land, libgcc copies the handler's registers over those that it has saved, calls an empty hook
 * for debuggers, and runs its epilogue. On arm64 that epilogue can come earlier in the code. */
static size_t find_landing(Cursor code, Cursor file) {
    size_t sound = UNWIND_ARM64 ? code_find(code, CODE(ARM64_RELOAD_RECORD)) : code.left;

    for (size_t at = 0; at < sound; at += CALL_ALIGNMENT)
        if (code_calls_empty_function((Cursor){.at = code.at + at, .left = code.left - at}, file))
            return at - MIN(at, COPYING_BEFORE_HOOK);
    return sound;
}

/* On x86 a landing ends with the move, a pop and a jump, each under a rule of its own. Their return
 * address is the handler, which follows no call. */
static bool is_end_of_landing(Cursor code, Cursor file) {
    size_t size = sizeof(X86_LAND) - 1, before = MIN((size_t)(code.at - file.at), size + 1);
    Cursor near = {.at = code.at - before, .left = before + MIN(code.left, size)};

    return code_find(near, CODE(X86_LAND)) < near.left;
}

/* The end of a landing on arm64, and the middle of glibc's swapcontext() on x86. */
static size_t find_stack_switch(Cursor code) {
    return UNWIND_ARM64 ? code_find(code, CODE(ARM64_LAND)) : code_find(code, CODE(X86_SWAP_STACK));
}

size_t torn_code_find(const UnwindRow *row, Cursor code, Cursor file) {
    if (row->kind != ROW_CFA || code.left == 0 || code.left > RULE_SIZE_MAX)
        return code.left;
    if (!(row->flags & ROW_MAY_LAND))
        return row->cfa_register == REGISTER_SP ? find_stack_switch(code) : code.left;
    if (row->flags & ROW_HAS_RECORD)
        return find_landing(code, file);
    return !UNWIND_ARM64 && is_end_of_landing(code, file) ? 0 : code.left;
}
