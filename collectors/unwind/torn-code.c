#include "collectors/unwind/torn-code.h"

/* These functions are small, and a rule that covers more is not theirs. */
#define RULE_SIZE_MAX (2 * KIB)

/* libgcc copies the registers of an exception's handler over those that it has saved, calls an
 * empty function for debuggers, and returns. This reaches from that call back to the copying. */
#define COPYING_BEFORE_HOOK 28

/* An empty function is a return, perhaps after a mark for indirect branches and a probe's nop. */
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

/* The end of a landing on arm64, and the middle of glibc's swapcontext() on x86. */
#if UNWIND_ARM64
#define STACK_SWITCH "\xff\x63\x24\x8b" /* add sp, sp, x4 */
#else
#define STACK_SWITCH "\x48\x8b\xa2\xa0\x00\x00\x00" /* mov 0xa0(%rdx), %rsp */
#endif

/* A landing on x86 ends in instructions this short, each with a rule of its own. Their return
 * address is the handler, which follows no call. */
#define LAST_STEP_SIZE_MAX 3

/* The epilogue that arm64 shares between returning and landing: ldp x29, x30, [sp] */
#define RECORD_RELOAD "\xfd\x7b\x40\xa9"

#define CODE(text) text, sizeof(text) - 1

static bool code_take(Cursor *code, const char *bytes, size_t size) {
    return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size);
}

/* The offset of these bytes, or the end. */
static size_t code_find(Cursor code, const char *bytes, size_t size) {
    const uint8_t *found = memmem(code.at, code.left, bytes, size);

    return found ? (size_t)(found - code.at) : code.left;
}

static bool code_calls_hook(Cursor code, Cursor file) {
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

size_t torn_code_find(const UnwindRow *row, Cursor code, Cursor file) {
    if (row->kind != ROW_CFA || code.left > RULE_SIZE_MAX)
        return code.left;
    if (!(row->flags & ROW_LANDS))
        return row->cfa_register == REGISTER_SP ? code_find(code, CODE(STACK_SWITCH)) : code.left;
    if (!(row->flags & ROW_HAS_RECORD))
        return code.left <= LAST_STEP_SIZE_MAX ? 0 : code.left;

    size_t sound = UNWIND_ARM64 ? code_find(code, CODE(RECORD_RELOAD)) : code.left;
    for (size_t at = 0; at < sound; at += CALL_ALIGNMENT)
        if (code_calls_hook((Cursor){.at = code.at + at, .left = code.left - at}, file))
            return at - MIN(at, COPYING_BEFORE_HOOK);
    return sound;
}
