#include "collectors/unwind/go-frames.h"

#include "collectors/unwind/cfi.h"
#include "common/cursor.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

#define FUNCTION_NAME_AT 4
#define FUNCTION_DELTAS_AT 16
#define FUNCTION_IS_TOP 1
#define FUNCTION_WRITES_SP 2

#define FRAME_SIZE_MAX GIB

static Cursor table_at(const GoFrames *go, uint64_t offset) {
    offset = MIN(offset, go->size);
    return (Cursor){.at = go->table + offset, .left = go->size - offset};
}

static uint32_t table_u32(const GoFrames *go, uint64_t offset) {
    Cursor cursor = table_at(go, offset);

    return cursor_u32(&cursor);
}

static uint64_t function_start(const GoFrames *go, uint64_t index) {
    return go->text + table_u32(go, go->functions_at + 8 * index);
}

GoFrames go_frames_open(const void *table, size_t size, uint64_t text, uint64_t text_size) {
    GoFrames go = {.table = table, .size = size};
    Cursor cursor = {.at = table, .left = size};
    uint32_t magic = cursor_u32(&cursor);

    go.flags_at = magic == MAGIC_1_18 ? 37 : 41;
    cursor_take(&cursor, 2);
    go.quantum = cursor_u8(&cursor);
    uint8_t pointer_size = cursor_u8(&cursor);
    go.n_functions = cursor_u64(&cursor);
    cursor_u64(&cursor);
    go.text = cursor_u64(&cursor);
    go.names_at = cursor_u64(&cursor);
    cursor_take(&cursor, 2 * sizeof(uint64_t));
    go.deltas_at = cursor_u64(&cursor);
    go.functions_at = cursor_u64(&cursor);

    if (cursor.overrun || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || pointer_size != 8 ||
        go.n_functions > size / 8)
        return (GoFrames){0};

    /* Where the header leaves it to a relocation, the start is known only if all code is Go's. */
    if (go.text == 0) {
        if (text_size - function_start(&go, go.n_functions) > 64)
            return (GoFrames){0};
        go.text = text;
    }
    return go;
}

/* The table has pairs: a zigzag change of the size, and how far the new size holds. */
static int64_t find_frame_size(const GoFrames *go, uint32_t deltas, uint64_t pc, uint64_t address,
                               uint64_t *end) {
    Cursor cursor = table_at(go, go->deltas_at + deltas);
    int64_t size = -1;

    for (uint32_t change; deltas != 0 && (change = cursor_varint(&cursor)) != 0;) {
        size += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
        pc += (uint64_t)cursor_varint(&cursor) * go->quantum;
        if (address < pc) {
            *end = MIN(*end, pc);
            return size;
        }
    }
    return -1;
}

static uint8_t function_flags(const GoFrames *go, uint64_t function) {
    Cursor at = table_at(go, function + go->flags_at);
    Cursor name = table_at(go, go->names_at + table_u32(go, function + FUNCTION_NAME_AT));
    uint8_t flags = cursor_u8(&at);

    /* Its frame pointer leads into a goroutine that has moved on, perhaps in another thread. */
    if (flags & FUNCTION_WRITES_SP && streq(cursor_string(&name), "runtime.mcall"))
        flags |= FUNCTION_IS_TOP;
    return flags;
}

static UnwindRow go_row(uint8_t flags, int64_t size) {
    if (flags & FUNCTION_IS_TOP)
        return (UnwindRow){.kind = ROW_ENTRY};
    if (size < 0 || size > (int64_t)FRAME_SIZE_MAX)
        return (UnwindRow){.kind = ROW_UNSUPPORTED};

    /* With no frame to lead back to the goroutine, this is the root of the system stack. */
    if (flags & FUNCTION_WRITES_SP)
        return (UnwindRow){.kind = size > 0 ? ROW_SWITCH : ROW_ENTRY};

    UnwindRow row = leaf_row((int32_t)size);
    if (size > 0) {
        row.flags = ROW_HAS_RECORD;
        row.ra = UNWIND_ARM64 ? -(int32_t)size : -8;
        row.fp = -8;
    }
    row.base = SLOT_LOST;
    return row;
}

bool go_frames_find_row(const GoFrames *go, uint64_t address, UnwindRow *ret, uint64_t *ret_end) {
    uint64_t low = 0, high = go->n_functions;

    if (high == 0 || address < function_start(go, 0) || address >= function_start(go, high))
        return false;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        if (function_start(go, middle) <= address)
            low = middle;
        else
            high = middle;
    }

    uint64_t function = go->functions_at + table_u32(go, go->functions_at + 8 * low + 4);
    uint32_t deltas = table_u32(go, function + FUNCTION_DELTAS_AT);

    /* C code that Go's linker took in is listed, but has no sizes. */
    if (deltas == 0)
        return false;

    *ret_end = function_start(go, high);
    *ret = go_row(function_flags(go, function),
                  find_frame_size(go, deltas, function_start(go, low), address, ret_end));
    return true;
}
