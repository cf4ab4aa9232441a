#include "collectors/unwind/cfi.h"

#include <dwarf.h>

/* Passes the exception to its handler: rax, or x0. */
#define REGISTER_EXCEPTION 0

typedef enum PlaceKind {
    PLACE_SAME,
    PLACE_UNDEFINED,
    PLACE_AT_CFA,
    PLACE_AT_FP,
    PLACE_IN_REGISTER,
    PLACE_OTHER,
} PlaceKind;

/* Where the caller's value of a register is. */
typedef struct Place {
    PlaceKind kind;
    int64_t number; /* an offset, or a register */
} Place;

static bool fits_slot(int64_t offset) {
    return offset > SLOT_LOST && offset <= INT16_MAX;
}

static bool fits_offset(int64_t offset) {
    return offset >= INT32_MIN && offset <= INT32_MAX;
}

UnwindRow leaf_row(int32_t pushed) {
    return (UnwindRow){
        .kind = ROW_CFA,
        .flags = UNWIND_ARM64 ? ROW_RA_IN_REGISTER : 0,
        .cfa_register = REGISTER_SP,
        .cfa_offset = pushed + (UNWIND_ARM64 ? 0 : 8),
        .ra = UNWIND_ARM64 ? REGISTER_LR : -8,
        .fp = SLOT_SAME,
        .base = SLOT_SAME,
    };
}

static bool op_is_register_plus(const Dwarf_Op *op, uint64_t *ret_register, int64_t *ret_offset) {
    bool extended = op->atom == DW_OP_bregx;

    *ret_register = extended ? op->number : (uint64_t)op->atom - DW_OP_breg0;
    *ret_offset = (int64_t)(extended ? op->number2 : op->number);
    return *ret_register < REGISTERS_MAX;
}

static Place find_place(Dwarf_Frame *frame, int number) {
    Dwarf_Op room[3], *ops;
    uint64_t base;
    int64_t offset;
    size_t n;

    if (dwarf_frame_register(frame, number, room, &ops, &n) < 0)
        return (Place){PLACE_OTHER, 0};
    if (n == 0)
        return (Place){ops ? PLACE_UNDEFINED : PLACE_SAME, 0};
    if (n == 1 && ops[0].atom == DW_OP_regx && ops[0].number < REGISTERS_MAX)
        return (Place){PLACE_IN_REGISTER, (int64_t)ops[0].number};

    /* libdw starts every expression by pushing the CFA. */
    if (ops[0].atom != DW_OP_call_frame_cfa || n > 2)
        return (Place){PLACE_OTHER, 0};
    if (n == 1)
        return (Place){PLACE_AT_CFA, 0};
    if (ops[1].atom == DW_OP_plus_uconst && fits_offset((int64_t)ops[1].number))
        return (Place){PLACE_AT_CFA, (int64_t)ops[1].number};
    if (op_is_register_plus(&ops[1], &base, &offset) && base == REGISTER_FP && fits_slot(offset))
        return (Place){PLACE_AT_FP, offset};
    return (Place){PLACE_OTHER, 0};
}

/* One expression covers a whole x86 PLT: sp + 8, and 8 more once an entry has pushed its index,
 * which it tells from the low bits of the address. */
static bool is_plt_expression(const Dwarf_Op *ops, size_t n) {
    return n == 9 && ops[0].atom == DW_OP_breg0 + REGISTER_SP && ops[0].number == 8 &&
           ops[2].atom == DW_OP_lit15 && ops[3].atom == DW_OP_and && ops[4].atom >= DW_OP_lit0 &&
           ops[4].atom <= DW_OP_lit15 && ops[5].atom == DW_OP_ge;
}

static bool set_cfa(UnwindRow *row, Dwarf_Frame *frame, uint64_t address, uint64_t *end) {
    Dwarf_Op *ops;
    uint64_t base;
    int64_t offset;
    size_t n;

    if (dwarf_frame_cfa(frame, &ops, &n) < 0 || n == 0 ||
        !op_is_register_plus(&ops[0], &base, &offset) || !fits_offset(offset))
        return false;
    row->cfa_register = base;
    row->cfa_offset = (int32_t)offset;
    if (n == 1)
        return true;

    if (is_plt_expression(ops, n)) {
        uint64_t entry = address - address % 16, pushed_at = entry + ops[4].atom - DW_OP_lit0;

        row->cfa_offset += address >= pushed_at ? 8 : 0;
        *end = MIN(*end, address >= pushed_at ? entry + 16 : pushed_at);
        return true;
    }

    /* A function that realigns its stack keeps the old stack pointer in a slot. */
    bool adds = n == 3 && ops[2].atom == DW_OP_plus_uconst && ops[2].number <= INT16_MAX;
    if (ops[1].atom != DW_OP_deref || !(n == 2 || adds) || !fits_slot(offset))
        return false;
    row->flags |= ROW_CFA_STORED;
    row->stored.slot = (int16_t)offset;
    row->stored.addend = (int16_t)(adds ? ops[2].number : 0);
    return true;
}

static int16_t slot_of(const UnwindRow *row, Place place) {
    /* libdw calls a register undefined if the table never mentions it. */
    if (place.kind == PLACE_SAME || place.kind == PLACE_UNDEFINED)
        return SLOT_SAME;
    if (place.kind != (row->flags & ROW_SLOTS_FROM_FP ? PLACE_AT_FP : PLACE_AT_CFA))
        return SLOT_LOST;

    bool from_ra = !(row->flags & (ROW_SLOTS_FROM_FP | ROW_RA_IN_REGISTER));
    int64_t slot = place.number - (from_ra ? row->ra : 0);
    return (int16_t)(fits_slot(slot) ? slot : SLOT_LOST);
}

/* Tables for arm64 count from the stack pointer even where there is a frame pointer, but a function
 * saves the pair only to make a record of it. */
static bool has_record(const UnwindRow *row) {
    return row->flags == 0 && row->fp == -8 &&
           (UNWIND_ARM64 || (row->cfa_register == REGISTER_FP && row->cfa_offset + row->ra == 8));
}

static UnwindRow frame_to_row(Dwarf_Frame *frame, int ra_column, uint64_t address, uint64_t *end) {
    Place ra = find_place(frame, ra_column), fp = find_place(frame, REGISTER_FP);
    UnwindRow row = {.kind = ROW_CFA};

    if (ra.kind == PLACE_UNDEFINED)
        return (UnwindRow){.kind = ROW_ENTRY};
    if (ra.kind == PLACE_SAME && ra_column < REGISTERS_MAX)
        ra = (Place){PLACE_IN_REGISTER, ra_column};
    if ((ra.kind != PLACE_AT_CFA && ra.kind != PLACE_IN_REGISTER) ||
        !set_cfa(&row, frame, address, end))
        return (UnwindRow){.kind = ROW_UNSUPPORTED};

    row.flags |= ra.kind == PLACE_IN_REGISTER ? ROW_RA_IN_REGISTER : 0;
    row.flags |= fp.kind == PLACE_AT_FP ? ROW_SLOTS_FROM_FP : 0;
    row.ra = (int32_t)ra.number;
    row.fp = slot_of(&row, fp);
    row.base = slot_of(&row, find_place(frame, REGISTER_BASE));
    row.flags |= has_record(&row) ? ROW_HAS_RECORD : 0;

    /* A function that lands saves every register that it may hand over, so one that is at hand
     * rules most functions out. */
    if (row.base != SLOT_SAME && find_place(frame, REGISTER_EXCEPTION).kind == PLACE_AT_CFA)
        row.flags |= ROW_MAY_LAND;
    return row;
}

bool cfi_find_row(Dwarf_CFI *cfi, uint64_t address, UnwindRow *ret, Range *ret_range) {
    _cleanup_free_ Dwarf_Frame *frame = nullptr;
    Dwarf_Addr start, end;

    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) < 0)
        return false;

    int ra_column = dwarf_frame_info(frame, &start, &end, nullptr);
    if (ra_column < 0 || end <= address)
        return false;

    *ret_range = (Range){MIN(start, address), end};
    *ret = frame_to_row(frame, ra_column, address, &ret_range->end);
    return true;
}
